package auth

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// tooFrequentToLog reports whether a request is too frequent to log, even from an operator.
func tooFrequentToLog(request any) bool {
	_, ok := request.(*tenurev1.HeartbeatRequest)
	return ok
}

func (g *Gate) logAction(ctx context.Context, method string, request any, err error) {
	g.logger.LogAttrs(ctx, slog.LevelInfo, "operator's action", append([]slog.Attr{
		slog.String("caller", CallerFrom(ctx).Name),
		slog.String("host", originOfCall(ctx).host),
		slog.String("method", path.Base(method)),
		slog.String("result", cmp.Or(string(api.ReasonOf(err)), status.Code(err).String())),
	}, subjectOf(request)...)...)
}

// subjectOf says what a request is about. It takes only names, since a config may hold a secret.
func subjectOf(request any) []slog.Attr {
	var attrs []slog.Attr
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, fmt.Sprintf("%.4096s", value))) // The request may be invalid, and huge.
		}
	}
	if r, ok := request.(item); ok {
		add("object", api.ObjectFromProto(r.GetObject()).String())
	}
	if r, ok := request.(interface{ GetMemberUid() string }); ok {
		add("memberUid", r.GetMemberUid())
	}
	if r, ok := request.(interface{ GetNamespace() string }); ok {
		add("namespace", r.GetNamespace())
	}
	if r, ok := request.(interface{ GetName() string }); ok {
		add("name", r.GetName())
	}
	if r, ok := request.(interface{ GetValidateOnly() bool }); ok && r.GetValidateOnly() {
		attrs = append(attrs, slog.Bool("validateOnly", true))
	}
	switch r := request.(type) {
	case *tenurev1.RegisterRequest:
		add("agent", r.GetAgent())
	case *tenurev1.ApplyAgentRequest:
		add("name", r.GetAgent().GetName())
	case *tenurev1.TransferRequest:
		add("toAgent", r.GetToAgent())
	case *tenurev1.ApplyPoliciesRequest:
		var policies []string
		for _, p := range r.GetPolicies() {
			policies = append(policies, api.PolicyName{Namespace: p.GetNamespace(), Name: p.GetName()}.String())
		}
		add("policies", strings.Join(policies, ","))
	}
	return attrs
}
