package service

import (
	"bytes"
	"encoding/json"
	"math"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
)

// config checks a config and returns it as it is stored, which is nil only if it is unset.
func (c *check) config(field string, config *structpb.Struct) []byte {
	if config == nil {
		return nil
	}
	if err := checkValue(field, structpb.NewStructValue(config), 1); err != nil {
		c.add(err)
		return nil
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, config)
	if err != nil {
		c.add(api.Invalid(field, "cannot be encoded: %v", err))
	}
	// The limit is on the JSON that users write. Small numbers take several times as much once encoded.
	if size := len(encoded); size > api.MaxConfigBytes {
		const worstRatio = 8
		if text, err := protojson.Marshal(config); err == nil && size <= worstRatio*api.MaxConfigBytes {
			size = compactSize(text)
		}
		if size > api.MaxConfigBytes {
			c.add(api.OverLimit(field, "takes %d bytes and the limit is %d; shorten it, or refer to the data instead", size, api.MaxConfigBytes))
		}
	}
	return encoded
}

// checkValue refuses what JSON cannot express, since one such config would break every REST list that it is in.
func checkValue(field string, v *structpb.Value, depth int) error {
	var children []*structpb.Value
	switch kind := v.GetKind().(type) {
	case nil:
		return api.Invalid(field, "holds a value of no type; use null for an empty one")
	case *structpb.Value_NumberValue:
		if math.IsNaN(kind.NumberValue) || math.IsInf(kind.NumberValue, 0) {
			return api.Invalid(field, "holds the number %v, which JSON cannot; write it as text", kind.NumberValue)
		}
		return nil
	case *structpb.Value_ListValue:
		children = kind.ListValue.GetValues()
	case *structpb.Value_StructValue:
		for _, child := range kind.StructValue.GetFields() {
			children = append(children, child)
		}
	default:
		return nil
	}
	if depth > api.MaxConfigDepth {
		return api.OverLimit(field, "is nested more than %d levels deep; flatten it", api.MaxConfigDepth)
	}
	for _, child := range children {
		if err := checkValue(field, child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// compactSize returns the length of JSON without the white space that protojson adds at random.
func compactSize(text []byte) int {
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		return len(text)
	}
	return compact.Len()
}
