package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestManualQuotesTheExample(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/guides/kubernetes.md")
	must(t, err)
	example, err := os.ReadFile("syncer.go")
	must(t, err)
	squeeze := func(code []byte) string { return strings.Join(strings.Fields(string(code)), " ") }
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no Go code")
	}
	for _, block := range blocks {
		if !strings.Contains(squeeze(example), squeeze(block[1])) {
			t.Errorf("the example lacks this code from the manual:\n%s", block[1])
		}
	}
}
