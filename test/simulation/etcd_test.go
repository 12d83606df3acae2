//go:build simulation

package simulation

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/test/memetcd"
)

var errKilled = errors.New("the server has been killed")

// etcdClient is how one run of a server reaches etcd. Each call travels by itself, and
// takes effect when it arrives, even if its caller has given up or died by then.
type etcdClient struct {
	etcd    *memetcd.Etcd
	route   *route
	process context.Context
}

// call carries a request to etcd, and the reply back.
func call[Reply any](ctx context.Context, c etcdClient, request func(context.Context) (Reply, error)) (reply Reply, err error) {
	if c.process.Err() != nil {
		return reply, errKilled
	}
	if ctx.Err() != nil {
		return reply, ctx.Err()
	}
	type result struct {
		reply Reply
		err   error
	}
	answered := make(chan result, 1)
	if due, sent := c.route.out.send(); sent {
		go func() {
			arrival := context.WithoutCancel(ctx)
			c.route.out.await(arrival, due)
			reply, err := request(arrival)
			if due, sent := c.route.back.send(); sent && c.route.back.await(ctx, due) {
				answered <- result{reply, err}
			}
		}()
	}
	select {
	case r := <-answered:
		return r.reply, r.err
	case <-ctx.Done():
		return reply, ctx.Err()
	case <-c.process.Done():
		return reply, errKilled
	}
}

// do is [call] for a request whose reply is only an error.
func do(ctx context.Context, c etcdClient, request func(context.Context) error) error {
	_, err := call(ctx, c, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

func (c etcdClient) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	return call(ctx, c, func(ctx context.Context) (*etcdserverpb.RangeResponse, error) { return c.etcd.Range(ctx, request) })
}

func (c etcdClient) Txn(ctx context.Context, request *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error) {
	return call(ctx, c, func(ctx context.Context) (*etcdserverpb.TxnResponse, error) { return c.etcd.Txn(ctx, request) })
}

func (c etcdClient) Grant(ctx context.Context, id int64, ttl time.Duration) (int64, error) {
	return call(ctx, c, func(ctx context.Context) (int64, error) { return c.etcd.Grant(ctx, id, ttl) })
}

func (c etcdClient) Renew(ctx context.Context, id int64) error {
	return do(ctx, c, func(ctx context.Context) error { return c.etcd.Renew(ctx, id) })
}

func (c etcdClient) TimeToLive(ctx context.Context, id int64) (time.Duration, error) {
	return call(ctx, c, func(ctx context.Context) (time.Duration, error) { return c.etcd.TimeToLive(ctx, id) })
}

func (c etcdClient) Revoke(ctx context.Context, id int64) error {
	return do(ctx, c, func(ctx context.Context) error { return c.etcd.Revoke(ctx, id) })
}

func (c etcdClient) Status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	return call(ctx, c, c.etcd.Status)
}

func (c etcdClient) Compact(ctx context.Context, revision int64) error {
	return do(ctx, c, func(ctx context.Context) error { return c.etcd.Compact(ctx, revision) })
}

func (c etcdClient) Defragment(ctx context.Context) error { return do(ctx, c, c.etcd.Defragment) }

// Watch stays silent for good once it has lost a message, as one on a dead connection does.
func (c etcdClient) Watch(ctx context.Context, request *etcdserverpb.WatchCreateRequest, progress <-chan struct{}) <-chan clientv3.WatchResponse {
	responses := make(chan clientv3.WatchResponse)
	go func() {
		defer close(responses)
		if c.route.out.carry(ctx) {
			for response := range c.etcd.Watch(ctx, request, progress) {
				if !c.route.back.carry(ctx) {
					break
				}
				select {
				case responses <- response:
				case <-ctx.Done():
				}
			}
		}
		<-ctx.Done()
	}()
	return responses
}
