package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/store/storeinfo"
)

// followRoster notes who has left, returned or joined, and starts and ends their waits. It moves no bucket.
func (t *table) followRoster(in Input) {
	now, delayEnd, graceEnd := in.Now.UnixMilli(), endOf(in.Delay, in.Now), endOf(in.Grace, in.Now)
	if !slices.ContainsFunc(t.shares, func(s *share) bool { return s.weight > 0 }) {
		delayEnd = 0 // There is nothing that a newcomer could take.
	}
	unlisted := make(map[string]bool, len(in.Ready))
	for _, name := range in.Ready {
		unlisted[name] = true
	}
	// Taking the earlier of two ends makes a shorter setting apply to the waits that are running.
	for _, s := range t.shares {
		switch {
		case unlisted[s.name]:
			s.left, s.graceEnd = false, 0
			s.delayEnd = min(s.delayEnd, delayEnd)
			if s.delayEnd <= now {
				s.delayEnd = 0
			}
		case s.left:
			s.graceEnd = min(s.graceEnd, graceEnd)
		default:
			s.left, s.graceEnd, s.delayEnd = true, graceEnd, 0
		}
		delete(unlisted, s.name)
	}
	for _, name := range in.Ready {
		if unlisted[name] {
			t.shares = append(t.shares, &share{name: name, delayEnd: delayEnd})
		}
	}
}

func endOf(wait time.Duration, now time.Time) int64 {
	if wait == 0 {
		return 0
	}
	return now.Add(wait).UnixMilli()
}

// handOnLeaversShares gives each leaver's share whole to a member that has none, so that its objects
// move only once. If there is no such member and its grace is over, the share is spread over the rest.
func (t *table) handOnLeaversShares(now time.Time) {
	present := t.sharesWhere(func(s *share) bool { return !s.left })
	heirs := t.sharesWhere(func(s *share) bool { return !s.left && s.buckets() == 0 })
	leavers := t.sharesWhere(func(s *share) bool { return s.left && s.buckets() > 0 })
	slices.SortStableFunc(leavers, func(a, b *share) int { return cmp.Compare(a.graceEnd, b.graceEnd) })
	var orphans []storeinfo.Bucket
	for _, leaver := range leavers {
		buckets := slices.Concat(leaver.used, leaver.empty)
		switch {
		case len(heirs) > 0:
			for _, bucket := range buckets {
				t.add(heirs[0], bucket)
			}
			heirs = heirs[1:]
		case len(present) > 0 && leaver.graceEnd <= now.UnixMilli():
			for _, bucket := range buckets {
				t.leavers[bucket] = leaverHash(leaver.name)
			}
			orphans = append(orphans, buckets...)
		default:
			continue
		}
		leaver.used, leaver.empty, leaver.weight = nil, nil, 0
	}
	t.spread(orphans, present)
}

// spread gives each bucket to the lightest member, the heaviest bucket first. An empty one goes to the member that has the fewest.
func (t *table) spread(buckets []storeinfo.Bucket, over []*share) {
	slices.SortStableFunc(buckets, func(a, b storeinfo.Bucket) int { return cmp.Compare(t.weights[b], t.weights[a]) })
	for _, bucket := range buckets {
		order := byWeight
		if t.weights[bucket] == 0 {
			order = func(a, b *share) int { return cmp.Compare(a.buckets(), b.buckets()) }
		}
		t.add(slices.MinFunc(over, order), bucket)
	}
}
