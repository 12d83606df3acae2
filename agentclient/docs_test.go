package agentclient_test

import (
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tenure-cp/tenure/server/servertest"
)

func TestExamplesRun(t *testing.T) {
	t.Setenv("TENURE_ENDPOINTS", servertest.Start(t).GRPCAddr())
	reader, writer, err := os.Pipe()
	must(t, err)
	stdout := os.Stdout
	os.Stdout = writer
	Example()
	ExampleMember_Acquire()
	ExampleMember_AcquireAtomic()
	ExampleClient_WatchClaims()
	ExampleMember_WhileActive()
	ExampleMember_WatchHolds()
	ExampleClaim_Transfer()
	os.Stdout = stdout
	must(t, writer.Close())
	got, err := io.ReadAll(reader)
	must(t, err)
	must(t, reader.Close())

	const want = `reconciling with a token: true
done: <nil>
reconciling with a token: true
released: <nil>
2 released: <nil>
CHANGED db RESERVED
leading
reconciling with a token: true
led: <nil>
GAINED orders
reconciling with a token: true
worked: <nil>
transferred: <nil>
`
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Error(diff)
	}
}

func TestManualQuotesTheExamples(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../docs/guides/library.md")
	must(t, err)
	examples, err := os.ReadFile("example_test.go")
	must(t, err)
	more, err := os.ReadFile("example_modes_test.go")
	must(t, err)
	examples = append(examples, more...)
	squeeze := func(code []byte) string { return strings.Join(strings.Fields(string(code)), " ") }
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no Go code")
	}
	for _, block := range blocks {
		if !strings.Contains(squeeze(examples), squeeze(block[1])) {
			t.Errorf("the examples lack this code from the manual:\n%s", block[1])
		}
	}
}
