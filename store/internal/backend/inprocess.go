package backend

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// inProcess is a member of etcd that runs in this process, alone or in a cluster.
//
// A follower has the leader confirm its reads, and forwards its writes and renewals. Without a quorum
// those wait until their context ends. But a watch only goes silent then, because the check for a
// leader is in etcd's gRPC server. The mirror learns of it from its reads.
type inProcess struct{ viaClient }

// Range gives no term. Only format 1 records one, and an embedded etcd stays in that format only if it is alone.
func (p inProcess) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	reply, err := p.viaClient.Range(ctx, request)
	if err == nil {
		reply.Header.RaftTerm = 0
	}
	return reply, err
}

func (p inProcess) Grant(ctx context.Context, id int64, ttl time.Duration) (int64, error) {
	if id != 0 {
		return 0, errors.New("an etcd in this process chooses the IDs of its leases")
	}
	reply, err := p.client.Grant(ctx, int64(ttl/time.Second))
	if err != nil {
		return 0, err
	}
	return int64(reply.ID), nil
}

func (p inProcess) Renew(ctx context.Context, id int64) error {
	_, err := p.client.KeepAliveOnce(ctx, clientv3.LeaseID(id))
	return err
}

func (p inProcess) Status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	reply, err := p.client.Status(ctx, "")
	return (*etcdserverpb.StatusResponse)(reply), err
}

// InProcess reports whether etcd runs in this process.
func InProcess(etcd Etcd) bool {
	_, is := etcd.(inProcess)
	return is
}
