package auth

import (
	"log/slog"
	"strings"
	"unicode"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// How much of each part of a target is logged.
const (
	actionTargetBytes  = 128 << 10 // the names of a full apply
	refusedTargetBytes = 256       // of a call that is denied or invalid
)

// target collects what a request is about.
type target struct {
	attrs []slog.Attr
	limit int
}

func (t *target) add(key, value string) {
	if value != "" {
		t.attrs = append(t.attrs, slog.String(key, clip(value, t.limit)))
	}
}

// addList names items until it has passed the limit.
func addList[I any](t *target, key string, items []I, name func(I) string) {
	var list strings.Builder
	for _, it := range items {
		if list.Len() > t.limit {
			break
		}
		list.WriteString("," + name(it))
	}
	t.add(key, strings.TrimPrefix(list.String(), ","))
}

func objectName[I item](it I) string { return api.ObjectFromProto(it.GetObject()).String() }

type namedPolicy interface {
	GetNamespace() string
	GetName() string
}

func policyName[P namedPolicy](p P) string {
	return api.PolicyName{Namespace: p.GetNamespace(), Name: p.GetName()}.String()
}

// targetOf says what a request is about. It takes only names, since a config may hold a secret.
func targetOf(request any, limit int) []slog.Attr {
	t := &target{limit: limit}
	if r, ok := request.(item); ok && r.GetObject() != nil {
		t.add("object", objectName(r))
	}
	if r, ok := request.(interface{ GetMemberUid() string }); ok {
		t.add("memberUid", r.GetMemberUid())
	}
	switch r := request.(type) {
	case *tenurev1.RegisterRequest:
		t.add("agent", r.GetAgent())
		t.add("member", r.GetName())
	case *tenurev1.ApplyAgentRequest:
		t.add("agent", r.GetAgent().GetName())
	case *tenurev1.TransferRequest:
		t.add("toAgent", r.GetToAgent())
	case *tenurev1.ApplyPoliciesRequest:
		addList(t, "policies", r.GetPolicies(), policyName)
		addList(t, "deletions", r.GetDeletions(), policyName)
	case *tenurev1.BatchAcquireRequest:
		addList(t, "objects", r.GetItems(), objectName)
	case *tenurev1.BatchReleaseRequest:
		addList(t, "objects", r.GetItems(), objectName)
	case *tenurev1.ReportObjectsRequest:
		addList(t, "objects", r.GetObjects(), objectName)
	case *tenurev1.ForgetObjectsRequest:
		addList(t, "objects", r.GetObjects(), objectName)
	case namedPolicy:
		t.add("policy", policyName(r))
	case interface{ GetName() string }:
		t.add("agent", r.GetName())
	}
	if r, ok := request.(interface{ GetValidateOnly() bool }); ok && r.GetValidateOnly() {
		t.attrs = append(t.attrs, slog.Bool("validateOnly", true))
	}
	return t.attrs
}

// clip shortens text to about limit bytes, and replaces what a terminal would act on.
func clip(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
