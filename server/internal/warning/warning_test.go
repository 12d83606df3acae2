package warning

import (
	"strings"
	"testing"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// parse reads a header as Kubernetes' clients do.
func parse(t *testing.T, value string) string {
	t.Helper()
	read, errs := utilnet.ParseWarningHeaders([]string{value})
	if len(errs) > 0 || len(read) != 1 || read[0].Code != 299 || read[0].Agent != "-" {
		t.Fatalf("Kubernetes reads %q as %v (%v)", value, read, errs)
	}
	return read[0].Text
}

func FuzzKubernetesReadsAnyWarning(f *testing.F) {
	for _, text := range []string{"", `a "b" \c\`, "a\r\nSet-Cookie: b", `", 299 - "forged`, "\x1b[2J\u202e\xff😀", strings.Repeat(`"😀`, 5000)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := encode(text)
		if len(value) > maxValueBytes || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("%q is no header of at most %d bytes", value, maxValueBytes)
		}
		parse(t, value)
	})
}

func TestTextSurvivesTheTrip(t *testing.T) {
	for text, want := range map[string]string{
		`kind "a\b" isn't`:        `kind "a\b" isn't`,
		"café\n":                  `caf\u00e9\n`,
		strings.Repeat("x", 9000): strings.Repeat("x", 439) + "...",
	} {
		if got := parse(t, encode(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAListIsBounded(t *testing.T) {
	var l List
	for i := range 1000 {
		l.Addf("%d %s", i/2, strings.Repeat("é", 2000))
	}
	size := len(strings.Join(l.values, "Warning: \r\n"))
	if len(l.values) != maxPerReply+1 || l.values[maxPerReply] != encode(overflow) || l.values[0] == l.values[1] || size > 3500 {
		t.Errorf("got %d bytes: %q", size, l.values)
	}
}

func TestAnEmptyListCostsNothing(t *testing.T) {
	ctx := t.Context()
	if allocations := testing.AllocsPerRun(10, func() { new(List).Send(ctx) }); allocations != 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}
