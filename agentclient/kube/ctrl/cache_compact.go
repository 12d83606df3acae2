package ctrl

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// compactor takes back most of the memory that marks add to the objects of a sharded cache.
// It has one copy of each key and value that all objects have.
type compactor map[string]string

func newCompactor(agent, holder string) compactor {
	c := compactor{}
	for _, text := range []string{
		marks.Agent, marks.Token, marks.Parent, marks.ParentToken, marks.ShardKey, marks.KeysOf("").Adopted, marks.Holder(agent), agent, holder,
	} {
		c[text] = text
	}
	return c
}

// before returns a transform that compacts an object, and then calls next unless that is nil.
func (c compactor) before(next cache.TransformFunc) cache.TransformFunc {
	return func(obj any) (any, error) {
		if typed, ok := obj.(metav1.ObjectMetaAccessor); ok {
			c.compact(typed.GetObjectMeta())
		}
		if next == nil {
			return obj, nil
		}
		return next(obj)
	}
}

func (c compactor) compact(obj metav1.Object) {
	labels := obj.GetLabels()
	for key, value := range labels {
		if shared, known := c[key]; known {
			labels[shared] = cmp.Or(c[value], value) // this replaces the map's key too
		}
	}
	// This entry says only that a stamp set the marks, which the fence keeps whoever is said to manage them.
	entries := obj.GetManagedFields()
	if i := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == marks.FieldManager }); i >= 0 {
		obj.SetManagedFields(slices.Concat(entries[:i], entries[i+1:]))
	}
}
