package memetcd

import (
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// maxRevisions is how many revisions etcd sends in one response.
const maxRevisions = 1000

// Watch sends the changes to a range, from a revision on, until ctx ends or that revision has
// been compacted. Each signal on progress is answered with the revision that it has reached.
func (e *Etcd) Watch(ctx context.Context, request *etcdserverpb.WatchCreateRequest, progress <-chan struct{}) <-chan clientv3.WatchResponse {
	responses := make(chan clientv3.WatchResponse)
	go func() {
		defer close(responses)
		w := watch{etcd: e, request: request, next: request.StartRevision}
		for response := (clientv3.WatchResponse{Created: true}); ; {
			select {
			case responses <- response:
			case <-ctx.Done():
				return
			}
			if response.Canceled {
				return
			}
			var ok bool
			if response, ok = w.await(ctx, progress); !ok {
				return
			}
		}
	}()
	return responses
}

type watch struct {
	etcd    *Etcd
	request *etcdserverpb.WatchCreateRequest
	next    int64 // the first revision that it has yet to look at
}

// await returns the next response, or false if ctx ends first.
func (w *watch) await(ctx context.Context, progress <-chan struct{}) (clientv3.WatchResponse, bool) {
	for asked := false; ; {
		response, changed := w.collect()
		if asked || response.Canceled || len(response.Events) > 0 {
			return response, true
		}
		select {
		case <-changed:
		case <-progress:
			asked = true
		case <-ctx.Done():
			return response, false
		}
	}
}

// collect returns what is new. If that is nothing, the watch has reached the revision in the header.
func (w *watch) collect() (response clientv3.WatchResponse, changed <-chan struct{}) {
	e := w.etcd
	e.mu.Lock()
	defer e.mu.Unlock()
	response.Header = e.header()
	if w.next < e.compacted {
		response.CompactRevision, response.Canceled = e.compacted, true
		return response, nil
	}
	firstLogged := e.revision - int64(len(e.log)) + 1
	w.next = max(w.next, firstLogged)
	for sent := 0; w.next <= e.revision && sent < maxRevisions; w.next++ {
		before := len(response.Events)
		for _, event := range e.log[w.next-firstLogged] {
			if inRange(event.Kv.Key, w.request.Key, w.request.RangeEnd) {
				response.Events = append(response.Events, w.present(event))
			}
		}
		if len(response.Events) > before {
			sent++
		}
	}
	return response, e.changed
}

// present leaves out the previous value unless it was asked for and has not been compacted.
func (w *watch) present(event *mvccpb.Event) *mvccpb.Event {
	if w.request.PrevKv && event.Kv.ModRevision > w.etcd.compacted {
		return event
	}
	return &mvccpb.Event{Type: event.Type, Kv: event.Kv}
}
