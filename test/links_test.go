package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	localLink = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]+))?\)`)
	code      = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func TestDocsLinkToWhatExists(t *testing.T) {
	t.Parallel()
	for _, page := range append(manualPages(t), readme, "../CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, link := range localLink.FindAllStringSubmatch(code.ReplaceAllString(string(text), ""), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !hasHeading(t, target, anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestDocsIndexListsEveryPage(t *testing.T) {
	t.Parallel()
	const index = "../docs/README.md"
	text, err := os.ReadFile(index)
	must(t, err)
	for _, page := range manualPages(t) {
		link := "](" + strings.TrimPrefix(page, "../docs/") + ")"
		if page != index && !strings.Contains(string(text), link) {
			t.Errorf("%s has no link to %s", index, page)
		}
	}
}

func hasHeading(t *testing.T, page, anchor string) bool {
	text, err := os.ReadFile(page)
	must(t, err)
	for _, h := range heading.FindAllStringSubmatch(string(text), -1) {
		if strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
