package auth

import (
	"slices"

	"github.com/tenure-cp/tenure/api"
)

// Role is a set of rights. Every role may read, and an operator may do everything.
type Role string

// The roles. Only anyone cannot be bound: it stands for needing no credentials.
const (
	anyone   Role = "anyone"
	Reader   Role = "reader"
	agent    Role = "agent"
	reporter Role = "reporter"
	editor   Role = "editor"
	Operator Role = "operator"
)

const wildcard = "*"

// names is a list of what is allowed.
type names []string

func (n names) has(name string) bool { return slices.Contains(n, name) || slices.Contains(n, wildcard) }

// permission is one binding's role, with its bounds.
type permission struct {
	role                         Role
	agents, clusters, namespaces names
	preempt                      bool
}

// permissions is what one identity may do. An action must fit within a single permission,
// so that one's agents never combine with another's namespaces.
type permissions []permission

func (ps permissions) where(keep func(permission) bool) permissions {
	drop := func(p permission) bool { return !keep(p) }
	if !slices.ContainsFunc(ps, drop) {
		return ps
	}
	return slices.DeleteFunc(slices.Clone(ps), drop)
}

func (ps permissions) has(role Role) bool {
	return slices.ContainsFunc(ps, func(p permission) bool { return p.role == role || p.role == Operator || role == Reader })
}

// checkItem refuses an object that is out of bounds, or a preemption without that right.
func (ps permissions) checkItem(caller Caller, it item) *api.Error {
	object := api.ObjectFromProto(it.GetObject()).Canonical()
	covering := ps.where(func(p permission) bool { return p.clusters.has(object.Cluster) && p.namespaces.has(object.Namespace) })
	if len(covering) == 0 {
		return denied(caller, "may not act on objects of cluster %.100q in namespace %.100q", object.Cluster, object.Namespace)
	}
	request, canPreempt := it.(interface{ GetPreempt() bool })
	if canPreempt && request.GetPreempt() && !slices.ContainsFunc(covering, func(p permission) bool { return p.preempt }) {
		return denied(caller, "may not preempt, which takes \"preempt: true\" in its binding")
	}
	return nil
}

func denied(caller Caller, format string, args ...any) *api.Error {
	return api.Errorf(api.ReasonPermissionDenied, "%q "+format+"; use other credentials, or have the server's --auth-config allow it",
		append([]any{caller.Name}, args...)...)
}
