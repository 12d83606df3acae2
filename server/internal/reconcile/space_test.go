package reconcile

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

func TestCompactingASharedEtcdBringsAWarning(t *testing.T) {
	for name, c := range map[string]struct {
		key        string
		compaction time.Duration
		warnings   int
	}{
		"shared":        {"/registry/pods/web", time.Second, 1},
		"alone":         {store.DefaultPrefix + "/z", time.Second, 0},
		"no compaction": {"/registry/pods/web", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				etcd := memetcd.New(memetcd.Config{})
				r := startReplica(t, store.Config{Backend: etcd})
				r.Sole, r.Compaction = false, c.compaction
				put := &etcdserverpb.RequestOp_RequestPut{RequestPut: &etcdserverpb.PutRequest{Key: []byte(c.key)}}
				must(etcd.Txn(r.ctx, &etcdserverpb.TxnRequest{Success: []*etcdserverpb.RequestOp{{Request: put}}}))
				uid := r.register("a", allActive)
				must(r.acquire(uid, 0, rules.Terms{}))
				r.endLease(uid)
				r.startLoops()
				r.await("the loops have done their work", func() bool {
					_, err := etcd.Range(r.ctx, &etcdserverpb.RangeRequest{Key: []byte(c.key), Revision: 1})
					return r.stored(0).GetAgent() == "" && errors.Is(err, rpctypes.ErrCompacted) == (c.compaction > 0)
				})
				if log := r.log.String(); strings.Count(log, "use --no-compaction\" key="+c.key) != c.warnings {
					t.Errorf("want %d warnings, got:\n%s", c.warnings, log)
				}
			})
		})
	}
}
