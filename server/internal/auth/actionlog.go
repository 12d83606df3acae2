package auth

import (
	"cmp"
	"context"
	"log/slog"
	"path"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/audit"
)

// tooFrequentToLog reports whether a request is too frequent to log, even from an operator.
func tooFrequentToLog(request any) bool {
	_, ok := request.(*tenurev1.HeartbeatRequest)
	return ok
}

// isMembersWork reports whether a request is part of what members do all day, which the audit log leaves out whoever sends it.
func isMembersWork(method string, request any) bool {
	return roleFor(method, request) == agent && method != tenurev1.ClaimService_CancelPreemption_FullMethodName
}

func lineOf(ctx context.Context, event audit.Event, method, outcome string, target []slog.Attr) audit.Line {
	return audit.Line{
		Event: event, Identity: CallerFrom(ctx).Name, Host: originOfCall(ctx).host, Method: path.Base(method), Target: target, Outcome: outcome,
	}
}

func (g *Gate) logAction(ctx context.Context, method string, request any, err error) {
	limit := actionTargetBytes
	if status.Code(err) == codes.InvalidArgument {
		limit = refusedTargetBytes
	}
	line := lineOf(ctx, audit.Action, method, cmp.Or(string(api.ReasonOf(err)), status.Code(err).String()), targetOf(request, limit))
	g.logger.LogAttrs(ctx, slog.LevelInfo, "operator's action", append([]slog.Attr{
		slog.String("caller", line.Identity), slog.String("host", line.Host), slog.String("method", line.Method), slog.String("result", line.Outcome),
	}, line.Target...)...)
	if !isMembersWork(method, request) {
		g.audit.Write(ctx, line)
	}
}

// LogPreemption writes to the audit log that a call takes an object from an agent. An empty outcome stands for success.
func (g *Gate) LogPreemption(ctx context.Context, object api.Object, by *storev1.Member, from string, outcome api.Reason) {
	method, _ := grpc.Method(ctx)
	g.audit.Write(ctx, lineOf(ctx, audit.Preemption, method, cmp.Or(string(outcome), "OK"), []slog.Attr{
		slog.String("object", object.String()), slog.String("fromAgent", from), slog.String("toAgent", by.GetAgent()), slog.String("toMember", by.GetName()),
	}))
}

// logRefusedCall is [Gate.logRefusal] for a gRPC call whose caller is known. The request may be nil.
func (g *Gate) logRefusedCall(ctx context.Context, method string, request any, err error) {
	g.logRefusal(ctx, CallerFrom(ctx), originOfCall(ctx), path.Base(method), request, err)
}

func (g *Gate) logRefusal(ctx context.Context, caller Caller, from origin, method string, request any, err error) {
	method, reason := clip(method, api.MaxNameBytes), api.ReasonOf(err)
	if g.refusals.Allow() {
		g.logger.WarnContext(ctx, "refused a call", "method", method, "host", from.host, "reason", reason, "error", err)
	}
	// A token that could not be reviewed was not denied.
	if g.audit != nil && (reason == api.ReasonUnauthenticated || reason == api.ReasonPermissionDenied) {
		g.audit.Denied(ctx, audit.Line{Identity: caller.Name, Host: from.host, Method: method, Target: targetOf(request, refusedTargetBytes), Outcome: string(reason)})
	}
}
