package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// layout places one encoded resource among its neighbours. The libraries encode whole values only,
// and a list may be too long to keep in memory. So each resource is encoded by itself, and the text
// that makes a list of them is written around it.
type layout struct {
	before         string
	after          string // JSON only, since YAML ends its own lines
	prefix, indent string // JSON only; with no indent it takes one line
	element        bool   // YAML only: the resource is an element of a sequence
	event, noun    string // if set, the resource is the field noun of an event of this type
}

// listLayout is the text around the resources of a list.
type listLayout struct {
	first, next  layout
	close, empty string
}

func listLayouts(format Format, key string) listLayout {
	switch format {
	case JSON:
		const prefix = "    "
		return listLayout{
			first: layout{before: fmt.Sprintf("{\n  %q: [\n%s", key, prefix), prefix: prefix, indent: "  "},
			next:  layout{before: ",\n" + prefix, prefix: prefix, indent: "  "},
			close: "\n  ]\n}\n",
			empty: fmt.Sprintf("{\n  %q: []\n}\n", key),
		}
	case YAML:
		return listLayout{first: layout{before: key + ":\n", element: true}, next: layout{element: true}, empty: key + ": []\n"}
	default:
		return listLayout{}
	}
}

func (l listLayout) item(index int) layout {
	if index == 0 {
		return l.first
	}
	return l.next
}

func (l listLayout) end(count int) string {
	if count == 0 {
		return l.empty
	}
	return l.close
}

func marshal(item proto.Message, l layout) ([]byte, error) {
	text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(item)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", proto.MessageName(item), err)
	}
	if l.event != "" {
		text = fmt.Appendf(nil, `{"type": %q, %q: %s}`, l.event, l.noun, text)
	}
	return text, nil
}

func writeJSON(out io.Writer, item proto.Message, l layout) error {
	text, err := marshal(item, l)
	if err != nil {
		return err
	}
	// protojson varies its spacing on purpose, so lay it out again.
	var tidy bytes.Buffer
	if l.indent == "" {
		err = json.Compact(&tidy, text)
	} else {
		err = json.Indent(&tidy, text, l.prefix, l.indent)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(out, l.before, EscapeQuoted(tidy.String()), l.after)
	return err
}
