package check

import (
	"slices"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// checkHolds finds a cause for the end of every hold, so that none was simply overwritten.
func (l *ledger) checkHolds(operations []operation, v Verdict) {
	givenUp := map[holdID]bool{}
	for _, o := range operations {
		if o.Verb == verbRelease || o.Verb == verbTransfer {
			givenUp[holdID{o.Object, o.Token}] = true
		}
	}
	for _, a := range l.objects {
		for i, h := range a.holds {
			if died := l.died[h.member]; died != 0 && died < h.began {
				v.add(LiveHolder, h.object, "the lease ended at revision %d, before %s", died, h)
			}
			if i > 0 && h.token <= a.holds[i-1].token {
				v.add(tokensRise, h.object, "%s follows %s", h, a.holds[i-1])
			}
			switch {
			case h.rewritten == never, givenUp[h.holdID], l.stopped(h.member, h.began) <= h.rewritten:
			case h.endedBy == tenurev1.Claim_RELEASED:
				v.add(retriesAreSafe, h.object, "no release named the token of %s", h)
			case !h.drained:
				v.add(OneHolder, h.object, "a live holder lost %s, with no drain", h)
			}
		}
	}
}

// checkShardKeys finds a grant that was made while another member still held a claim with the same key.
func (l *ledger) checkShardKeys(v Verdict) {
	for key, holds := range l.keyed {
		for i, h := range holds {
			for _, earlier := range holds[:i] {
				if earlier.member != h.member && l.ended(earlier) > h.began {
					v.add(keysStayTogether, h.object, "%s has the key %q, which another member still had by %s", h, key.key, earlier)
				}
			}
		}
	}
}

// checkAcknowledged looks in etcd for each write that a member was told had succeeded.
func (l *ledger) checkAcknowledged(operations []operation, v Verdict) {
	for _, o := range operations {
		if !o.OK || o.Member == "" {
			continue
		}
		h := l.holds[holdID{o.Object, o.Token}]
		switch {
		case h == nil || h.member != o.Member,
			o.Verb == verbUpdate && !slices.Contains(h.priorities, o.Priority),
			(o.Verb == verbRelease || o.Verb == verbTransfer) && h.rewritten == never:
			v.add(nothingLost, o.Object, "etcd has %+v after %+v", h, o)
		}
	}
}

// checkSpans holds each context to the moment from which the server could have started
// another holder, whether or not one was waiting.
func (l *ledger) checkSpans(spans []Span, v Verdict) {
	for _, s := range spans {
		var ended int64
		if s.Object == "" {
			ended = l.stopped(s.Member, s.Token-l.tokenBase)
		} else if h := l.holds[holdID{s.Object, s.Token}]; h != nil {
			ended = l.ended(h)
		} else {
			v.add(nothingLost, s.Object, "etcd has no grant for the work %+v", s)
			continue
		}
		if ended == never {
			continue
		}
		if _, seen := l.window(ended); s.Live > seen {
			v.add(StopBeforeStart, s.Object, "the context of %+v was live %s after revision %d had ended its grant", s, time.Duration(s.Live-seen), ended)
		}
	}
}

// checkReleasedSpans finds work under a token whose release had been sent. That call can commit at any later time.
func checkReleasedSpans(operations []operation, spans []Span, v Verdict) {
	released := map[holdID]Instant{}
	for _, o := range operations {
		id := holdID{o.Object, o.Token}
		if first, known := released[id]; o.Verb == verbRelease && (!known || o.Call < first) {
			released[id] = o.Call
		}
	}
	for _, s := range spans {
		if sent, known := released[holdID{s.Object, s.Token}]; known && s.Live > sent {
			v.add(StopBeforeStart, s.Object, "the context of %+v was live %s after its release was sent", s, time.Duration(s.Live-sent))
		}
	}
}

// checkListing compares a list of all claims with etcd, at a time when every lease has ended.
func (l *ledger) checkListing(listed map[string]*tenurev1.Claim, v Verdict) {
	for object, a := range l.objects {
		reported := a.last.GetFacts() != nil && a.last.GetFacts().GetForgetTime() == 0
		switch claim := listed[object]; {
		case claim == nil:
			if reported || a.last.GetAgent() != "" {
				v.add(noOrphans, object, "%s is not listed, though etcd has %v", object, a.last)
			}
		case claim.GetMemberUid() != "":
			v.add(noOrphans, object, "%s is listed as held by a dead member: %v", object, claim)
		case claim.GetReason() == tenurev1.Claim_REASON_UNSPECIFIED && (reported || len(a.holds) > 0):
			v.add(noOrphans, object, "%s is listed with no holder and no reason: %v", object, claim)
		}
	}
}
