package limit

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// roomBytes is the memory that large replies may reserve. Pages and batches each have this much,
	// so that a page never queues behind a batch.
	roomBytes = 128 << 20
	pageBytes = 4 << 20
	// A listed item has a config, or a member's attributes, and little else.
	listedBytes = 2 * api.MaxConfigBytes
	// A record that is changed is in memory as it was read, as it is written, and in the reply.
	recordCopies = 3
	// The gateway has a copy of a reply on its way through, and then makes JSON of it.
	gatewayCopies = 3
)

var errNoRoom = &api.Error{
	Reason: api.ReasonRateLimited, RetryAfter: time.Second,
	Message: "the server is busy with other calls that have large replies or configs, and did not run this one; try again shortly, or use smaller batches and pages",
}

// SmallRecordBytes is the size up to which a record, with its config, is covered by its item's weight and needs no room.
const SmallRecordBytes = bytesPerWeight

// Stored is what a store holds for some objects, in bytes.
type Stored struct {
	Records         int64 // with the configs of direct claims
	PolicyConfigs   int64 // once for each object that has one
	DistinctConfigs int64 // the same configs, each once
}

// need is the memory that a call takes beyond what its weight stands for. Most calls have none.
type need struct {
	room  *semaphore.Weighted
	bytes int64
}

func (l *Limiter) needOf(request any) (need, error) {
	if list, ok := request.(interface{ GetPageSize() int32 }); ok {
		items := int64(list.GetPageSize())
		if items <= 0 {
			items = api.DefaultPageSize
		}
		return need{l.pages, min(items*listedBytes, pageBytes)}, nil
	}
	switch r := request.(type) {
	case *tenurev1.ApplyPoliciesRequest:
		return l.previewNeed(r.GetValidateOnly()), nil
	case *tenurev1.DeletePolicyRequest:
		return l.previewNeed(r.GetValidateOnly()), nil
	case *tenurev1.BatchAcquireRequest:
		stored := storedFor(l, r.GetItems())
		if r.GetNumberConfigs() {
			stored.PolicyConfigs = stored.DistinctConfigs
		}
		if reply := stored.Records + stored.PolicyConfigs; reply > api.MaxResponseBytes {
			return need{}, api.OverLimit("items", "have configs that would make a reply of %d MiB, and the limit is %d; send fewer at a time",
				reply>>20, api.MaxResponseBytes>>20)
		}
		return l.batchNeed(stored, len(r.GetItems())), nil
	case *tenurev1.BatchReleaseRequest:
		return recordsNeed(l, r.GetItems()), nil
	case *tenurev1.ReportObjectsRequest:
		return recordsNeed(l, r.GetObjects()), nil
	case *tenurev1.ForgetObjectsRequest:
		return recordsNeed(l, r.GetObjects()), nil
	default:
		return need{}, nil
	}
}

// previewNeed is the need of a policy change. Only a preview reserves room. A real change
// waits until every object has been matched again, and would keep its room for all that time.
func (l *Limiter) previewNeed(validateOnly bool) need {
	if !validateOnly {
		return need{}
	}
	return need{l.pages, pageBytes}
}

func (l *Limiter) batchNeed(stored Stored, items int) need {
	if stored.Records+stored.PolicyConfigs <= int64(items)*bytesPerWeight+api.MaxConfigBytes {
		return need{}
	}
	return need{l.batches, recordCopies*stored.Records + stored.PolicyConfigs}
}

type batchItem interface{ GetObject() *tenurev1.Object }

// recordsNeed is the need of a batch whose reply has no configs.
func recordsNeed[I batchItem](l *Limiter, items []I) need {
	return l.batchNeed(Stored{Records: storedFor(l, items).Records}, len(items))
}

func storedFor[I batchItem](l *Limiter, items []I) Stored {
	if l.stored == nil || len(items) > api.MaxBatchItems {
		return Stored{}
	}
	return l.stored(func(yield func(api.Object) bool) {
		for _, item := range items {
			if !yield(api.ObjectFromProto(item.GetObject())) {
				return
			}
		}
	})
}

// reserve takes the room that a call needs, before the call has changed anything. Until then it counts as queued at the gate.
func (l *Limiter) reserve(ctx context.Context, request any, weight int64) error {
	reply, tracked := ctx.Value(replyKey{}).(*reply)
	if !tracked {
		return nil
	}
	need, err := l.needOf(request)
	if err != nil || need.bytes == 0 {
		return err
	}
	bytes := min(need.bytes*reply.copies, roomBytes)
	if !need.room.TryAcquire(bytes) {
		if l.gate.full() {
			return errBusy
		}
		l.gate.queued.Add(weight)
		defer l.gate.queued.Add(-weight)
		if err := queueFor(ctx, need.room, bytes, errNoRoom); err != nil {
			return err
		}
	}
	reply.delivery.setRoom(need.room, bytes)
	return nil
}
