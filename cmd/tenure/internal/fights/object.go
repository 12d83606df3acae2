package fights

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
	"unique"
)

// object is what is kept of one object between its writes.
type object struct {
	uid, controller hash
	writes          uint32
	generation      int64
	stamps          []hash
	ids             unique.Handle[string] // of its fields, four bytes each, which objects of one shape share
	values          []hash
	trails          []trail // in the order of their ids
	existence       *trail  // nil until it is first deleted
}

func (o *object) isDeleted() bool { return o.existence != nil && o.existence.recent[0] == absent }

// remember makes v the version that the next is compared with.
func (o *object) remember(v version) {
	ids, values := make([]byte, 0, 4*len(v.fields)), make([]hash, len(v.fields))
	for i, f := range v.fields {
		ids, values[i] = binary.BigEndian.AppendUint32(ids, uint32(f.id)), f.value
	}
	o.uid, o.controller, o.generation, o.stamps = v.uid, v.controller, v.generation, v.stamps()
	o.ids, o.values = unique.Make(string(ids)), values
}

// changedIn returns the fields that differ in v, and the values that they had.
func (o *object) changedIn(v version) (changed []field, before []hash) {
	ids, was := []byte(o.ids.Value()), make(map[hash]hash, len(o.values))
	for i, value := range o.values {
		was[hash(binary.BigEndian.Uint32(ids[4*i:]))] = value
	}
	for _, f := range v.fields {
		if isNewOrder := f.isOrder && was[f.id] == noHash; was[f.id] != f.value && !isNewOrder {
			changed, before = append(changed, f), append(before, cmp.Or(was[f.id], absent))
		}
		delete(was, f.id)
	}
	for id, value := range was {
		changed, before = append(changed, field{id: id, value: absent}), append(before, value)
	}
	return changed, before
}

// update follows one write.
func (o *object) update(v version, at time.Duration) {
	changed, before := o.changedIn(v)
	by, known := v.writer(o.stamps, changed), len(o.trails)
	o.writes++
	for i, f := range changed {
		place, found := slices.BinarySearchFunc(o.trails[:known], f.id, func(t trail, id hash) int { return cmp.Compare(t.id, id) })
		if !found {
			place, o.trails = len(o.trails), append(o.trails, trail{id: f.id, recent: [4]hash{before[i]}})
		}
		o.trails[place].add(change{f, by, o.writes, at})
	}
	if len(o.trails) > known {
		slices.SortFunc(o.trails, func(a, b trail) int { return cmp.Compare(a.id, b.id) })
	}
	if v.generation != o.generation && slices.ContainsFunc(changed, field.inSpec) {
		o.excuseStatus(at)
	}
	o.remember(v)
}

// excuseStatus notes a new spec. A status that only follows the spec back and forth is no fight of its own.
func (o *object) excuseStatus(now time.Duration) {
	for i := range o.trails {
		if t := &o.trails[i]; t.inStatus && t.changedAt != now {
			t.undone = 0
			t.forgetSwings()
		}
	}
}

const exists = absent + 1

func (o *object) delete(at time.Duration) {
	if o.existence == nil {
		o.existence = &trail{recent: [4]hash{exists}, dispute: &dispute{writers: []string{Unknown}}}
	}
	o.existence.add(change{field: field{value: absent}, at: at})
	o.values = nil
}

// recreate follows the return of a deleted object. With its old uid, it had only lost a label that the watch selects by.
func (o *object) recreate(v version, at time.Duration) {
	back := change{field: field{value: exists, path: WholeObject, text: "(present)"}, writer: v.writer(nil, nil), at: at}
	if v.uid == o.uid {
		back.path, back.text = selection, "(selected)"
		back.writer = v.writer(o.stamps, nil)
	}
	o.existence.add(back)
	o.remember(v)
}
