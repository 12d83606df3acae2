package agentclient

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Facts are what a reporter knows of an object. Only Object is required.
type Facts struct {
	Object      Object
	UID         string // a new one is a new object, with no applied config
	Version     int64  // facts with a lower one than the stored one are ignored; 0 always counts
	Labels      map[string]string
	Fingerprint string    // changes when a user changes the object
	CreateTime  time.Time // keeps the first report of an old object from activating a lazy policy
}

// ReportObjects says that any number of objects exist, and returns with their owners decided.
// They leave in order, in as many requests as they need. After an error, some may have been
// stored; facts that are not new change nothing, so report them all again.
func (c *Client) ReportObjects(ctx context.Context, objects []Facts) error {
	items := make([]*tenurev1.ReportObjectsRequest_Item, len(objects))
	for i, f := range objects {
		if err := f.Object.ValidatePlain(); err != nil {
			return fmt.Errorf("objects[%d]: %w", i, err)
		}
		items[i] = &tenurev1.ReportObjectsRequest_Item{
			Object: f.Object.Proto(), Uid: f.UID, Version: f.Version, Labels: f.Labels, Fingerprint: f.Fingerprint,
		}
		if !f.CreateTime.IsZero() {
			items[i].CreateTime = timestamppb.New(f.CreateTime)
		}
	}
	return inRequests(items, func(part []*tenurev1.ReportObjectsRequest_Item) error {
		_, err := c.objects.ReportObjects(ctx, &tenurev1.ReportObjectsRequest{Objects: part})
		return translate(ctx, err)
	})
}

// Gone names an object that no longer exists. Only Object is required.
type Gone struct {
	Object  Object
	UID     string // if set, an object with another one is left alone
	Version int64  // as in [Facts]; it keeps a late report from bringing the object back
}

// ForgetObjects says that any number of objects are gone, which ends policies' claims on them.
// It sends them as [Client.ReportObjects] does.
func (c *Client) ForgetObjects(ctx context.Context, objects []Gone) error {
	items := make([]*tenurev1.ForgetObjectsRequest_Item, len(objects))
	for i, g := range objects {
		if err := g.Object.ValidatePlain(); err != nil {
			return fmt.Errorf("objects[%d]: %w", i, err)
		}
		items[i] = &tenurev1.ForgetObjectsRequest_Item{Object: g.Object.Proto(), Uid: g.UID, Version: g.Version}
	}
	return inRequests(items, func(part []*tenurev1.ForgetObjectsRequest_Item) error {
		_, err := c.objects.ForgetObjects(ctx, &tenurev1.ForgetObjectsRequest{Objects: part})
		return translate(ctx, err)
	})
}

// inRequests sends items in parts that each fit a request, and stops at the first error.
func inRequests[Item proto.Message](items []Item, send func([]Item) error) error {
	for from := 0; from < len(items); {
		to := from + 1
		size := proto.Size(items[from])
		for ; to < len(items) && to-from < batchLimits.Items; to++ {
			size += proto.Size(items[to])
			if size > batchLimits.Bytes {
				break
			}
		}
		if err := send(items[from:to]); err != nil {
			if from > 0 { // the server counts from the start of its request
				return fmt.Errorf("in the request that starts at object %d: %w", from, err)
			}
			return err
		}
		from = to
	}
	return nil
}
