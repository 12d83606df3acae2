package auth

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/api"
)

var (
	spiffeID       = regexp.MustCompile(`^spiffe://[a-z0-9._-]+(/[A-Za-z0-9._-]+)*$`)
	serviceAccount = regexp.MustCompile(`^[a-z0-9-]+/[a-z0-9.-]+$`)
)

// boundsOf says which of a binding's fields apply to each role. The first is required.
var boundsOf = map[Role][]string{
	Reader:   nil,
	agent:    {"agents", "clusters", "namespaces", "preempt"},
	reporter: {"clusters"},
	editor:   {"namespaces", "clusters", "agents"},
	Operator: nil,
}

func (l loader) addBinding(b bindingSection, at place) error {
	allowed, err := permissionIn(b, at)
	if err != nil {
		return err
	}
	tokens, tokensErr := b.Tokens.parse(at, "tokens", l.tokenCaller)
	commonNames, commonNamesErr := b.CommonNames.parse(at, "commonNames", l.commonNameCaller)
	spiffeIDs, spiffeIDsErr := b.SpiffeIDs.parse(at, "spiffeIDs", l.spiffeCaller)
	accounts, accountsErr := b.ServiceAccounts.parse(at, "serviceAccounts", l.serviceAccountCaller)
	if err := cmp.Or(tokensErr, commonNamesErr, spiffeIDsErr, accountsErr); err != nil {
		return err
	}
	callers := slices.Concat(tokens, commonNames, spiffeIDs, accounts)
	if len(callers) == 0 {
		return at.errorf("names nobody; give it tokens, commonNames, spiffeIDs or serviceAccounts")
	}
	for _, name := range callers {
		l.rights.permissions[name] = append(l.rights.permissions[name], allowed)
	}
	return nil
}

func permissionIn(b bindingSection, at place) (permission, error) {
	agents, agentsErr := b.Agents.parse(at, "agents", agentName)
	clusters, clustersErr := b.Clusters.parse(at, "clusters", clusterName)
	namespaces, namespacesErr := b.Namespaces.parse(at, "namespaces", exactName)
	if err := cmp.Or(checkRole(b, at), agentsErr, clustersErr, namespacesErr); err != nil {
		return permission{}, err
	}
	return permission{role: b.Role.value, agents: orAll(agents), clusters: orAll(clusters), namespaces: orAll(namespaces), preempt: b.Preempt.value}, nil
}

// checkRole checks that a binding has a role, and the bounds that go with it.
func checkRole(b bindingSection, at place) error {
	const roles = "use reader, agent, reporter, editor or operator"
	if b.Role.line == 0 {
		return at.field("role", 0).errorf("is required; " + roles)
	}
	bounds, known := boundsOf[b.Role.value]
	if !known {
		return at.field("role", b.Role.line).errorf("is not a role; " + roles)
	}
	lines := map[string]lineNumber{"agents": b.Agents.line(), "clusters": b.Clusters.line(), "namespaces": b.Namespaces.line(), "preempt": b.Preempt.line}
	for _, bound := range boundsOf[agent] {
		if lines[bound] != 0 && !slices.Contains(bounds, bound) {
			return at.field(bound, lines[bound]).errorf("does not apply to the role %s; leave it out", b.Role.value)
		}
	}
	if len(bounds) > 0 && lines[bounds[0]] == 0 {
		return at.field(bounds[0], 0).errorf(`is required; list the %s, or "*" for all`, bounds[0])
	}
	return nil
}

// parse passes each name in a section's field to parseName, whose error continues a sentence that starts with that name's place.
func (l nameList) parse(section place, field string, parseName func(string) (string, error)) (names, error) {
	var parsed names
	for i, item := range l {
		name, err := parseName(item.value)
		if err != nil {
			return nil, section.field(field, 0).item(i, item.line).errorf("%v", err)
		}
		parsed = append(parsed, name)
	}
	return parsed, nil
}

func orAll(n names) names {
	if n == nil {
		return names{wildcard}
	}
	return n
}

func agentName(name string) (string, error) {
	if !strings.Contains(name, wildcard) && api.ValidateAgentName("agent", name) != nil {
		return "", errors.New(`is not an agent's name; write a lower-case DNS label such as "sync-eu"`)
	}
	return exactName(name)
}

func clusterName(name string) (string, error) {
	name, err := exactName(name)
	return api.Object{Cluster: name}.Canonical().Cluster, err
}

func exactName(name string) (string, error) {
	if name != wildcard && strings.Contains(name, wildcard) {
		return "", errors.New(`looks like a pattern, and there are none; write a whole name, or "*" alone for all`)
	}
	return name, nil
}

var errEmpty = errors.New("is empty; give it a value")

func nonEmptyName(name string) (string, error) {
	if name == "" {
		return "", errEmpty
	}
	return name, nil
}

func (l loader) tokenCaller(name string) (string, error) {
	if !l.tokenNames[name] {
		return "", errors.New(`is not the name of one of the file's "tokens"; add it there, and write its name here, not the secret`)
	}
	return tokenPrefix + name, nil
}

var errNoCertificates = errors.New("names a client certificate, and the server asks for none; give it --tls-client-ca")

func (l loader) commonNameCaller(name string) (string, error) {
	if !l.ClientCertificates {
		return "", errNoCertificates
	}
	if name == "" {
		return "", errEmpty
	}
	return commonNamePrefix + name, nil
}

func (l loader) spiffeCaller(id string) (string, error) {
	if !l.ClientCertificates {
		return "", errNoCertificates
	}
	if !spiffeID.MatchString(id) {
		return "", errors.New("is not a SPIFFE ID; write one such as spiffe://example.org/sync")
	}
	return id, nil
}

func (l loader) serviceAccountCaller(name string) (string, error) {
	if l.rights.reviewer == nil {
		return "", errors.New(`names a service account, and no cluster reviews tokens; add "kubernetes: {}" to the file`)
	}
	if !serviceAccount.MatchString(name) {
		return "", errors.New("is not a service account; write NAMESPACE/NAME")
	}
	return serviceAccountPrefix + strings.Replace(name, "/", ":", 1), nil
}
