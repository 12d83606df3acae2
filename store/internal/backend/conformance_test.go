package backend_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure-cp/tenure/store/embedded"
	. "github.com/tenure-cp/tenure/store/internal/backend" //nolint:revive // The suite reads as a script.
	"github.com/tenure-cp/tenure/test/memetcd"
)

const quotaBytes = 8 << 20

func startReal(t *testing.T) *embedded.Etcd {
	t.Helper()
	etcd := must(embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", QuotaBytes: quotaBytes, UnsafeNoSync: true}))
	t.Cleanup(etcd.Close)
	return etcd
}

// backends start an empty etcd of each kind.
var backends = map[string]func(*testing.T) Etcd{
	"memory":     func(*testing.T) Etcd { return memetcd.New(memetcd.Config{QuotaBytes: quotaBytes}) },
	"in process": func(t *testing.T) Etcd { return must(New(startReal(t).Client())) },
	"remote": func(t *testing.T) Etcd {
		client := must(clientv3.New(clientv3.Config{Endpoints: []string{startReal(t).Endpoint()}, Logger: zap.NewNop()}))
		t.Cleanup(func() { _ = client.Close() })
		return must(New(client))
	},
}

// conform runs a test against every backend.
func conform(t *testing.T, test func(subject)) {
	t.Parallel()
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			test(subject{start(t), t, ctx})
		})
	}
}

// subject is a backend under test.
type subject struct {
	Etcd
	t   *testing.T
	ctx context.Context
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func (s subject) equal(what string, got, want any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s subject) fails(what string, got, want error) {
	s.t.Helper()
	if !errors.Is(rpctypes.Error(got), want) {
		s.t.Errorf("%s: got the error %v, want %v", what, got, want)
	}
}

func (s subject) do(ops ...*etcdserverpb.RequestOp) (revision int64) {
	return must(s.Txn(s.ctx, Do(ops...))).Header.Revision
}

func put(key, value string) *etcdserverpb.RequestOp { return Put(key, []byte(value), 0) }

func describe(kvs ...*mvccpb.KeyValue) string {
	var parts []string
	for _, kv := range kvs {
		parts = append(parts, fmt.Sprintf("%s=%s@%d/%d/v%d", kv.Key, kv.Value, kv.CreateRevision, kv.ModRevision, kv.Version))
	}
	return strings.Join(parts, " ")
}

func (s subject) all() string { return describe(must(s.Range(s.ctx, Under("/").Read())).Kvs...) }

func TestRangeReadsPagesAndOldRevisions(t *testing.T) {
	conform(t, func(s subject) {
		s.do(put("/a", "1"), put("/b", "1"), put("/c", "1"), put("0", "outside"))
		s.do(put("/a", "2"), Span{Key: "/b"}.Delete())
		s.equal("now", s.all(), "/a=2@2/3/v2 /c=1@2/2/v1")

		request := Under("/").Read()
		request.Revision, request.Limit = 2, 2
		page := must(s.Range(s.ctx, request))
		s.equal("an old page", fmt.Sprint(describe(page.Kvs...), " ", page.More, page.Count, page.Header.Revision), "/a=1@2/2/v1 /b=1@2/2/v1 true 3 3")

		request.Revision = 4
		s.fails("a future revision", errOf(s.Range(s.ctx, request)), rpctypes.ErrFutureRev)
		s.fails("compact", s.Compact(s.ctx, 3), nil)
		s.fails("compact again", s.Compact(s.ctx, 3), rpctypes.ErrCompacted)
		request.Revision = 2
		s.fails("a compacted revision", errOf(s.Range(s.ctx, request)), rpctypes.ErrCompacted)
		s.fails("one in a transaction", errOf(s.Txn(s.ctx, Do(Get(request)))), rpctypes.ErrCompacted)
		s.equal("after the compaction", s.all(), "/a=2@2/3/v2 /c=1@2/2/v1")
	})
}

func TestTxnRefusesWhatIsPastEtcdsLimits(t *testing.T) {
	puts := func(dir string, n int) (ops []*etcdserverpb.RequestOp) {
		for i := range n {
			ops = append(ops, put(fmt.Sprint(dir, i), ""))
		}
		return ops
	}
	conform(t, func(s subject) {
		for what, c := range map[string]struct {
			txn  *etcdserverpb.TxnRequest
			want error
		}{
			"128 operations":        {Do(puts("/a", 128)...), nil},
			"129 operations":        {Do(puts("/b", 129)...), rpctypes.ErrTooManyOps},
			"2 nested of 126":       {Do(Nest(Do(puts("/c", 126)...)), Nest(Do(puts("/d", 126)...))), nil},
			"2 nested of 127":       {Do(Nest(Do(puts("/e", 127)...)), Nest(Do())), rpctypes.ErrTooManyOps},
			"two puts of a key":     {Do(put("/f", ""), Nest(Do(put("/f", "")))), rpctypes.ErrDuplicateKey},
			"a put in a deletion":   {Do(Under("/g").Delete(), put("/g1", "")), rpctypes.ErrDuplicateKey},
			"a lease that is ended": {Do(put("/h", ""), Put("/i", nil, 99)), rpctypes.ErrLeaseNotFound},
			"1.5 MiB":               {Do(put("/j", strings.Repeat("x", 1536<<10))), rpctypes.ErrRequestTooLarge},
		} {
			s.fails(what, errOf(s.Txn(s.ctx, c.txn)), c.want)
		}
		s.equal("keys", must(s.Range(s.ctx, Under("/").Read())).Count, int64(128+2*126))
	})
}

func (s subject) watch(from int64, progress <-chan struct{}) <-chan clientv3.WatchResponse {
	all := Under("/")
	responses := s.Watch(s.ctx, &etcdserverpb.WatchCreateRequest{Key: []byte(all.Key), RangeEnd: []byte(all.End), StartRevision: from, PrevKv: true}, progress)
	s.equal("created", (<-responses).Created, true)
	return responses
}

// events reads a watch until it has reached a revision.
func (s subject) events(responses <-chan clientv3.WatchResponse, through int64) (lines []string) {
	for response := range responses {
		for _, event := range response.Events {
			line := describe(event.Kv)
			if event.PrevKv != nil {
				line += " was " + describe(event.PrevKv)
			}
			lines = append(lines, line)
		}
		if n := len(response.Events); n > 0 && response.Events[n-1].Kv.ModRevision >= through {
			return lines
		}
	}
	s.t.Fatalf("the watch ended before revision %d", through)
	return nil
}

func TestWatchReportsChangesProgressAndCompaction(t *testing.T) {
	conform(t, func(s subject) {
		s.do(put("/a", "1"))
		progress := make(chan struct{}, 1)
		responses := s.watch(2, progress)
		last := s.do(put("/b", "1"), Span{Key: "/a"}.Delete())
		s.equal("events", s.events(responses, last), []string{"/a=1@2/2/v1", "/b=1@3/3/v1", "/a=@0/3/v0 was /a=1@2/2/v1"})

		outside := s.do(put("outside", ""))
		for reached := int64(0); reached < outside; {
			select {
			case progress <- struct{}{}:
			case response := <-responses:
				s.equal("a progress notice", response.IsProgressNotify(), true)
				reached = response.Header.Revision
			}
		}

		last = s.do(put("/b", "2"))
		s.fails("compact", s.Compact(s.ctx, last), nil)
		s.equal("from the compacted revision", s.events(s.watch(last, nil), last), []string{"/b=2@3/5/v2"})
		late := s.watch(last-1, nil)
		response := <-late
		s.fails("from before it", response.Err(), rpctypes.ErrCompacted)
		_, open := <-late
		s.equal("open", open, false)
	})
}

func TestLeasesTakeTheirKeysWithThem(t *testing.T) {
	conform(t, func(s subject) {
		long, short := must(s.Grant(s.ctx, 0, time.Hour)), must(s.Grant(s.ctx, 0, 2*time.Second))
		s.do(Put("/a", nil, long), Put("/b", nil, long), Put("/c", nil, long))
		s.do(put("/c", "detached"))
		s.fails("renew", s.Renew(s.ctx, long), nil)
		left := must(s.TimeToLive(s.ctx, long))
		s.equal("the time left", left > 58*time.Minute && left <= time.Hour && left%time.Second == 0, true)

		s.fails("revoke", s.Revoke(s.ctx, long), nil)
		s.equal("after the revocation", s.all(), "/c=detached@2/3/v2")
		s.fails("revoke again", s.Revoke(s.ctx, long), rpctypes.ErrLeaseNotFound)
		s.fails("renew what has ended", s.Renew(s.ctx, long), rpctypes.ErrLeaseNotFound)
		s.equal("the time left of what has ended", must(s.TimeToLive(s.ctx, long)), time.Duration(0))

		attached := s.do(Put("/d", nil, short))
		s.equal("the expiry", s.events(s.watch(attached+1, nil), attached+1), []string{"/d=@0/6/v0 was /d=@5/5/v1"})

		if !InProcess(s.Etcd) {
			s.equal("a chosen ID", must(s.Grant(s.ctx, 42, time.Hour)), int64(42))
			s.fails("the same ID", errOf(s.Grant(s.ctx, 42, time.Hour)), rpctypes.ErrLeaseExist)
		}
		s.equal("has a term", must(s.Range(s.ctx, Under("/").Read())).Header.RaftTerm > 0, !InProcess(s.Etcd))
	})
}

func TestAFullEtcdTakesOnlyDeletesAndRenewals(t *testing.T) {
	conform(t, func(s subject) {
		lease := must(s.Grant(s.ctx, 0, time.Hour))
		var err error
		for i := 0; err == nil; i++ {
			_, err = s.Txn(s.ctx, Do(put(fmt.Sprint("/", i), strings.Repeat("x", 1<<20))))
		}
		s.fails("filling", err, rpctypes.ErrNoSpace)
		status := must(s.Status(s.ctx))
		s.equal("the alarm", strings.Contains(strings.Join(status.Errors, ""), "NOSPACE"), true)
		s.equal("the quota", status.DbSizeQuota, int64(quotaBytes))

		guarded := Do(Nest(Do(put("/small", ""))))
		guarded.Compare = append(guarded.Compare, Span{Key: "/small"}.WrittenAt(1))
		s.fails("a put that would not run", errOf(s.Txn(s.ctx, guarded)), rpctypes.ErrNoSpace)
		s.fails("a grant", errOf(s.Grant(s.ctx, 0, time.Hour)), rpctypes.ErrNoSpace)
		s.fails("a renewal", s.Renew(s.ctx, lease), nil)
		s.fails("compact", s.Compact(s.ctx, s.do(Under("/").Delete())), nil)
		s.fails("a put before the defragmentation", errOf(s.Txn(s.ctx, Do(put("/small", "")))), rpctypes.ErrNoSpace)

		if _, inMemory := s.Etcd.(*memetcd.Etcd); inMemory || InProcess(s.Etcd) {
			s.fails("defragment", s.Defragment(s.ctx), nil)
			s.fails("a put after it", errOf(s.Txn(s.ctx, Do(put("/small", "")))), nil)
		}
	})
}

// randomTxn has guards that mostly hold, and writes each key at most once.
func randomTxn(random *rand.Rand, keys []string, written map[string]int64, nested bool) *etcdserverpb.TxnRequest {
	txn := Do()
	for range random.IntN(3) {
		key := fmt.Sprint("/", random.IntN(8))
		span, revision := Span{Key: key}, written[key]
		switch random.IntN(8) {
		case 0:
			revision = max(revision-1, 0)
		case 1:
			span.End = fmt.Sprint("/", 1+random.IntN(8))
		}
		compare := span.WrittenAt(revision)
		if random.IntN(4) == 0 {
			compare = span.WrittenAt(0)
			compare.Result = etcdserverpb.Compare_GREATER // It exists.
		}
		txn.Compare = append(txn.Compare, compare)
	}
	for i, key := range keys {
		switch choice := random.IntN(6); {
		case choice == 0 && !nested:
			txn.Success = append(txn.Success, Nest(randomTxn(random, keys[i:], written, true)))
			return txn
		case choice == 1:
			txn.Success = append(txn.Success, Span{Key: key}.Delete())
		case choice <= 3:
			txn.Success = append(txn.Success, put(key, fmt.Sprint(random.IntN(100))))
		}
	}
	return txn
}

// transcript runs seeded transactions, and returns their results and all that a watch made of them.
func (s subject) transcript() (lines []string) {
	random := rand.New(rand.NewPCG(1, 2))
	keys := []string{"/0", "/1", "/2", "/3", "/4", "/5", "/6", "/7"}
	for range 300 {
		written := map[string]int64{}
		for _, kv := range must(s.Range(s.ctx, Under("/").Read())).Kvs {
			written[string(kv.Key)] = kv.ModRevision
		}
		random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		reply := must(s.Txn(s.ctx, randomTxn(random, keys[:4], written, false)))
		line := fmt.Sprint(reply.Header.Revision, " ", reply.Succeeded)
		for _, response := range reply.Responses {
			line += fmt.Sprint(" ", response.GetResponseTxn().GetSucceeded())
		}
		lines = append(lines, line+" "+s.all())
	}
	last := s.do(put("/last", ""))
	return append(lines, s.events(s.watch(2, nil), last)...)
}

func TestRandomTransactionsHaveTheSameResultsEverywhere(t *testing.T) {
	want := subject{backends["remote"](t), t, t.Context()}.transcript()
	conform(t, func(s subject) { s.equal("the transcript", s.transcript(), want) })
}
