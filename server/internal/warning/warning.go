// Package warning tells a caller about input that was accepted, but is probably not what it meant.
//
// A warning travels in a reply's header, in the form that Kubernetes uses: 299 - "text".
// Whatever the texts hold, a reply's warnings are printable ASCII and take less than 4 KiB.
package warning

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// Header is the key of a warning in gRPC's metadata and in HTTP.
const Header = "warning"

const (
	// Together these stay below the 4 KiB that some proxies allow for all of a reply's headers.
	maxPerReply   = 7
	maxValueBytes = 450

	opening  = `299 - "` // the code of a lasting warning, and no agent
	ellipsis = "..."
	overflow = "there are more warnings; mend these to see the others"
)

// List collects the warnings of one reply. Its zero value is empty.
type List struct {
	values []string
}

// Addf adds a warning, unless the list has it already. In a full list it only says that there are more.
func (l *List) Addf(format string, args ...any) {
	if l.Full() {
		return
	}
	value := encode(fmt.Sprintf(format, args...))
	if slices.Contains(l.values, value) {
		return
	}
	if len(l.values) == maxPerReply {
		value = encode(overflow)
	}
	l.values = append(l.values, value)
}

// Full reports whether the list takes no more, so that there is no need to look for more.
func (l *List) Full() bool { return len(l.values) > maxPerReply }

// Send puts the warnings into the header of the reply to the gRPC call that ctx belongs to.
func (l *List) Send(ctx context.Context) {
	if len(l.values) > 0 {
		_ = grpc.SetHeader(ctx, metadata.MD{Header: l.values}) // It fails only if the caller has gone.
	}
}

// gRPC's metadata holds only printable ASCII, so any other character is spelt out as in Go.
func encode(text string) string {
	value := []byte(opening)
	for _, r := range text {
		char := string(r)
		if r < ' ' || r > '~' {
			char = strings.Trim(strconv.QuoteRuneToASCII(r), "'")
		}
		char = addBackslashes.Replace(char)
		if len(value)+len(char)+len(ellipsis) >= maxValueBytes {
			value = append(value, ellipsis...)
			break
		}
		value = append(value, char...)
	}
	return string(value) + `"`
}

var addBackslashes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
