package limit

import (
	"bytes"
	"encoding/json"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tenure-cp/tenure/api"
)

// CheckJSON refuses a REST body that has too many entries. It leaves a malformed one to the decoder.
func CheckJSON(request protoreflect.MessageDescriptor, body []byte) *api.Error {
	if len(body) <= fewEntries {
		return nil
	}
	s := jsonScanner{rest: body}
	s.scanMessage(request, s.next())
	return s.refusal()
}

// jsonScanner finds the brackets, keys and values of JSON without checking or decoding them.
// encoding/json allocates for each token, which is the very cost that counting first is meant to avoid.
type jsonScanner struct {
	entryCounter
	rest []byte
}

// token is a bracket, a string with its quotes, or any other value. It is empty at the end of the text.
type token []byte

func (t token) is(bracket byte) bool { return len(t) == 1 && t[0] == bracket }
func (t token) opens() bool          { return t.is('{') || t.is('[') }
func (t token) closes() bool         { return t.is('}') || t.is(']') || len(t) == 0 }

var (
	betweenTokens = byteSet(" \t\r\n,:")
	endsWord      = byteSet(" \t\r\n,:{}[]\"")
)

func byteSet(members string) (set [256]bool) {
	for _, member := range []byte(members) {
		set[member] = true
	}
	return set
}

func (s *jsonScanner) next() token {
	text := s.rest
	for len(text) > 0 && betweenTokens[text[0]] {
		text = text[1:]
	}
	size := 1
	switch {
	case len(text) == 0:
	case text[0] == '"':
		for ; size < len(text) && text[size] != '"'; size++ {
			if text[size] == '\\' {
				size++
			}
		}
		size++
	case !endsWord[text[0]]:
		for size < len(text) && !endsWord[text[size]] {
			size++
		}
	}
	size = min(size, len(text))
	s.rest = text[size:]
	return text[:size]
}

// scanMessage scans the value that begins with first, and returns how many fields it has.
func (s *jsonScanner) scanMessage(message protoreflect.MessageDescriptor, first token) (fields int) {
	if !first.is('{') {
		s.skip(first)
		return 0
	}
	for key := s.next(); !key.closes(); key = s.next() {
		fields++
		s.scanField(fieldOfKey(message, key), s.next())
	}
	return fields
}

func (s *jsonScanner) scanField(field protoreflect.FieldDescriptor, first token) {
	switch {
	case field == nil:
		s.skip(first)
	case field.IsMap():
		s.addEntries(field, s.skip(first))
	case field.IsList() && first.is('['):
		s.scanList(field)
	case field.Message() == nil:
		s.skip(first)
	case isConfig(field.Message()):
		s.addConfig(field, s.skip(first))
	default:
		s.enter(field, 0)
		s.scanMessage(field.Message(), first)
		s.leave()
	}
}

func (s *jsonScanner) scanList(field protoreflect.FieldDescriptor) {
	items := 0
	for first := s.next(); !first.closes(); first = s.next() {
		s.enter(field, items)
		if field.Message() == nil {
			s.skip(first)
		} else {
			fields := s.scanMessage(field.Message(), first)
			if fields == 0 {
				s.emptyItems++
			}
		}
		s.leave()
		items++
	}
	s.addEntries(field, items)
}

// skip passes over the value that begins with first, and returns how many values are inside it, at every depth.
func (s *jsonScanner) skip(first token) (values int) {
	if !first.opens() {
		return 0
	}
	for depth := 1; depth > 0; {
		t := s.next()
		switch {
		case len(t) == 0:
			return values
		case t.closes():
			depth--
		case t.opens():
			depth++
			values++
		case !s.atColon():
			values++
		}
	}
	return values
}

// atColon reports whether the last token was a key.
func (s *jsonScanner) atColon() bool {
	text := s.rest
	for len(text) > 0 && text[0] <= ' ' {
		text = text[1:]
	}
	return len(text) > 0 && text[0] == ':'
}

// fieldOfKey takes either spelling of a name, as protojson does, and returns nil for an unknown one.
func fieldOfKey(message protoreflect.MessageDescriptor, key token) protoreflect.FieldDescriptor {
	name := bytes.Trim(key, `"`)
	if bytes.IndexByte(name, '\\') >= 0 {
		var unescaped string
		if json.Unmarshal(key, &unescaped) != nil {
			return nil
		}
		name = []byte(unescaped)
	}
	fields := message.Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.JSONName() == string(name) || field.TextName() == string(name) {
			return field
		}
	}
	return nil
}
