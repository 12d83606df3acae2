package backend

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// inProcess is an etcd of one member that runs in this process.
type inProcess struct{ viaClient }

// Range gives no term, since this etcd never has another leader.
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
