package auth

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"golang.org/x/time/rate"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/audit"
	"github.com/tenure-cp/tenure/server/internal/reload"
)

// refusalsPerSecond bounds the log lines that a caller without rights can cause.
const refusalsPerSecond = 10

// Config is what a gate needs.
type Config struct {
	// File binds identities to roles. Without one, every caller is an operator.
	File string
	// ClientCertificates says whether the listeners verify them.
	ClientCertificates bool
	Logger             *slog.Logger
	Audit              *audit.Log // may be nil
}

// Gate authenticates and authorizes calls, and logs operators' actions.
type Gate struct {
	rights   *reload.Value[rights] // nil without authentication
	logger   *slog.Logger
	audit    *audit.Log
	refusals *rate.Limiter
}

// New reads the configuration, and starts nothing.
func New(cfg Config) (*Gate, error) {
	g := &Gate{logger: cfg.Logger, audit: cfg.Audit, refusals: rate.NewLimiter(refusalsPerSecond, 10*refusalsPerSecond)}
	if cfg.File == "" {
		return g, nil
	}
	var previous *rights
	var err error
	g.rights, err = reload.New(func(read reload.ReadFunc) (*rights, error) {
		next, err := loadRights(cfg, read)
		if err == nil {
			next.reviewer.keepVerdictsOf(previous)
			previous = next
		}
		return next, err
	})
	return g, err
}

// Run follows changes to the configuration and its token files until ctx ends.
func (g *Gate) Run(ctx context.Context) {
	if g.Authenticates() {
		g.rights.Run(ctx, g.logger, "--auth-config")
		g.rights.Get().reviewer.close()
	}
}

// Authenticates reports whether callers need credentials.
func (g *Gate) Authenticates() bool { return g.rights != nil }

// CheckHTTP refuses an HTTP request whose caller lacks a role. method names its RPC or its page, for the logs.
func (g *Gate) CheckHTTP(r *http.Request, method string, role Role) error {
	if !g.Authenticates() {
		return nil
	}
	from := originOfRequest(r)
	caller, err := g.identify(r.Context(), from)
	if err == nil {
		_, err = g.requireRole(caller, role, "this route")
	}
	if err != nil {
		g.logRefusal(r.Context(), caller, from, method, nil, err)
	}
	return err
}

// identify names a caller. A token counts before a certificate. A bad token fails the call even
// if the certificate is good, since the call would otherwise run under a name that the caller did not mean.
func (g *Gate) identify(ctx context.Context, from origin) (Caller, error) {
	if len(from.authorization) == 0 {
		if from.certificate == "" {
			return Caller{}, unauthenticated("the call has no credentials that name a caller; send a bearer token or a client certificate")
		}
		return Caller{Name: from.certificate}, nil
	}
	scheme, token, _ := strings.Cut(from.authorization[0], " ")
	token = strings.TrimSpace(token)
	if len(from.authorization) > 1 || !strings.EqualFold(scheme, "Bearer") || token == "" {
		return Caller{}, unauthenticated(`the authorization header is malformed; send it once, as "Bearer" and the token`)
	}
	current := g.rights.Get()
	sum := digestOf(token)
	if name := current.tokens.nameOf(sum); name != "" {
		return Caller{Name: name, token: &sum}, nil
	}
	name, err := current.reviewer.nameOf(ctx, token)
	return Caller{Name: name}, err
}

// requireRole returns a caller's permissions, if they include a role. what is the thing that needs it.
func (g *Gate) requireRole(caller Caller, role Role, what string) (permissions, error) {
	current := g.rights.Get()
	if caller.token != nil && current.tokens.nameOf(*caller.token) != caller.Name {
		return nil, errUnknownToken
	}
	allowed := current.permissions[caller.Name]
	if !allowed.has(role) {
		if role == editor {
			role = Operator + " or " + editor
		}
		return nil, denied(caller, "lacks the role %s, which %s needs", role, what)
	}
	return allowed, nil
}

func unauthenticated(message string) error {
	return api.Errorf(api.ReasonUnauthenticated, "%s", message)
}
