package limit

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tenure-cp/tenure/api"
)

// checkWire refuses an encoded request that has too many entries. It leaves a malformed one to the decoder.
func checkWire(request protoreflect.MessageDescriptor, wire []byte) *api.Error {
	var c entryCounter
	c.scanWire(request, wire)
	return c.refusal()
}

func (c *entryCounter) scanWire(message protoreflect.MessageDescriptor, wire []byte) {
	var few [16]int // spares most messages an allocation
	fields := message.Fields().Len()
	counts := slices.Grow(few[:0], fields)[:fields]
	for field, value := range wireFields(message, wire) {
		index := counts[field.Index()]
		switch {
		case field.Message() == nil:
			counts[field.Index()] += scalarsIn(field, value)
		case isConfig(field.Message()):
			// A config that is given in several parts is merged into one.
			counts[field.Index()] += c.configValues(field.Message(), value, 0)
		case field.IsMap():
			counts[field.Index()]++
		default:
			counts[field.Index()]++
			if len(value) == 0 && field.IsList() {
				c.emptyItems++
			}
			c.enter(field, index)
			c.scanWire(field.Message(), value)
			c.leave()
		}
	}
	for i, n := range counts {
		if n == 0 {
			continue
		}
		field := message.Fields().Get(i)
		switch {
		case field.Cardinality() == protoreflect.Repeated:
			c.addEntries(field, n)
		case field.Message() != nil && isConfig(field.Message()):
			c.addConfig(field, n)
		}
	}
}

// scalarsIn returns at most how many entries one value adds to a list. Numbers may come packed.
func scalarsIn(field protoreflect.FieldDescriptor, value []byte) int {
	if field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.BytesKind {
		return 1
	}
	return max(len(value), 1)
}

// configValues counts the entries of all the lists and maps in one part of a config.
func (c *entryCounter) configValues(message protoreflect.MessageDescriptor, wire []byte, depth int) (values int) {
	if depth > maxNesting {
		return 0
	}
	for field, value := range wireFields(message, wire) {
		if field.Message() == nil {
			continue
		}
		if field.Cardinality() == protoreflect.Repeated {
			values++
			if len(value) == 0 {
				c.emptyItems++
			}
		}
		values += c.configValues(field.Message(), value, depth+1)
	}
	return values
}

// wireFields yields a message's known fields up to the first that is malformed, each with its bytes unless it is a number.
func wireFields(message protoreflect.MessageDescriptor, wire []byte) iter.Seq2[protoreflect.FieldDescriptor, []byte] {
	return func(yield func(protoreflect.FieldDescriptor, []byte) bool) {
		fields := message.Fields()
		for rest := wire; len(rest) > 0; {
			number, kind, tagSize := protowire.ConsumeTag(rest)
			if tagSize < 0 {
				return
			}
			var value []byte
			var size int
			if kind == protowire.BytesType {
				value, size = protowire.ConsumeBytes(rest[tagSize:])
			} else {
				size = protowire.ConsumeFieldValue(number, kind, rest[tagSize:])
			}
			if size < 0 {
				return
			}
			rest = rest[tagSize+size:]
			if field := fields.ByNumber(number); field != nil && !yield(field, value) {
				return
			}
		}
	}
}
