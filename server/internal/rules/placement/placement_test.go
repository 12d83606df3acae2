package placement_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/rules/placement"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// TestMain seeds the property tests. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// agent is a placement and what it is made of.
type agent struct {
	placement.Input
	last   *storev1.Placement
	random *rand.Rand
	named  int
}

// newAgent has members and claims with weights up to a limit, and no placement yet.
func newAgent(seed uint64, members, claims int, maxWeight float64) *agent {
	a := &agent{Input: placement.Input{Weights: &storeinfo.Weights{}, Now: time.Unix(1e9, 0)}, random: rand.New(rand.NewPCG(seed, 0))}
	for range members {
		a.join()
	}
	a.addClaims(claims, maxWeight)
	return a
}

func drawAgent(t *rapid.T) *agent {
	a := newAgent(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(2, 100).Draw(t, "members"),
		rapid.SampledFrom([]int{1, 60, 3000, 30_000}).Draw(t, "claims"), rapid.SampledFrom([]float64{1, 1000, 1e6}).Draw(t, "the most weight"))
	a.next()
	return a
}

func (a *agent) addClaims(n int, maxWeight float64) {
	for range n {
		a.Weights[a.random.IntN(storeinfo.Buckets)] += int64(min(1/(1-a.random.Float64()), maxWeight))
	}
}

func (a *agent) join() (name string) {
	a.named++
	name = fmt.Sprint("pod-", a.named)
	a.Ready = append(a.Ready, name)
	return name
}

func (a *agent) leave(i int) (name string) {
	name = a.Ready[i]
	a.Ready = slices.Delete(a.Ready, i, i+1)
	return name
}

func (a *agent) owner(bucket int) string {
	return placement.ShareOf(a.last, storeinfo.Bucket(bucket)).GetName()
}

// next stores the next placement, and returns the weight that it moves.
func (a *agent) next() (moved int64) {
	before := *a
	a.last = placement.Next(a.last, a.Input)
	if before.last == nil {
		return 0
	}
	return a.differenceFrom(&before)
}

func (a *agent) differenceFrom(before *agent) (weight int64) {
	for bucket := range a.Weights {
		if before.owner(bucket) != a.owner(bucket) {
			weight += a.Weights[bucket]
		}
	}
	return weight
}

func (a *agent) shares() (byName map[string]int64, total int64) {
	byName = map[string]int64{}
	for bucket, weight := range a.Weights {
		byName[a.owner(bucket)] += weight
		total += weight
	}
	return byName, total
}

func (a *agent) shareOf(name string) int64 {
	shares, _ := a.shares()
	return shares[name]
}

// bound is worked out as the manual states it.
func (a *agent) bound() float64 {
	_, total := a.shares()
	mean := float64(total) / float64(len(a.Ready))
	return max(1.1*mean, mean+float64(slices.Max(a.Weights[:])))
}

// mustShed returns the most that it can take to bring these shares within the bound, in whole buckets.
func (a *agent) mustShed(shares map[string]int64) (needed float64) {
	bound := a.bound()
	for _, weight := range shares {
		if float64(weight) > bound {
			needed += float64(weight+slices.Max(a.Weights[:])) - bound
		}
	}
	return needed
}

func (a *agent) checkSettled(t rapid.TB) {
	t.Helper()
	shares, _ := a.shares()
	bound := a.bound()
	for name, weight := range shares {
		if float64(weight) > bound+1e-6 || !slices.Contains(a.Ready, name) {
			t.Fatalf("%s has %d, with a bound of %.1f and the members %v", name, weight, bound, a.Ready)
		}
	}
	if placement.Next(a.last, a.Input) != a.last || !placement.Covers(a.last, a.Ready) {
		t.Fatalf("the placement is not at rest")
	}
}

func TestEveryHistorySettlesWithinTheBound(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		a := drawAgent(t)
		waits := rapid.SampledFrom([]time.Duration{0, time.Minute})
		a.Delay, a.Grace = waits.Draw(t, "delay"), waits.Draw(t, "grace")
		var away []string
		for range 12 {
			switch event := rapid.IntRange(0, 4).Draw(t, "event"); {
			case event == 0:
				a.join()
			case event == 1 && len(a.Ready) > 0:
				away = append(away, a.leave(a.random.IntN(len(a.Ready))))
			case event == 2 && len(away) > 0:
				a.Ready, away = append(a.Ready, away[0]), away[1:]
			case event == 3:
				a.addClaims(500, 1000)
			default:
				a.Now = a.Now.Add(40 * time.Second)
			}
			if rapid.Bool().Draw(t, "is seen by itself") {
				a.next()
			}
		}
		a.join()
		a.next()
		a.Now = a.Now.Add(time.Minute)
		a.next()
		a.checkSettled(t)
	})
}

func TestAJoinOrALeaveMovesLittleMoreThanOneShare(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		a := drawAgent(t)
		before, _ := a.shares()
		joiner := a.join()
		if moved, share := a.next(), a.shareOf(joiner); float64(moved-share) > a.mustShed(before) {
			t.Fatalf("a join moved %d, and %d of it to the joiner, with a bound of %.1f", moved, share, a.bound())
		}
		a.checkSettled(t)
		share := a.shareOf(a.Ready[0])
		a.leave(0)
		if moved := a.next(); moved != share {
			t.Fatalf("a leave moved %d, and the leaver had %d", moved, share)
		}
		a.checkSettled(t)
	})
}

func TestANameThatReturnsGetsItsOldShare(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		a := drawAgent(t)
		before := *a
		name := a.leave(a.random.IntN(len(a.Ready)))
		a.next()
		a.Ready = append(a.Ready, name)
		a.next()
		for bucket, weight := range a.Weights {
			// A member that had very little may get more.
			if was, is := before.owner(bucket), a.owner(bucket); weight > 0 && is != was && is != name {
				t.Fatalf("bucket %d was with %s, and is with %s after %s left and returned", bucket, was, is, name)
			}
		}
		if _, total := a.shares(); before.shareOf(name) > total/int64(2*len(a.Ready)) && a.differenceFrom(&before) != 0 {
			t.Fatalf("%s had %d and has %d", name, before.shareOf(name), a.shareOf(name))
		}
	})
}

func TestWithADelayARollingUpdateMovesEachObjectOnce(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		a := newAgent(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, 20).Draw(t, "members"), 3000, 1000)
		a.Delay = time.Minute
		a.next()
		var moved int64
		for old := len(a.Ready); old > 0; {
			surge := rapid.IntRange(1, old).Draw(t, "surge")
			for range surge {
				a.join()
				moved += a.next()
			}
			for range surge {
				a.leave(0)
				moved += a.next()
			}
			old -= surge
			a.Now = a.Now.Add(20 * time.Second)
		}
		a.Now = a.Now.Add(time.Minute)
		moved += a.next()
		if _, total := a.shares(); moved != total {
			t.Fatalf("%d was moved, of %d", moved, total)
		}
	})
}

func TestAWaitLastsUntilItsEndOrUntilItsSettingIsCut(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*agent){
		"time passes":      func(a *agent) { a.Now = a.Now.Add(time.Millisecond) },
		"the setting goes": func(a *agent) { a.Delay, a.Grace = 0, 0 },
	} {
		for wait, change := range map[string]func(*agent){"delay": func(a *agent) { a.join() }, "grace": func(a *agent) { a.leave(0) }} {
			a := newAgent(1, 5, 3000, 1)
			a.Delay, a.Grace = time.Minute, time.Minute
			a.next()
			change(a)
			moved, began := a.next(), a.Now
			a.Now = a.Now.Add(time.Minute - time.Millisecond)
			if moved += a.next(); moved != 0 || placement.WaitEnds(a.last, began, a.Now) || !placement.WaitEnds(a.last, a.Now, a.Now.Add(time.Second)) {
				t.Errorf("%d moved during a %s, or its end is wrong: %v", moved, wait, a.last.GetShares())
			}
			end(a)
			if a.next() == 0 {
				t.Errorf("when %s, a %s goes on", name, wait)
			}
			a.checkSettled(t)
		}
	}
}

func TestWithAGraceARestartMovesNothingAndAReplacementGetsTheShare(t *testing.T) {
	t.Parallel()
	a := newAgent(1, 5, 3000, 1)
	a.Delay, a.Grace = time.Hour, time.Minute
	a.next()
	name := a.leave(0)
	moved := a.next()
	a.Ready = append(a.Ready, name)
	if moved += a.next(); moved != 0 {
		t.Errorf("a restart moved %d", moved)
	}
	share := a.shareOf(a.leave(0))
	a.next()
	name = a.join()
	if moved := a.next(); moved != share || a.shareOf(name) != share {
		t.Errorf("%d moved, and the newcomer has %d, want both to be the leaver's %d", moved, a.shareOf(name), share)
	}
}

func TestTheFirstPlacementMovesOnlyWhatTheBoundNeeds(t *testing.T) {
	t.Parallel()
	for _, members := range []int{3, 100} {
		a := newAgent(1, members, 100_000, 1)
		a.next()
		a.checkSettled(t)
		byBids, moved := map[string]int64{}, int64(0)
		for bucket, weight := range a.Weights {
			name := a.Ready[placement.HighestBidder(a.Ready, storeinfo.Bucket(bucket))]
			byBids[name] += weight
			if a.owner(bucket) != name {
				moved += weight
			}
		}
		if needed := a.mustShed(byBids); float64(moved) > needed {
			t.Errorf("with %d members it moved %d, and the bound needs at most %.0f", members, moved, needed)
		}
	}
}

func TestMembersThatJoinBeforeAnyClaimShareTheBucketsAtOnce(t *testing.T) {
	t.Parallel()
	a := newAgent(1, 0, 0, 1)
	a.Delay = time.Hour
	if a.next(); a.last != nil {
		t.Fatal("an agent that never had a member has a placement")
	}
	for range 7 {
		a.join()
		a.next()
	}
	a.addClaims(100_000, 1)
	a.checkSettled(t)
}

func TestAPlacementListsNoMoreMembersThanThereAreBuckets(t *testing.T) {
	t.Parallel()
	a := newAgent(1, 1, 100_000, 1)
	a.next()
	for range 10_000 {
		a.join()
	}
	a.next()
	if shares, _ := a.shares(); len(a.last.GetShares()) != storeinfo.Buckets || len(shares) < storeinfo.Buckets*9/10 {
		t.Errorf("it lists %d members, of which %d have a bucket", len(a.last.GetShares()), len(shares))
	}
}

func TestOneHeavyBucketLeavesNoJoinerIdle(t *testing.T) {
	t.Parallel()
	for _, heavy := range []int64{10_000, 1_000_000} {
		a := newAgent(1, 1, 100_000, 1)
		a.Weights[0] += heavy
		for range 10 {
			a.next()
			a.join()
		}
		a.next()
		for _, name := range a.Ready {
			if got := a.shareOf(name); got < 5000 { // half of the mean
				t.Errorf("beside a bucket of %d, %s has only %d of the other 100,000", heavy, name, got)
			}
		}
	}
}
