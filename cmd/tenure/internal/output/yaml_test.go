package output_test

import (
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// The forms are those of yaml.org/type, some of which no Go library reads as anything but text.
func TestTextThatYAML11GivesATypeIsQuoted(t *testing.T) {
	for _, text := range []string{
		"no", "On", "y", "~", "<<", "=", "1e3", "012", "0b_", "1_0", "1:30", "1:30.5", ".inf", "2026-01-02", "2026-1-2 3:04:05 +1",
		"9007199254740993", "0xFFFFFFFFFFFFFFFFFF",
	} {
		if got := list(t, output.YAML, &tenurev1.Agent{Name: text}); !strings.Contains(got, `name: "`+text+`"`) {
			t.Errorf("%s is not quoted in\n%s", text, got)
		}
	}
}
