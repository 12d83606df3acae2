package fights

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
)

// hash stands for a field's path or its value. Only those of one object are ever compared.
type hash uint32

const (
	noHash hash = iota
	absent      // the value of a field that is not there
)

var seed = maphash.MakeSeed()

func hashOf(text string) hash { return max(hash(maphash.String(seed, text)), absent+1) }

// field is one value of an object that has no parts of its own.
type field struct {
	id, value  hash
	path, text string
	isNumber   bool
	isOrder    bool     // it is the order of a list's items
	owners     []writer // by managedFields
}

func (f field) inStatus() bool { return strings.HasPrefix(f.path, "status.") }

// inSpec also holds for a field that was removed, whose path is not known.
func (f field) inSpec() bool { return !f.inStatus() && !strings.HasPrefix(f.path, "metadata.") }

// fieldSet is one part of an entry of managedFields, as JSON has it. Its keys are "f:NAME", "k:KEYS" and "v:VALUE".
type fieldSet struct {
	owner writer
	parts map[string]any
}

// serverFields are the parts of metadata that no writer chooses.
var serverFields = []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"}

// fieldsOf returns an object's fields in the order of their ids. An empty map or list has none.
func fieldsOf(object map[string]any, sets []fieldSet) []field {
	var w walker
	w.walk("", object, sets, nil)
	slices.SortFunc(w.fields, func(a, b field) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.path, b.path)) })
	return slices.CompactFunc(w.fields, func(a, b field) bool { return a.id == b.id })
}

type walker struct{ fields []field }

// walk adds the fields of a JSON value. sets have reached it, and owners own a larger value that is written as a whole.
func (w *walker) walk(path string, value any, sets []fieldSet, owners []writer) {
	hasParts := slices.ContainsFunc(sets, func(s fieldSet) bool { return len(s.parts) > 0 })
	if !hasParts {
		for _, s := range sets {
			owners = append(slices.Clip(owners), s.owner)
		}
	}
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for name, part := range value {
			if path != "metadata" || !slices.Contains(serverFields, name) {
				w.walk(join(path, name), part, below(sets, "f:"+name), owners)
			}
		}
	case []any:
		w.walkList(path, value, sets, owners)
	default:
		_, isWhole := value.(int64)
		_, isFraction := value.(float64)
		w.add(field{path: path, text: textOf(value), isNumber: isWhole || isFraction, owners: owners})
	}
}

func (w *walker) walkList(path string, items []any, sets []fieldSet, owners []writer) {
	if len(items) == 0 {
		return
	}
	keys, setsByItem := itemSets(sets)
	if len(setsByItem) == 0 {
		if keys = usualKey(items); keys == nil {
			w.add(field{path: path, text: textOf(items), owners: owners})
			return
		}
	}
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = itemName(item, keys)
		w.walk(path+"["+names[i]+"]", item, setsByItem[names[i]], owners)
	}
	if len(names) > 1 { // Each set of items has an order of its own, so items that come and go do not change one.
		order := "[" + strings.Join(names, " ") + "]"
		slices.Sort(names)
		w.fields = append(w.fields, field{id: hashOf(fmt.Sprint(path, names)), value: hashOf(order), path: path, text: order, isOrder: true, owners: owners})
	}
}

func (w *walker) add(f field) {
	f.id, f.value = hashOf(f.path), hashOf(f.text)
	w.fields = append(w.fields, f)
}

func below(sets []fieldSet, key string) (found []fieldSet) {
	for _, s := range sets {
		if parts, ok := s.parts[key].(map[string]any); ok {
			found = append(found, fieldSet{s.owner, parts})
		}
	}
	return found
}

// itemSets returns a list's merge keys, which a list of plain values lacks, and the sets of each item by its name.
func itemSets(sets []fieldSet) (keys []string, byItem map[string][]fieldSet) {
	byItem = map[string][]fieldSet{}
	for _, s := range sets {
		for key := range s.parts {
			var item any
			decoder := json.NewDecoder(strings.NewReader(key[min(len(key), len("k:")):]))
			decoder.UseNumber()
			if decoder.Decode(&item) != nil {
				continue // "." stands for the list itself
			}
			if values, ok := item.(map[string]any); ok {
				keys = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(keys, maps.Keys(values)))))
			}
			name := itemName(item, keys)
			byItem[name] = append(byItem[name], below([]fieldSet{s}, key)...)
		}
	}
	return keys, byItem
}

// usualKey finds a key for a list that declares none, as the conditions of many custom resources do.
// Taken as a whole, such a list would never repeat, since its items have timestamps.
func usualKey(items []any) []string {
	for _, key := range []string{"name", "type"} {
		seen := map[string]bool{}
		for _, item := range items {
			values, _ := item.(map[string]any)
			if name, ok := values[key].(string); ok {
				seen[name] = true
			}
		}
		if len(seen) == len(items) {
			return []string{key}
		}
	}
	return nil
}

// itemName writes an item as "name=web", or a plain value as it is.
func itemName(item any, keys []string) string {
	values, ok := item.(map[string]any)
	if !ok {
		return textOf(item)
	}
	var pairs []string
	for _, key := range keys {
		if value, has := values[key]; has {
			pairs = append(pairs, key+"="+textOf(value))
		}
	}
	return strings.Join(pairs, ",")
}

func join(path, name string) string {
	switch {
	case strings.ContainsAny(name, ".[]"):
		return fmt.Sprintf("%s[%s]", path, name)
	case path == "":
		return name
	default:
		return path + "." + name
	}
}

func textOf(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	text, _ := json.Marshal(value) // It came from JSON.
	return string(text)
}
