package backend

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// remote is a cluster behind a connection.
type remote struct {
	viaClient
	conn *grpc.ClientConn
}

func (r remote) Grant(ctx context.Context, id int64, ttl time.Duration) (int64, error) {
	request := &etcdserverpb.LeaseGrantRequest{ID: id, TTL: int64(ttl / time.Second)}
	reply, err := clientv3.RetryLeaseClient(r.client).LeaseGrant(ctx, request, callOptions...)
	return reply.GetID(), err
}

// Renew does not use the client's own call. That opens a stream and logs in again for it, which costs etcd a
// password hash and a write. A stream of one request and one reply is the same on the wire as a unary call.
func (r remote) Renew(ctx context.Context, id int64) error {
	var reply etcdserverpb.LeaseKeepAliveResponse
	err := r.conn.Invoke(ctx, etcdserverpb.Lease_LeaseKeepAlive_FullMethodName, &etcdserverpb.LeaseKeepAliveRequest{ID: id}, &reply, callOptions...)
	if err == nil && reply.TTL <= 0 {
		return rpctypes.ErrLeaseNotFound
	}
	return err
}

// Status does not use the client's own call, which would dial each time.
func (r remote) Status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	return etcdserverpb.NewMaintenanceClient(r.conn).Status(ctx, &etcdserverpb.StatusRequest{})
}
