package manifest

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

func (d *decoder) config(node *yaml.Node, field string) (*structpb.Struct, error) {
	entries, err := d.entries(node, field)
	if err != nil {
		return nil, err
	}
	config := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for _, e := range entries {
		if config.Fields[e.key], err = d.configValue(e.value, e.field); err != nil {
			return nil, err
		}
	}
	return config, nil
}

func (d *decoder) configValue(node *yaml.Node, field string) (*structpb.Value, error) {
	d.depth++
	defer func() { d.depth-- }()
	switch node.Kind {
	case yaml.MappingNode:
		config, err := d.config(node, field)
		return structpb.NewStructValue(config), err
	case yaml.SequenceNode:
		list := &structpb.ListValue{}
		err := d.each(node, field, func(item *yaml.Node, field string) error {
			value, err := d.configValue(item, field)
			list.Values = append(list.Values, value)
			return err
		})
		return structpb.NewListValue(list), err
	default:
		return d.configScalar(node, field), nil
	}
}

// oldBool matches the words that YAML 1.1, and so kubectl, reads as true or false.
var oldBool = regexp.MustCompile(`^(?i:yes|no|on|off)$`)

func (d *decoder) configScalar(node *yaml.Node, field string) *structpb.Value {
	switch node.ShortTag() {
	case "!!null":
		return structpb.NewNullValue()
	case "!!bool":
		if truth, err := strconv.ParseBool(node.Value); err == nil {
			return structpb.NewBoolValue(truth)
		}
	case "!!int", "!!float":
		return d.configNumber(node, field)
	case "!!str":
		if node.Style == 0 && oldBool.MatchString(node.Value) {
			d.warnf(node, field, "is kept as the text %q; write true or false, or put it in quotes", node.Value)
		}
	}
	return structpb.NewStringValue(node.Value)
}

// configNumber makes a number only of what would be printed the same again, or is marked as a
// number. Only the agent knows whether 1.10 or 007 is a quantity, so those stay text.
func (d *decoder) configNumber(node *yaml.Node, field string) *structpb.Value {
	text := node.Value
	number, err := strconv.ParseFloat(text, 64)
	finite := err == nil && !math.IsInf(number, 0) && !math.IsNaN(number)
	plain := strconv.FormatFloat(number, 'f', -1, 64)
	marked := node.Style&yaml.TaggedStyle != 0
	rounded := significantDigits(text) != significantDigits(plain)
	switch {
	case !finite:
		d.warnf(node, field, "is kept as the text %.40q, since it is no finite decimal number; write one, or put it in quotes", text)
	case text == plain || text == strconv.FormatFloat(number, 'g', -1, 64) || marked && !rounded:
		return structpb.NewNumberValue(number)
	case marked:
		d.warnf(node, field, "is rounded to %.40s, since a config's numbers are 64-bit floats; to keep every digit, put it in quotes", plain)
		return structpb.NewNumberValue(number)
	case rounded:
		d.warnf(node, field, "is kept as the text %.40q, since a config's numbers are 64-bit floats, which would round it; put it in quotes", text)
	default:
		d.warnf(node, field, "is kept as the text %.40q; write %.40s for the number, or put it in quotes", text, plain)
	}
	return structpb.NewStringValue(text)
}

var notDigits = strings.NewReplacer("+", "", "-", "", ".", "", "_", "")

// significantDigits returns "125" for each of 0.0125, -1250 and 1.25e7.
func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(notDigits.Replace(mantissa), "0")
}
