package auth

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const secret = "0123456789abcdef-secret"

func loadText(text string, certificates bool) (*rights, error) {
	files := map[string]string{
		"auth.yaml": text, "a": "\ufeff" + secret + "\r\n\r\n" + secret + "2\r\n", "short": "secret", "empty": "\n", "tokens/alice": secret,
	}
	return loadRights(Config{File: "auth.yaml", ClientCertificates: certificates}, func(path string) ([]byte, error) {
		if content, ok := files[filepath.ToSlash(path)]; ok {
			return []byte(content), nil
		}
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	})
}

func TestFilesFromWindowsEditorsLoad(t *testing.T) {
	text := "\ufeff---\ntokens:\n  - name: a\n    file: a\nbindings:\n  - role: agent\n    tokens: &all [a]\n    agents: *all\n---\n"
	r, err := loadText(strings.ReplaceAll(text, "\n", "\r\n"), false)
	if err != nil {
		t.Fatal(err)
	}
	for token, want := range map[string]string{secret: "token:a", secret + "2": "token:a", secret + "3": "", "": ""} {
		if got := r.tokens.nameOf(digestOf(token)); got != want {
			t.Errorf("%q belongs to %q, want %q", token, got, want)
		}
	}
	if allowed := r.permissions["token:a"]; len(allowed) != 1 || !allowed[0].agents.has("a") || allowed[0].agents.has("b") {
		t.Errorf("permissions = %+v", allowed)
	}
}

func TestNamesThatLookLikeOtherTypesStayAsWritten(t *testing.T) {
	r, err := loadText(`{tokens: [{name: 007, file: a}], bindings: [{role: agent, tokens: [007], agents: [no], namespaces: [1.10, true, 2030-01-02, ""]}]}`, false)
	if err != nil {
		t.Fatal(err)
	}
	if got := r.permissions["token:007"][0]; !got.agents.has("no") || !slices.Equal(got.namespaces, names{"1.10", "true", "2030-01-02", ""}) {
		t.Errorf("got %+v", got)
	}
}

func TestManyBindingsMayShareALongList(t *testing.T) {
	const bindings, namespaces = 150, 2000
	const binding = "- {role: agent, tokens: [a], agents: [a], namespaces: "
	text := "tokens: [{name: a, file: a}]\nbindings:\n" + binding + "&all [" + strings.Repeat("n, ", namespaces) + "]}\n" +
		strings.Repeat(binding+"*all}\n", bindings)
	r, err := loadText(text, false)
	if err != nil {
		t.Fatal(err)
	}
	if got := len(r.permissions["token:a"][bindings].namespaces); got != namespaces {
		t.Errorf("the last binding has %d namespaces, want %d", got, namespaces)
	}
}

func TestTheFileInTheDocsLoads(t *testing.T) {
	page, err := os.ReadFile("../../../docs/guides/security.md")
	if err != nil {
		t.Fatal(err)
	}
	files, _, _ := strings.Cut(string(page), "## Roles") // the later ones need a Kubernetes cluster
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(files, -1)
	if len(blocks) == 0 {
		t.Fatal("the page shows no file")
	}
	for _, block := range blocks {
		r, err := loadText(block[1], true)
		if err != nil || !r.permissions["token:alice"].has(Operator) {
			t.Errorf("got %+v, %v for:\n%s", r, err, block[1])
		}
	}
}

func TestAFaultNamesItsFieldAndNoSecret(t *testing.T) {
	const a = "tokens: [{name: a, file: a}]\n"
	bind := func(fields string) string { return a + "bindings:\n- {" + fields + "}" }
	for _, c := range [][2]string{
		{"# nothing", "is empty"},
		{"[", "line 1"},
		{secret, "line 1: cannot unmarshal !!str into auth.configFile"},
		{a, "bindings is required"},
		{a + "---\n" + a, "more than one YAML document"},
		{a + a, `line 2: mapping key "tokens" already defined`},
		{"tokens: [{name: a, token: " + secret + "}]", "line 1: field token not found"},
		{"tokens: [{name: a, file: " + secret + "}]", "tokens[0].file cannot be read"},
		{"tokens: [{file: a}]", "tokens[0].name is required"},
		{"tokens: [{name: a, file: short}]", "tokens[0].file has no token on line 1"},
		{"tokens: [{name: a, file: empty}]", "tokens[0].file is empty"},
		{"tokens: [{name: a, file: a}, {name: b, file: a}]", `tokens[1].file has the same token as "token:a"`},
		{"tokens: [{name: a, file: a}, {name: a, file: a}]", "tokens[1].name is the name of an earlier token"},
		{"kubernetes: {kubeconfig: none}", "kubernetes.kubeconfig leads to no cluster"},
		{bind("tokens: [a]"), "line 3: bindings[0].role is required"},
		{bind("role: anyone, tokens: [a]"), "bindings[0].role is not a role"},
		{bind("role: reader"), "bindings[0] names nobody"},
		{bind("role: reader, tokens: [" + secret + "]"), "bindings[0].tokens[0] is not the name"},
		{bind("role: reader, tokens: " + secret), "line 3: cannot unmarshal !!str into auth.listOfNames"},
		{bind("role: operator, tokens: [a], clusters: [eu]"), "bindings[0].clusters does not apply to the role operator"},
		{bind("role: reporter, tokens: [a]"), "bindings[0].clusters is required"},
		{bind("role: agent, tokens: [a]"), "bindings[0].agents is required"},
		{bind("role: agent, tokens: [a], agents: [Sync]"), "bindings[0].agents[0] is not an agent's name"},
		{bind("role: agent, tokens: [a], agents: [a], namespace: [x]"), "line 3: field namespace not found"},
		{bind("role: agent, tokens: [a], agents: [a], namespaces: []"), "line 3: bindings[0].namespaces is empty"},
		{bind("role: agent, tokens: [a], agents: [a], namespaces: "), "line 3: bindings[0].namespaces is empty"},
		{bind("role: agent, tokens: [a], agents: [a], namespaces: [~]"), "line 3: bindings[0].namespaces[0] is empty"},
		{bind("role: agent, tokens: [a], agents: [a], ~: [x]"), "line 3: bindings[0].~ is empty"},
		{bind("role: reader, tokens: [a], preempt: false"), "bindings[0].preempt does not apply"},
		{bind("role: reader, tokens: [!!int " + secret + "]"), "cannot decode"},
		{bind("role: agent, tokens: [a], agents: [a], namespaces: [team-*]"), "bindings[0].namespaces[0] looks like a pattern"},
		{bind("role: agent, tokens: [a], agents: [a], preempt: 'true'"), "line 3: cannot unmarshal !!str into bool"},
		{bind("role: reader, commonNames: [a]"), "bindings[0].commonNames[0] names a client certificate"},
		{bind("role: reader, serviceAccounts: [a/b]"), "bindings[0].serviceAccounts[0] names a service account"},
	} {
		if _, err := loadText(c[0], false); err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), secret[:4]) {
			t.Errorf("%q: got %v, want %q", c[0], err, c[1])
		}
	}
	if _, err := loadText(bind(`role: reader, spiffeIDs: ["token:a"]`), true); err == nil || !strings.Contains(err.Error(), "not a SPIFFE ID") {
		t.Errorf("a token's name as a SPIFFE ID: %v", err)
	}
}
