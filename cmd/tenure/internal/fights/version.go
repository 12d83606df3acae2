package fights

import (
	"fmt"
	"slices"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// writer is a manager in managedFields. The zero value is one that is not known.
type writer struct{ handle unique.Handle[manager] }

type manager struct{ name, subresource string }

func (w writer) known() bool { return w != writer{} }

func (w writer) name() string {
	if !w.known() {
		return Unknown
	}
	return w.handle.Value().name
}

func (w writer) scales() bool { return w.known() && w.handle.Value().subresource == "scale" }

// entry is one entry of managedFields. Its stamp changes with its time, which only its own manager's writes set.
type entry struct {
	writer writer
	stamp  hash
}

// version is what one write left of an object.
type version struct {
	uid, controller hash // the second is the uid of the object that controls it, if one does
	generation      int64
	entries         []entry
	fields          []field
}

func versionOf(object *unstructured.Unstructured) version {
	v := version{uid: hashOf(string(object.GetUID())), generation: object.GetGeneration()}
	if ref := metav1.GetControllerOf(object); ref != nil {
		v.controller = hashOf(string(ref.UID))
	}
	managed, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	list, _ := managed.([]any)
	var sets []fieldSet
	for _, item := range list {
		values, _ := item.(map[string]any)
		name, _ := values["manager"].(string)
		subresource, _ := values["subresource"].(string)
		parts, _ := values["fieldsV1"].(map[string]any)
		w := writer{unique.Make(manager{name, subresource})}
		v.entries = append(v.entries, entry{w, hashOf(fmt.Sprint(name, subresource, values["operation"], values["time"]))})
		sets = append(sets, fieldSet{w, parts})
	}
	v.fields = fieldsOf(object.Object, sets)
	return v
}

func (v version) stamps() []hash {
	stamps := make([]hash, len(v.entries))
	for i, e := range v.entries {
		stamps[i] = e.stamp
	}
	return stamps
}

// writer returns who made the write. That is the manager whose entry has a new time. Times are in whole seconds, so
// failing that it is the manager that owns what has changed. A write that only removes may leave neither trace.
func (v version) writer(stampsBefore []hash, changed []field) writer {
	var restamped, owners []writer
	for _, e := range v.entries {
		if !slices.Contains(stampsBefore, e.stamp) {
			restamped = append(restamped, e.writer)
		}
	}
	if w := sole(restamped); w.known() {
		return w
	}
	for _, f := range changed {
		if w := sole(f.owners); w.known() {
			owners = append(owners, w)
		}
	}
	return sole(owners)
}

// sole returns the first of some writers, if they all have one name.
func sole(writers []writer) writer {
	if len(writers) == 0 || slices.ContainsFunc(writers, func(w writer) bool { return w.name() != writers[0].name() }) {
		return writer{}
	}
	return writers[0]
}
