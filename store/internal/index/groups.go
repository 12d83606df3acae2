// Package index has the structures in which a snapshot finds and counts the objects' records.
//
// The trees are copied on write. The mirror changes one set of them, and each snapshot
// shares every node with it that has not changed since. So a snapshot takes constant time.
package index

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

// Degree is that of every tree in a snapshot. Each snapshot makes the next write
// copy a path of each tree, so nodes are kept small.
const Degree = 16

// NewTree returns an empty tree, which only one goroutine may change.
func NewTree[E any](less func(a, b E) bool) *btree.BTreeG[E] {
	return btree.NewBTreeGOptions(less, btree.Options{Degree: Degree, NoLocks: true})
}

// Groups indexes entries by a name, such as their agent's, with one tree for each
// name. A write then costs the same however large the other groups grow.
type Groups[E any] struct {
	trees  *btree.Map[string, group[E]]
	writer *writer[E] // nil in a frozen copy
}

// writer is what only the one who changes the groups needs.
type writer[E any] struct {
	less func(a, b E) bool
	// unshared has the trees that were changed since the last Freeze. Every other tree is shared with a snapshot.
	unshared map[string]*btree.BTreeG[E]
	hint     btree.PathHint // where the last write went, since the keys of a batch tend to be close
}

// group hides the tree's Copy method, which btree.Map would call on every value of a node that it copies.
type group[E any] struct{ tree *btree.BTreeG[E] }

// NewGroups returns an index with no groups. less orders the entries within each.
func NewGroups[E any](less func(a, b E) bool) Groups[E] {
	return Groups[E]{
		trees:  btree.NewMap[string, group[E]](Degree),
		writer: &writer[E]{less: less, unshared: map[string]*btree.BTreeG[E]{}},
	}
}

// Freeze returns a copy that later changes do not affect, and that may only be read.
func (g Groups[E]) Freeze() Groups[E] {
	clear(g.writer.unshared)
	return Groups[E]{trees: g.trees.Copy()}
}

// Tree returns the entries of a group, or nil if it has none.
func (g Groups[E]) Tree(name string) *btree.BTreeG[E] {
	found, _ := g.trees.Get(name)
	return found.tree
}

// All yields the name of every group that has an entry.
func (g Groups[E]) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		g.trees.Scan(func(name string, _ group[E]) bool { return yield(name) })
	}
}

// WithPrefix yields the groups whose names start with prefix, each by the rest of its name.
func (g Groups[E]) WithPrefix(prefix string) iter.Seq2[string, *btree.BTreeG[E]] {
	return func(yield func(string, *btree.BTreeG[E]) bool) {
		g.trees.Ascend(prefix, func(name string, found group[E]) bool {
			rest, ok := strings.CutPrefix(name, prefix)
			return ok && yield(rest, found.tree)
		})
	}
}

// Names are the groups that an entry is in. An empty name is no group.
type Names [2]string

// Move takes prev out of its groups, and puts next, which has the same key, into its own.
func (g Groups[E]) Move(prev E, from Names, next E, to Names) {
	for _, name := range from {
		if name == "" || name == to[0] || name == to[1] {
			continue
		}
		tree := g.unshare(name)
		tree.Delete(prev)
		if tree.Len() == 0 {
			g.trees.Delete(name)
			delete(g.writer.unshared, name)
		}
	}
	for _, name := range to {
		if name != "" {
			g.unshare(name).SetHint(next, &g.writer.hint)
		}
	}
}

// unshare returns a tree for name that no snapshot shares.
func (g Groups[E]) unshare(name string) *btree.BTreeG[E] {
	if tree, ok := g.writer.unshared[name]; ok {
		return tree
	}
	tree := g.Tree(name)
	if tree == nil {
		tree = NewTree(g.writer.less)
	} else {
		tree = tree.Copy()
	}
	g.writer.unshared[name] = tree
	g.trees.Set(name, group[E]{tree})
	return tree
}
