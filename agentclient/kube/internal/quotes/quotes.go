// Package quotes is for tests. It checks that the Go in a guide is quoted from code that the tests run.
package quotes

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// Check fails the test unless each block of Go in a page of docs/guides is in one of the source files.
func Check(t *testing.T, guide string, sources ...string) {
	t.Helper()
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var code strings.Builder
	for _, source := range sources {
		code.WriteString(squeeze(read(source)))
	}
	_, self, _, _ := runtime.Caller(0)
	blocks := goBlock.FindAllStringSubmatch(read(filepath.Join(filepath.Dir(self), "../../../../docs/guides", guide)), -1)
	if len(blocks) == 0 {
		t.Fatalf("%s has no Go code", guide)
	}
	for _, block := range blocks {
		if !strings.Contains(code.String(), squeeze(block[1])) {
			t.Errorf("%s has code that is not in %v:\n%s", guide, sources, block[1])
		}
	}
}
