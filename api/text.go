package api

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// ValidateAgentName checks that name is a lower-case DNS label. An error names field.
func ValidateAgentName(field, name string) error {
	if name == "" {
		return Invalid(field, "is required; give a lower-case DNS label such as \"sync-eu\"")
	}
	return validateLabel(field, name, "sync-eu")
}

func validateLabel(field, name, example string) error {
	if len(name) > MaxAgentNameBytes {
		return tooLong(field, len(name), MaxAgentNameBytes)
	}
	for i, c := range []byte(name) {
		inner := i > 0 && i < len(name)-1
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && (c != '-' || !inner) {
			return Invalid(field, "%q is not a lower-case DNS label; use a-z, 0-9 and inner hyphens, as in %q", name, example)
		}
	}
	return nil
}

// ValidateText checks that text is printable, has no white space at either end,
// and fits in maxBytes. Empty text passes. An error names field.
func ValidateText(field, text string, maxBytes int) error {
	if len(text) > maxBytes {
		return tooLong(field, len(text), maxBytes)
	}
	if visibleASCII(text) {
		return nil
	}
	if !utf8.ValidString(text) {
		return Invalid(field, "%q is not valid UTF-8; encode it as UTF-8", text)
	}
	for _, r := range text {
		if !printable(r) {
			return Invalid(field, "%q holds the unprintable character %U; remove it", text, r)
		}
	}
	if strings.TrimSpace(text) != text {
		return Invalid(field, "%q starts or ends with white space; remove it", text)
	}
	return nil
}

// visibleASCII reports whether text is all visible ASCII, as nearly every name is.
func visibleASCII(text string) bool {
	for i := range len(text) {
		if text[i] <= ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

func printable(r rune) bool {
	// The joiners have no shape, but Persian, Indic scripts and emoji need them.
	const nonJoiner, joiner = '\u200c', '\u200d'
	return ' ' <= r && r <= '~' || unicode.IsGraphic(r) || r == nonJoiner || r == joiner
}

func tooLong(field string, size, limit int) error {
	return OverLimit(field, "is %d bytes long and the limit is %d; shorten it", size, limit)
}
