package output

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// Escape spells out, as Go would, whatever in text could move the cursor, break
// the line or reorder it.
func Escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; harmless(r) && utf8.ValidString(char) {
			b.WriteString(char)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(char), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// EscapeQuoted escapes what the JSON and YAML libraries leave in a double-quoted string but a terminal
// would act on, such as U+202E. The document must have no such character outside double quotes.
func EscapeQuoted(document string) string {
	escaped := make([]byte, 0, len(document))
	for _, r := range document {
		// No control lies beyond 16 bits, and YAML's parser refuses surrogate pairs.
		if r == '\n' || harmless(r) || utf16.RuneLen(r) > 1 {
			escaped = utf8.AppendRune(escaped, r)
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		}
	}
	return string(escaped)
}

func harmless(r rune) bool { return unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r) }

// Age says roughly how long before now a time was, as in "90s" or "3d". It is empty for no time.
func Age(then *timestamppb.Timestamp, now time.Time) string {
	if then == nil {
		return ""
	}
	return roughly(now.Sub(then.AsTime()))
}

// Left says roughly how long after now something ends, as in "29m left".
func Left(end *timestamppb.Timestamp, now time.Time) string {
	return roughly(end.AsTime().Sub(now)) + " left"
}

// Bytes says roughly how large something is, as in "1.5 GiB".
func Bytes(n int64) string {
	switch {
	case n < 1<<20:
		return fmt.Sprintf("%d KiB", n>>10)
	case n < 1<<30:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	default:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	}
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0) // the server's clock may differ from this one
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}
