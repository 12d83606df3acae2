package backend

import (
	"context"
	"crypto/rand"
	"math"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// callOptions are those that etcd's client adds to its own calls. One page of keys can be very large.
var callOptions = []grpc.CallOption{grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32)}

// viaClient has the calls that are the same for a cluster and for an etcd in this process.
type viaClient struct {
	client *clientv3.Client
	kv     etcdserverpb.KVClient // without the client's builders, which copy every compare several times
}

func (c viaClient) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	return c.kv.Range(ctx, request, callOptions...)
}

func (c viaClient) Txn(ctx context.Context, request *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error) {
	return c.kv.Txn(ctx, request, callOptions...)
}

func (c viaClient) Watch(ctx context.Context, request *etcdserverpb.WatchCreateRequest, progress <-chan struct{}) <-chan clientv3.WatchResponse {
	options := []clientv3.OpOption{clientv3.WithRange(string(request.RangeEnd)), clientv3.WithRev(request.StartRevision), clientv3.WithCreatedNotify()}
	if request.PrevKv {
		options = append(options, clientv3.WithPrevKV())
	}
	// Without RequireLeader a watch hangs silently on a partitioned member. Distinct
	// metadata gives it a stream of its own, so that no other can delay its progress.
	ctx = clientv3.WithRequireLeader(metadata.NewOutgoingContext(ctx, metadata.Pairs("tenure-watch", rand.Text())))
	responses := make(chan clientv3.WatchResponse)
	go func() {
		defer close(responses)
		var asking sync.WaitGroup
		defer asking.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		// This blocks until etcd answers, which the reader must be free to give up on.
		from := c.client.Watch(ctx, string(request.Key), options...)
		asking.Go(func() { c.askForProgress(ctx, progress) })
		for response := range from {
			select {
			case responses <- response:
			case <-ctx.Done():
			}
		}
	}()
	return responses
}

func (c viaClient) askForProgress(ctx context.Context, progress <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-progress:
			_ = c.client.RequestProgress(ctx) // Whoever waits asks again.
		}
	}
}

func (c viaClient) TimeToLive(ctx context.Context, id int64) (time.Duration, error) {
	reply, err := c.client.TimeToLive(ctx, clientv3.LeaseID(id))
	if err != nil {
		return 0, err
	}
	return time.Duration(max(reply.TTL, 0)) * time.Second, nil
}

func (c viaClient) Revoke(ctx context.Context, id int64) error {
	_, err := c.client.Revoke(ctx, clientv3.LeaseID(id))
	return err
}

func (c viaClient) Compact(ctx context.Context, revision int64) error {
	_, err := c.client.Compact(ctx, revision, clientv3.WithCompactPhysical())
	return err
}

func (c viaClient) Defragment(ctx context.Context) error {
	if _, err := c.client.Defragment(ctx, ""); err != nil {
		return err
	}
	alarms, err := c.client.AlarmList(ctx)
	if err != nil {
		return err
	}
	for _, alarm := range alarms.Alarms {
		if alarm.GetAlarm() != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := c.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
			return err
		}
	}
	return nil
}
