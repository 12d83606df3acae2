package auth

import (
	"context"
	"path"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
)

// Authenticate returns the interceptors that name the caller for [CallerFrom]. They
// are apart from [Gate.Authorize], which may read the store, so that limits can go between.
func (g *Gate) Authenticate() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			ctx, err := g.authenticate(ctx, info.FullMethod, request)
			if err != nil {
				return nil, err
			}
			return handler(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			ctx, err := g.authenticate(stream.Context(), info.FullMethod, nil)
			if err != nil {
				return err
			}
			return handler(service, namedStream{stream, ctx})
		}),
	}
}

func (g *Gate) authenticate(ctx context.Context, method string, request any) (context.Context, error) {
	if !g.Authenticates() || methods[method] == anyone {
		return ctx, nil
	}
	from := originOfCall(ctx)
	caller, err := g.identify(ctx, from)
	if err != nil {
		g.logRefusal(ctx, Caller{}, from, path.Base(method), request, err)
		return nil, err
	}
	return context.WithValue(ctx, callerKey{}, caller), nil
}

type namedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s namedStream) Context() context.Context { return s.ctx }

// Authorize returns the interceptors that apply the table of methods. They go after [Gate.Authenticate].
func (g *Gate) Authorize(members Members) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			return g.authorizeUnary(ctx, members, info.FullMethod, request, handler)
		}),
		grpc.ChainStreamInterceptor(g.authorizeStream),
	}
}

func (g *Gate) authorizeUnary(ctx context.Context, members Members, method string, request any, handler grpc.UnaryHandler) (any, error) {
	role := roleFor(method, request)
	allowed, err := g.admit(ctx, method, role, request)
	if err != nil {
		return nil, err
	}
	bounded := role == agent || role == reporter || role == editor
	if bounded && g.Authenticates() && !allowed.has(Operator) {
		allowed = allowed.where(func(p permission) bool { return p.role == role })
		if role == editor {
			return g.runAsEditor(ctx, allowed, method, request, handler)
		}
		return boundedCall{gate: g, members: members, method: method, caller: CallerFrom(ctx)}.run(ctx, allowed, request, handler)
	}
	reply, err := handler(ctx, request)
	if role == Operator || role == editor || bounded && g.Authenticates() && !tooFrequentToLog(request) {
		g.logAction(ctx, method, request, err)
	}
	return reply, err
}

func (g *Gate) authorizeStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx := stream.Context()
	role := methods[info.FullMethod]
	if role == agent || role == reporter || role == editor {
		role = Operator // A stream's messages are not checked against a binding's bounds.
	}
	check := func() error {
		_, err := g.admit(ctx, info.FullMethod, role, nil)
		return err
	}
	if err := check(); err != nil {
		return err
	}
	err := handler(service, checkedStream{stream, check})
	if role == Operator {
		g.logAction(ctx, info.FullMethod, nil, err)
	}
	return err
}

// checkedStream ends once its caller has lost the right to it.
type checkedStream struct {
	grpc.ServerStream
	check func() error
}

func (s checkedStream) SendMsg(message any) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(message)
}

// admit refuses a caller that lacks a role. It returns no permissions where none are needed.
func (g *Gate) admit(ctx context.Context, method string, role Role, request any) (permissions, error) {
	if role == "" {
		return nil, api.Errorf(api.ReasonPermissionDenied, "no role may call %s, which is a bug in the server; please report it", method)
	}
	if role == anyone || !g.Authenticates() {
		return nil, nil
	}
	allowed, err := g.requireRole(CallerFrom(ctx), role, "this call of "+path.Base(method))
	if err != nil {
		g.logRefusedCall(ctx, method, request, err)
	}
	return allowed, err
}
