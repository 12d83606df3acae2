package check

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Recorder tells the harness of every call about a claim, the library's own retries included.
type Recorder struct {
	Now  func() Instant
	Tell func(Entry) // must be safe for concurrent use

	lastID atomic.Int64
}

// Intercept is a [grpc.UnaryClientInterceptor].
func (r *Recorder) Intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	e := Entry{Operations: asked(request)}
	if len(e.Operations) == 0 {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	called := r.Now()
	for i := range e.Operations {
		e.Operations[i].Call = called
	}
	if v := e.Operations[0].Verb; v != verbRead && v != verbCheck {
		e.ID = r.lastID.Add(1)
		r.Tell(e)
	}
	err := invoke(ctx, method, request, reply, conn, options...)
	returned := r.Now()
	for i := range e.Operations {
		e.Operations[i].setAnswer(answerOf(reply, i, err), returned)
	}
	r.Tell(e)
	return err
}

// NameOf names an object in a history. The workload's objects differ only in kind, name and slot.
func NameOf(o *tenurev1.Object) string {
	name := strings.ToLower(o.GetKind()) + "/" + o.GetName()
	if o.GetSlot() != 0 {
		name += fmt.Sprint(slotMark, o.GetSlot())
	}
	return name
}

const slotMark = "#"

// wholeOf returns the name of the object that a slot belongs to, or else the name itself.
func wholeOf(object string) string {
	whole, _, _ := strings.Cut(object, slotMark)
	return whole
}

func asked(request any) (operations []operation) {
	add := func(v verb, object *tenurev1.Object, member string, token int64) {
		operations = append(operations, operation{Verb: v, Object: NameOf(object), Member: member, Token: token})
	}
	switch r := request.(type) {
	case *tenurev1.AcquireRequest:
		add(verbAcquire, r.GetObject(), r.GetMemberUid(), 0)
	case *tenurev1.BatchAcquireRequest:
		for _, item := range r.GetItems() {
			add(verbAcquire, item.GetObject(), r.GetMemberUid(), 0)
		}
	case *tenurev1.ReleaseRequest:
		add(verbRelease, r.GetObject(), r.GetMemberUid(), r.GetToken())
	case *tenurev1.BatchReleaseRequest:
		for _, item := range r.GetItems() {
			add(verbRelease, item.GetObject(), r.GetMemberUid(), item.GetToken())
		}
	case *tenurev1.UpdateClaimRequest:
		add(verbUpdate, r.GetObject(), r.GetMemberUid(), r.GetToken())
		operations[0].Priority = r.GetPriority()
	case *tenurev1.TransferRequest:
		add(verbTransfer, r.GetObject(), r.GetMemberUid(), r.GetToken())
	case *tenurev1.CheckTokenRequest:
		add(verbCheck, r.GetObject(), "", r.GetToken())
	case *tenurev1.GetClaimRequest, *tenurev1.RevokeRequest, *tenurev1.CancelPreemptionRequest:
		add(verbRead, r.(interface{ GetObject() *tenurev1.Object }).GetObject(), "", 0)
	}
	return operations
}

// answer is a reply's part for one item.
type answer struct {
	claim *tenurev1.Claim
	ok    bool
	err   error
}

func answerOf(reply any, item int, err error) answer {
	if err != nil {
		return answer{err: err}
	}
	var a answer
	var refusal *tenurev1.Error
	switch r := reply.(type) {
	case *tenurev1.BatchAcquireResponse:
		a.claim, a.ok, refusal = r.GetResults()[item].GetClaim(), true, r.GetResults()[item].GetError()
	case *tenurev1.BatchReleaseResponse:
		a.ok, refusal = r.GetResults()[item].GetReleased(), r.GetResults()[item].GetError()
	case *tenurev1.ReleaseResponse:
		a.ok = r.GetReleased()
	case *tenurev1.CheckTokenResponse:
		a.ok = r.GetValid()
	case interface{ GetClaim() *tenurev1.Claim }:
		a.claim, a.ok = r.GetClaim(), true
	}
	if refusal != nil {
		return answer{err: api.ErrorFromProto(refusal)}
	}
	return a
}

func (o *operation) setAnswer(a answer, returned Instant) {
	refusal, refused := api.AsError(a.err)
	switch {
	case a.err == nil:
		if o.OK = a.ok; o.Verb == verbAcquire || o.Verb == verbRead {
			// A brief grant does not repeat who asked. A read names nobody.
			o.Member, o.Token = cmp.Or(a.claim.GetMemberUid(), o.Member), a.claim.GetToken()
		}
		if a.claim.GetObject().GetSlot() != 0 {
			o.Object = NameOf(a.claim.GetObject())
		}
	case !refused, refusal.Reason == api.ReasonStoreUnavailable, refusal.Reason == api.ReasonStoreFull:
		return // etcd may commit even the write for which it reports that it is full
	case o.Verb == verbAcquire && refusal.Reason == api.ReasonClaimHeld && strings.HasPrefix(o.Object, PlainKind):
		// Any other object may be refused with no holder, for being reserved.
	default:
		o.Verb = verbOther
	}
	o.Return = returned
}
