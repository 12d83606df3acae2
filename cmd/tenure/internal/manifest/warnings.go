package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// maxWarnings keeps a mistake that a generated file repeats from flooding the terminal.
const maxWarnings = 20

// warnings keeps the first few, and counts them all.
type warnings struct {
	first []string
	count int
}

// warnf continues a sentence that starts with the field.
func (d *decoder) warnf(at *yaml.Node, field, format string, args ...any) {
	d.warnings.count++
	if d.warnings.count <= maxWarnings {
		d.warnings.first = append(d.warnings.first, d.errorf(at, field, format, args...).Error())
	}
}

// Warnings names the values that were accepted, but perhaps not read as they were meant.
func (s *Set) Warnings() []string {
	if more := s.warnings.count - maxWarnings; more > 0 {
		return append(s.warnings.first, fmt.Sprintf("%d more values may be misread; mend those above to see them", more))
	}
	return s.warnings.first
}
