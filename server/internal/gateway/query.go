package gateway

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tenure-cp/tenure/api"
)

// refuseQuery names the first parameter, if there is one.
func refuseQuery(query url.Values) error {
	if len(query) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(query)))
	return api.Invalid(printable(first), "cannot be a query parameter of a POST; put the fields in the JSON body")
}

func bindQuery(request proto.Message, query url.Values) error {
	for _, name := range slices.Sorted(maps.Keys(query)) {
		parent, field, err := findParameter(request.ProtoReflect(), name)
		if err != nil {
			return err
		}
		// The field may have been set by the path, or under its other spelling.
		if !field.IsList() && (len(query[name]) > 1 || parent.Has(field)) {
			return api.Invalid(name, "is given more than once; give it one value")
		}
		for _, value := range query[name] {
			if value == "" {
				continue // an empty filter means any
			}
			if !utf8.ValidString(value) || runtime.PopulateFieldFromPath(request, name, value) != nil {
				return api.Invalid(name, "cannot be %q; it must be %s", clip(value), expected(field))
			}
		}
	}
	return nil
}

// findParameter follows a name such as "object.kind" to a field and the message that has it.
func findParameter(request protoreflect.Message, name string) (protoreflect.Message, protoreflect.FieldDescriptor, error) {
	parent := request
	parts := strings.Split(name, ".")
	for i, part := range parts {
		field := findField(parent.Descriptor(), part)
		last := i == len(parts)-1
		if field == nil || hasFields(field) == last || (!last && field.IsList()) {
			break
		}
		if last {
			return parent, field, nil
		}
		parent = parent.Mutable(field).Message()
	}
	return nil, nil, api.Invalid(printable(name), "is not a query parameter of this route; it takes %s", list(parameters(request.Descriptor(), "")))
}

func parameters(message protoreflect.MessageDescriptor, prefix string) []string {
	var names []string
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		switch {
		case !hasFields(field):
			names = append(names, prefix+field.JSONName())
		case !field.IsList():
			names = append(names, parameters(field.Message(), prefix+field.JSONName()+".")...)
		}
	}
	return names
}
