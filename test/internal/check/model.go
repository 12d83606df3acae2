package check

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// state is all that the model knows of an object.
type state struct {
	holder string
	token  int64 // of the latest grant, even if that has ended
	over   bool
}

var model = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(s, o, _ any) (bool, any) { return s.(state).step(o.(*operation)) },
}

// step says whether an operation can come next. One with no answer must either take effect or wait
// until the run is over. Letting it do nothing at any point would allow no more histories, and
// would make the search exponential.
func (s state) step(o *operation) (bool, state) {
	if s.over {
		return true, s
	}
	current := s.holder != "" && s.token == o.Token
	holds := current && s.holder == o.Member
	granted, ended := state{holder: o.Member, token: o.Token}, state{token: s.token}
	switch o.Verb {
	case verbAcquire:
		if !o.OK {
			return s.holder != "" && s.holder != o.Member, s
		}
		return holds || s.holder == "" && o.Token > s.token, granted
	case verbRelease:
		if o.OK || o.maybe() {
			return holds, ended
		}
		return !holds, s
	case verbUpdate, verbRead:
		return holds || o.Member == "" && s.holder == "", s
	case verbCheck:
		return o.OK == current, s
	case verbGrant:
		if !o.maybe() && s.token >= o.Token { // an acquire has told of it
			return true, s
		}
		return s.holder == "" && s.token == o.Previous, granted
	case verbLapse:
		if current {
			return true, ended
		}
		return s.token >= o.Token, s
	default:
		return o.Verb == verbEnd, state{over: true}
	}
}

// checkLinearizable checks each object's operations by themselves.
func (l *ledger) checkLinearizable(operations []operation, v Verdict) {
	partitions := map[string][]*operation{}
	for i, o := range operations {
		partitions[o.Object] = append(partitions[o.Object], &operations[i])
	}
	for object, calls := range partitions {
		if whole := wholeOf(object); whole != object { // Only its answer says which slot an acquire was for.
			unanswered := func(o *operation) bool { return o.Verb == verbAcquire && o.maybe() }
			calls = append(slices.DeleteFunc(slices.Clone(partitions[whole]), func(o *operation) bool { return !unanswered(o) }), calls...)
		}
		partition := l.complete(object, calls)
		history := make([]porcupine.Operation, len(partition))
		for i, o := range partition {
			history[i] = porcupine.Operation{Input: o, Call: int64(o.Call), Return: cmp.Or(int64(o.Return), math.MaxInt64)}
		}
		if result := porcupine.CheckOperationsTimeout(model, history, 20*time.Second); result != porcupine.Ok {
			v.add(linearizable, object, "the model finds the calls on %s %s", object, result)
		}
		if len(v[linearizable]) >= 3 { // to refute takes far longer than to confirm
			return
		}
	}
}

// complete returns the calls that bear on an object's holder, and what servers did to it unasked.
// An unanswered acquire becomes a "maybe" of each grant that etcd made to its member, which supplies the token.
func (l *ledger) complete(object string, calls []*operation) (partition []*operation) {
	unanswered := map[string]Instant{} // each member's first such acquire
	for _, o := range calls {
		switch {
		case o.Verb == verbOther, o.Verb == verbTransfer: // a transfer shows as a lapse and a grant
		case !o.maybe(), o.Verb == verbRelease:
			partition = append(partition, o)
		case o.Verb == verbAcquire:
			unanswered[o.Member] = min(o.Call, cmp.Or(unanswered[o.Member], o.Call))
		}
	}
	var previous int64
	for _, h := range cmp.Or(l.objects[object], &account{}).holds {
		grant := &operation{Verb: verbGrant, Member: h.member, Token: h.token, Previous: previous}
		before, after := l.window(h.began)
		if h.beganBy != tenurev1.Claim_ACQUIRED {
			grant.Call, grant.Return = before, after
			partition = append(partition, grant)
		} else if call, ok := unanswered[h.member]; ok && call < after {
			grant.Call = max(call, before)
			partition = append(partition, grant)
		}
		if ended := l.ended(h); ended != never && h.endedBy != tenurev1.Claim_RELEASED {
			lapse := &operation{Verb: verbLapse, Token: h.token}
			lapse.Call, lapse.Return = l.window(max(ended, h.began))
			partition = append(partition, lapse)
		}
		previous = h.token
	}
	end := Instant(math.MaxInt64 - 1) // after every answer, and before the calls that have none
	return append(partition, &operation{Verb: verbEnd, Call: end, Return: end})
}
