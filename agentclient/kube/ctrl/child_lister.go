package ctrl

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/internal/batch"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

const (
	listTimeout    = time.Minute
	parentsPerList = 400 // their hashes make a URL of 14 KB
	maxListRest    = 2 * time.Second
)

// childLister asks the API server for children. Each list makes the server go through a whole kind, so
// parents share one. It is sent after they have asked, and so shows all that their former holders made.
type childLister struct {
	live    *liveReader
	queries *batch.Queue[childQuery]
}

type childQuery struct {
	parent string // the value of the parent label
	found  func([]*metav1.PartialObjectMetadata, error)
}

func (childQuery) Size() int { return 1 }

func newChildLister(live *liveReader) *childLister {
	l := &childLister{live: live}
	l.queries = batch.New(batch.Limits{InFlight: 1, Items: parentsPerList, Bytes: parentsPerList}, l.answer)
	return l
}

// locate calls found later, with the parent's children of every sharded kind.
func (l *childLister) locate(parent agentclient.Object, found func([]*metav1.PartialObjectMetadata, error)) {
	l.queries.Add(childQuery{marks.ParentValue(parent), found})
}

func (l *childLister) answer(queries []childQuery) {
	began := time.Now()
	parents := make([]string, len(queries))
	for i, query := range queries {
		parents[i] = query.parent
	}
	children, err := l.list(parents)
	for _, query := range queries {
		query.found(children[query.parent], err)
	}
	if len(queries) < parentsPerList { // More gather meanwhile, and lists take a small part of the server's time.
		time.Sleep(min(9*time.Since(began), maxListRest))
	}
}

func (l *childLister) list(parents []string) (map[string][]*metav1.PartialObjectMetadata, error) {
	ctx, cancel := context.WithTimeout(context.Background(), listTimeout) // no one parent may end it
	defer cancel()
	ofParents, _ := labels.NewRequirement(marks.Parent, selection.In, parents) // They are hashes, and so valid.
	byParent := map[string][]*metav1.PartialObjectMetadata{}
	for _, kind := range l.live.kinds {
		for child, err := range l.live.list(ctx, kind, *ofParents) {
			if err != nil {
				return nil, err
			}
			child.ManagedFields = nil
			parent := child.Labels[marks.Parent]
			byParent[parent] = append(byParent[parent], child)
		}
	}
	return byParent, nil
}
