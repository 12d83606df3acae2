package limit

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tenure-cp/tenure/api"
)

// An empty entry of a list or a map takes two bytes to send, and a hundred or more once it is
// decoded. So a request's entries are counted before it is decoded. The limits here refuse only
// what is too large to be worth decoding. The handlers check the rest, item by item.
const (
	// A request with no more entries than this is always decoded.
	fewEntries = 4096
	// No valid request has more: apart from empty text, its entries take at least 4 bytes each.
	maxEntries = api.MaxRequestBytes / 4
	// A valid config has a quarter of this at most. The margin lets one that is
	// somewhat too large fail its own item of a batch, and not its neighbors.
	maxConfigValues = 2 * api.MaxConfigBytes
	// An empty item is never valid. A full batch of them is still decoded, so that each gets an error of its own.
	maxEmptyItems = api.MaxBatchItems
	// Both decoders refuse what is nested deeper.
	maxNesting = 10_000
)

// entryLimits holds the lists and maps whose limit is not that of a batch.
var entryLimits = map[protoreflect.FullName]int{
	"tenure.v1.ApplyPoliciesRequest.policies":    api.MaxAtomicItems,
	"tenure.v1.ApplyPoliciesRequest.deletions":   api.MaxAtomicItems,
	"tenure.v1.Policy.selectors":                 api.MaxSelectors,
	"tenure.v1.LabelSelector.match_labels":       api.MaxMapEntries,
	"tenure.v1.LabelSelector.match_expressions":  api.MaxMapEntries,
	"tenure.v1.LabelSelector.Requirement.values": api.MaxAtomicBytes / 2, // as many as can be stored
	"tenure.v1.Report.attributes":                api.MaxMapEntries,
	"tenure.v1.ReportObjectsRequest.Item.labels": api.MaxMapEntries,
}

func entryLimit(field protoreflect.FieldDescriptor) int {
	if limit, listed := entryLimits[field.FullName()]; listed {
		return limit
	}
	return api.MaxBatchItems
}

func isConfig(message protoreflect.MessageDescriptor) bool {
	return message.FullName() == "google.protobuf.Struct"
}

// entryCounter counts the entries of one request as a scanner finds them, and keeps the first fault.
type entryCounter struct {
	entries, emptyItems int
	path                []step // to the field that is being scanned
	fault               *api.Error
}

type step struct {
	field protoreflect.FieldDescriptor
	index int // in a list
}

func (c *entryCounter) enter(field protoreflect.FieldDescriptor, index int) {
	c.path = append(c.path, step{field, index})
}

func (c *entryCounter) leave() { c.path = c.path[:len(c.path)-1] }

// name returns a field's place in the request, as in "policies[3].selectors".
func (c *entryCounter) name(field protoreflect.FieldDescriptor) string {
	var name strings.Builder
	for _, s := range c.path {
		name.WriteString(s.field.JSONName())
		if s.field.IsList() {
			fmt.Fprintf(&name, "[%d]", s.index)
		}
		name.WriteByte('.')
	}
	return name.String() + field.JSONName()
}

// addEntries counts the entries of a list or a map.
func (c *entryCounter) addEntries(field protoreflect.FieldDescriptor, n int) {
	c.entries += n
	if limit := entryLimit(field); n > limit && c.fault == nil {
		c.fault = api.OverLimit(c.name(field), "has %d entries and the limit is %d; send fewer at a time", n, limit)
	}
}

// addConfig counts the values in a config, at every depth.
func (c *entryCounter) addConfig(field protoreflect.FieldDescriptor, values int) {
	c.entries += values
	if values > maxConfigValues && c.fault == nil {
		c.fault = api.OverLimit(c.name(field), "holds %d values, which cannot fit in its limit of %d bytes; shorten it, or refer to the data instead",
			values, api.MaxConfigBytes)
	}
}

func (c *entryCounter) refusal() *api.Error {
	switch {
	case c.entries <= fewEntries:
		return nil
	case c.fault != nil:
		return c.fault
	case c.emptyItems > maxEmptyItems:
		return api.OverLimit("request", "has %d empty entries in its lists, maps and configs; fill them in, or leave them out", c.emptyItems)
	case c.entries > maxEntries:
		return api.OverLimit("request", "has %d entries in its lists, maps and configs, and the limit is %d; split it into smaller ones", c.entries, maxEntries)
	default:
		return nil
	}
}
