package test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// TestDocs runs the examples in README.md and in every page under docs/, with
// the real curl, grpcurl and tenure, and checks the output that they show.
//
// An example is a fenced block of type "console". In it, "$ " starts a command,
// which goes on past a line that ends in "\" and over lines that start with "> ".
// The lines after it are what it prints, to stdout and stderr together:
//
//   - White space does not count, so long JSON can be wrapped.
//   - "..." stands for any text, such as a uid, a time, or fields left out.
//   - "token":"7" stands for any token, but a page's tokens must compare with
//     each other as the real ones do.
//   - A command that shows no output must print none, and succeed.
//
// Each page gets a new server, an empty directory and one sh, so its examples
// build on each other. The default addresses are replaced by that server's.
// Other blocks are not run: use "sh" for a synopsis or for what does not end.
func TestDocs(t *testing.T) {
	t.Parallel()
	var ran []string
	for _, page := range append(manualPages(t), readme) {
		text, err := os.ReadFile(page)
		must(t, err)
		examples, err := parseExamples(string(text))
		switch {
		case err != nil:
			t.Errorf("%s:%v", page, err)
		case len(examples) > 0:
			ran = append(ran, page)
			t.Run(strings.TrimPrefix(page, "../"), func(t *testing.T) {
				t.Parallel()
				runExamples(t, examples)
				for _, err := range checkExamples(examples) {
					t.Errorf("%s:%v", page, err)
				}
			})
		}
	}
	if !slices.Contains(ran, readme) || len(ran) < 2 {
		t.Errorf("the README and the manual must both have examples, but only these pages do: %q", ran)
	}
}

const readme = "../README.md"

// manualPages returns the path of every page in docs/ and its subfolders. It fails the test if the subfolders have none.
func manualPages(t *testing.T) []string {
	t.Helper()
	var pages []string
	must(t, filepath.WalkDir("../docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}
		return err
	}))
	inSubfolder := func(page string) bool { return filepath.Dir(page) != "../docs" }
	if !slices.ContainsFunc(pages, inSubfolder) {
		t.Fatalf("found no pages in the subfolders of docs/, only %q", pages)
	}
	return pages
}

var linkGrpcurl = sync.OnceValue(func() error {
	// With -n, go builds the tool and prints its path.
	cmd := exec.Command("go", "tool", "-modfile=tools.mod", "-n", "grpcurl")
	cmd.Dir, cmd.Stderr = "..", os.Stderr
	path, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("build grpcurl: %w", err)
	}
	return os.Symlink(strings.TrimSpace(string(path)), filepath.Join(binDir, "grpcurl"))
})

// endOfCommand prints a mark with the exit status, and leaves $? as it was for the next example.
const endOfCommand = `status_=$?; printf '\036%d\036' $status_; (exit $status_)`

var commandOutput = regexp.MustCompile("([^\x1e]*)\x1e([0-9]+)\x1e")

// runExamples fills in what each example really printed.
func runExamples(t *testing.T, examples []example) {
	var script strings.Builder
	for _, e := range examples {
		fmt.Fprintf(&script, "%s\n%s\n", e.command, endOfCommand)
	}
	if strings.Contains(script.String(), "grpcurl") {
		must(t, linkGrpcurl())
	}
	server := serve(t, "--data-dir", t.TempDir())
	toServer := strings.NewReplacer(
		"127.0.0.1:7420", server.grpc, "localhost:7420", server.grpc,
		"127.0.0.1:7421", server.http, "localhost:7421", server.http)
	toPage := strings.NewReplacer(server.grpc, "127.0.0.1:7420", server.http, "127.0.0.1:7421")

	ctx, cancel := context.WithTimeout(t.Context(), 2*waitLimit)
	defer cancel()
	sh := exec.CommandContext(ctx, "sh", "-c", toServer.Replace(script.String()))
	sh.Dir, sh.WaitDelay = t.TempDir(), time.Second
	sh.Env = append(environ(), "TENURE_ENDPOINTS="+server.grpc, "PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"))
	out, err := sh.CombinedOutput()
	results := commandOutput.FindAllStringSubmatch(toPage.Replace(string(out)), -1)
	if len(results) != len(examples) {
		t.Fatalf("sh ended after %d of %d commands: %v\n%s", len(results), len(examples), err, out)
	}
	for i, result := range results {
		examples[i].printed, examples[i].failed = result[1], result[2] != "0"
	}
}
