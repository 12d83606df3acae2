package fights

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenure-cp/tenure/api"
)

// deletedMemory is how long a deleted object may take to come back, and still count as the same.
const deletedMemory = 10 * time.Minute

// key names an object. All objects of a resource share its kind.
type key struct {
	kind            *schema.GroupKind
	namespace, name string
}

// listed is the type of an event that comes from a list, and so may stand for any number of writes.
const listed watch.EventType = "LISTED"

type event struct {
	kind    watch.EventType
	key     key
	version version
	at      time.Duration // since the watch began
}

// detector takes events and says which fights they show. It does no I/O.
type detector struct {
	objects  map[key]*object
	fighting map[hash]bool // by uid
}

func newDetector() *detector { return &detector{objects: map[key]*object{}, fighting: map[hash]bool{}} }

// observe returns the fights that an event is the first to show.
func (d *detector) observe(e event) (found []Fight) {
	o := d.objects[e.key]
	switch {
	case o == nil && e.kind == watch.Deleted:
		return nil
	case o == nil:
		o = &object{}
		o.remember(e.version)
		d.objects[e.key] = o
		return nil
	case e.kind == watch.Deleted:
		o.delete(e.at)
	case o.isDeleted():
		o.recreate(e.version, e.at)
	case e.kind == watch.Modified:
		o.update(e.version, e.at)
	default:
		o.remember(e.version)
	}
	if !d.judge(o) {
		return nil
	}
	d.fighting[o.uid] = true
	for _, group := range o.foldedFights() {
		if !slices.ContainsFunc(group, func(t *trail) bool { return t.dispute.reported }) {
			found = append(found, describe(e.key, group))
		}
		for _, t := range group {
			t.dispute.reported = true
		}
	}
	return found
}

// judge marks the disputes that have become fights, and reports whether there is a new one.
func (d *detector) judge(o *object) (isNew bool) {
	mark := func(t *trail, kind Kind) {
		isNew = isNew || t.dispute.kind == ""
		t.dispute.kind = kind
	}
	for i := range o.trails {
		switch t := &o.trails[i]; {
		case t.undone >= minUndone:
			mark(t, Overwritten)
		case t.flaps() && !d.fighting[o.controller]: // otherwise it follows the fight over its controller
			mark(t, Flapping)
		}
	}
	if t := o.existence; t != nil && t.reversals >= minReversalsOfObject {
		if t.dispute.path == WholeObject {
			mark(t, Recreated)
		} else {
			mark(t, Overwritten)
		}
	}
	return isNew
}

// foldedFights groups the fields that flip together. The first of each group is the one that says most.
func (o *object) foldedFights() (groups [][]*trail) {
	var fought []*trail
	for i := range o.trails {
		if t := &o.trails[i]; t.isFight() {
			fought = append(fought, t)
		}
	}
	slices.SortFunc(fought, func(a, b *trail) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(b.undone, a.undone),
			cmp.Compare(strings.Count(a.dispute.path, "."), strings.Count(b.dispute.path, ".")), cmp.Compare(a.dispute.path, b.dispute.path))
	})
	for _, t := range fought {
		if i := slices.IndexFunc(groups, func(group []*trail) bool { return group[0].dispute.flipsWith(t.dispute) }); i >= 0 {
			groups[i] = append(groups[i], t)
		} else {
			groups = append(groups, []*trail{t})
		}
	}
	if o.existence.isFight() {
		groups = append(groups, []*trail{o.existence})
	}
	return groups
}

func (t *trail) isFight() bool { return t != nil && t.dispute != nil && t.dispute.kind != "" }

// rank is higher for the fields that tend to change only because others do.
func (t *trail) rank() int {
	switch path := t.dispute.path; {
	case t.dispute.isOrder:
		return 3
	case strings.HasPrefix(path, "metadata.annotations"):
		return 2
	case strings.HasPrefix(path, "metadata."), strings.HasSuffix(path, ".message"), strings.HasSuffix(path, ".reason"):
		return 1
	default:
		return 0
	}
}

func describe(k key, group []*trail) Fight {
	first := group[0].dispute
	f := Fight{
		Object: api.Object{Cluster: api.DefaultCluster, Group: k.kind.Group, Kind: k.kind.Kind, Namespace: k.namespace, Name: k.name},
		Kind:   first.kind, Field: first.path, Reversals: int(group[0].reversals), Values: []string{},
	}
	if !isSecret(*k.kind) {
		f.Values = slices.Sorted(slices.Values(first.values))
	}
	for _, t := range group {
		f.Fields = append(f.Fields, t.dispute.path)
	}
	f.Writers = slices.SortedFunc(slices.Values(first.writers), func(a, b string) int {
		return cmp.Compare(strings.ReplaceAll(a, Unknown, "\xff"), strings.ReplaceAll(b, Unknown, "\xff")) // it comes last
	})
	return f
}

func isSecret(kind schema.GroupKind) bool { return kind == schema.GroupKind{Kind: "Secret"} }

// fights returns all that were found, those with most reversals first.
func (d *detector) fights() []Fight {
	all := []Fight{}
	for k, o := range d.objects {
		for _, group := range o.foldedFights() {
			all = append(all, describe(k, group))
		}
	}
	slices.SortFunc(all, func(a, b Fight) int {
		return cmp.Or(cmp.Compare(b.Reversals, a.Reversals), cmp.Compare(a.Object.String(), b.Object.String()), cmp.Compare(a.Field, b.Field))
	})
	return all
}

// forgetDeleted keeps a long watch from growing with the objects that come and go.
func (d *detector) forgetDeleted(now time.Duration) {
	maps.DeleteFunc(d.objects, func(_ key, o *object) bool {
		return o.isDeleted() && now-o.existence.changedAt > deletedMemory && len(o.foldedFights()) == 0
	})
}
