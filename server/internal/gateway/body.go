package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tenure-cp/tenure/api"
)

// requests allows far more nesting than a valid request has, and less than gRPC refuses without a reason.
var requests = protojson.UnmarshalOptions{RecursionLimit: 1000}

// bindBody decodes a JSON body. protojson alone decides what is valid; the rest
// of this file runs only on a refusal, to find the field at fault.
func bindBody(request proto.Message, body []byte) error {
	refusal := requests.Unmarshal(body, request)
	if refusal == nil {
		return nil
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return api.Invalid("body", "is not valid JSON (%v); send one JSON object", err)
	}
	if err := faultInObject(request.ProtoReflect().Descriptor(), body, ""); err != nil {
		return err
	}
	return api.Invalid("body", "does not fit this route (%s); see /openapi.json", printable(refusal.Error()))
}

// faultInObject returns the first fault in a JSON value that should be a message.
func faultInObject(message protoreflect.MessageDescriptor, value json.RawMessage, path string) error {
	decoder := json.NewDecoder(bytes.NewReader(value))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return api.Invalid(cmp.Or(path, "body"), "must be a JSON object")
	}
	seen := map[protoreflect.FieldNumber]bool{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		var member json.RawMessage
		if err := decoder.Decode(&member); err != nil {
			return err
		}
		name := fmt.Sprint(key)
		field := findField(message, name)
		fieldPath := printable(name)
		if path != "" {
			fieldPath = path + "." + fieldPath
		}
		if field == nil {
			return api.Invalid(fieldPath, "is not a known field; the fields there are %s", list(fieldNames(message)))
		}
		if seen[field.Number()] {
			return api.Invalid(fieldPath, "is given more than once; give it one value")
		}
		seen[field.Number()] = true
		if err := faultInField(field, member, fieldPath); err != nil {
			return err
		}
	}
	return nil
}

func faultInField(field protoreflect.FieldDescriptor, value json.RawMessage, path string) error {
	alone := fmt.Appendf(nil, "{%q:%s}", field.JSONName(), []byte(value))
	refusal := requests.Unmarshal(alone, dynamicpb.NewMessage(field.ContainingMessage()))
	switch {
	case refusal == nil:
		return nil
	case hasFields(field) && field.IsList():
		return faultInItems(field.Message(), value, path)
	case hasFields(field):
		return faultInObject(field.Message(), value, path)
	case field.IsMap() && nullKey(value) != "":
		return api.Invalid(path, "has null as the value of %s; give a string, such as \"\", or leave the key out", nullKey(value))
	case strings.Contains(refusal.Error(), "recursion depth"):
		return api.OverLimit(path, "is nested more than %d levels deep; flatten it", api.MaxConfigDepth)
	case field.IsList():
		return api.Invalid(path, "cannot be %s; it must be an array, each item %s", printable(string(value)), expected(field))
	default:
		return api.Invalid(path, "cannot be %s; it must be %s", printable(string(value)), expected(field))
	}
}

// nullKey returns, in quotes, the first key of a JSON object whose value is null. It is empty if there is none.
func nullKey(object json.RawMessage) string {
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if string(members[key]) == "null" {
			return strconv.Quote(clip(key))
		}
	}
	return ""
}

func faultInItems(message protoreflect.MessageDescriptor, value json.RawMessage, path string) error {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		return api.Invalid(path, "must be an array of JSON objects")
	}
	for i, item := range items {
		if err := faultInObject(message, item, fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}
