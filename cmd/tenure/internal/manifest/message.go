package manifest

import (
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// fill sets a message's fields. The field's type says how to read a value, so text is never taken for a number.
func (d *decoder) fill(message protoreflect.Message, entries []entry) error {
	fields := message.Descriptor().Fields()
	seen := map[protoreflect.Name]bool{}
	for _, e := range entries {
		desc := fields.ByJSONName(e.key)
		if desc == nil {
			desc = fields.ByTextName(e.key)
		}
		if desc == nil {
			var names []string
			for i := range fields.Len() {
				names = append(names, fields.Get(i).JSONName())
			}
			return d.errorf(e.at, e.field, "is not a field; %s has %s", message.Descriptor().Name(), strings.Join(names, ", "))
		}
		if seen[desc.Name()] {
			return d.errorf(e.at, e.field, "is repeated in another spelling; keep %s alone", desc.JSONName())
		}
		seen[desc.Name()] = true
		if err := d.set(message, desc, e); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) set(message protoreflect.Message, desc protoreflect.FieldDescriptor, e entry) error {
	switch {
	case isNull(e.value):
		return nil
	case desc.IsList():
		list := message.Mutable(desc).List()
		return d.each(e.value, e.field, func(item *yaml.Node, field string) error {
			value, err := d.value(list.NewElement(), desc, item, field)
			if err == nil {
				list.Append(value)
			}
			return err
		})
	case desc.IsMap():
		return d.setMap(message.Mutable(desc).Map(), desc.MapValue(), e)
	default:
		value, err := d.value(message.NewField(desc), desc, e.value, e.field)
		if err == nil {
			message.Set(desc, value)
		}
		return err
	}
}

func (d *decoder) setMap(target protoreflect.Map, desc protoreflect.FieldDescriptor, e entry) error {
	entries, err := d.entries(e.value, e.field)
	if err != nil {
		return err
	}
	for _, item := range entries {
		value, err := d.value(target.NewValue(), desc, item.value, item.field)
		if err != nil {
			return err
		}
		target.Set(protoreflect.ValueOfString(item.key).MapKey(), value)
	}
	return nil
}

// value reads one value of desc's type. A message is read into blank.
func (d *decoder) value(blank protoreflect.Value, desc protoreflect.FieldDescriptor, node *yaml.Node, field string) (protoreflect.Value, error) {
	if desc.Message() == nil {
		return d.scalar(desc, node, field)
	}
	switch blank.Message().Interface().(type) {
	case *structpb.Struct:
		config, err := d.config(node, field)
		return protoreflect.ValueOfMessage(config.ProtoReflect()), err
	case *durationpb.Duration:
		duration, err := time.ParseDuration(node.Value)
		if err != nil {
			return blank, d.errorf(node, field, "is %q; write a duration such as 30s, 5m or 1h30m", node.Value)
		}
		return protoreflect.ValueOfMessage(durationpb.New(duration).ProtoReflect()), nil
	default:
		entries, err := d.entries(node, field)
		if err != nil {
			return blank, err
		}
		return blank, d.fill(blank.Message(), entries)
	}
}

// scalar reads the types that the settings of policies and agents have: enums, int32 and text.
func (d *decoder) scalar(desc protoreflect.FieldDescriptor, node *yaml.Node, field string) (none protoreflect.Value, _ error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return none, d.errorf(node, field, "must be one value, not a list or a mapping")
	case desc.Enum() != nil:
		values := desc.Enum().Values()
		if value := values.ByName(protoreflect.Name(strings.ToUpper(node.Value))); value != nil {
			return protoreflect.ValueOfEnum(value.Number()), nil
		}
		var names []string
		for i := 1; i < values.Len(); i++ {
			names = append(names, string(values.Get(i).Name()))
		}
		return none, d.errorf(node, field, "is %q; use one of %s", node.Value, strings.Join(names, ", "))
	case desc.Kind() == protoreflect.Int32Kind:
		number, err := strconv.ParseInt(strings.TrimSuffix(node.Value, ".0"), 10, 32) // some JSON writers add the point
		if err != nil {
			return none, d.errorf(node, field, "is %q; write a whole number that fits 32 bits", node.Value)
		}
		return protoreflect.ValueOfInt32(int32(number)), nil
	default:
		if isNull(node) {
			d.warnf(node, field, "is null, but a label's value is text, so it is read as %q; write the text in quotes, "+
				"or use the operator Exists or DoesNotExist", node.Value)
		}
		return protoreflect.ValueOfString(node.Value), nil
	}
}
