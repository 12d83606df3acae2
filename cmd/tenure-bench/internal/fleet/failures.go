package fleet

import (
	"context"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// outlastKeepers waits for as long as it takes to fence a replica and to remove it from its leases.
// A lease that ends wrongly would end by then.
func (b *bench) outlastKeepers(ctx context.Context) error { return rig.Sleep(ctx, b.TTL*4/3) }

func (b *bench) idle(ctx context.Context, _ *Result) error { return rig.Sleep(ctx, 2*b.TTL) }

// killLeader leaves the leader dead until the whole fleet has carried on without it.
func (b *bench) killLeader(ctx context.Context, _ *Result) error {
	leader, err := leaderOf(ctx, b.cluster.etcd)
	if err != nil {
		return err
	}
	leader.Stop(syscall.SIGKILL)
	if err := b.fleet.awaitRenewed(ctx); err != nil {
		return err
	}
	return leader.Start(ctx)
}

func (b *bench) freezeLeader(ctx context.Context, _ *Result) error {
	leader, err := leaderOf(ctx, b.cluster.etcd)
	if err != nil {
		return err
	}
	if err := leader.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	if err := rig.Sleep(ctx, 2*b.TTL); err != nil {
		return err
	}
	return leader.Signal(syscall.SIGCONT)
}

// killReplica takes the replicas in turn. Members stay with the replica that they move to, which is the next to be killed.
func (b *bench) killReplica(ctx context.Context, result *Result) error {
	victim := b.cluster.replicas[(result.Run-1)%size]
	victim.Stop(syscall.SIGKILL)
	if err := b.outlastKeepers(ctx); err != nil {
		return err
	}
	return victim.Start(ctx)
}

// restartReplicas stops each replica as soon as the one before it is ready again, as a rolling update does.
func (b *bench) restartReplicas(ctx context.Context, _ *Result) error {
	for _, r := range b.cluster.replicas {
		r.Stop(syscall.SIGTERM)
		if err := r.Start(ctx); err != nil {
			return err
		}
		if err := b.cluster.awaitWhole(ctx); err != nil {
			return err
		}
	}
	return nil
}

// killHalf has each survivor wait for the object of one dead member. Then new members take the objects back.
func (b *bench) killHalf(ctx context.Context, result *Result) error {
	survivors, dead := b.fleet.halves[0], b.fleet.halves[1]
	for i := range dead.members {
		delete(b.tokens, object(dead.first+i, 0).Name)
	}
	died := time.Now()
	dead.kill()
	taken := make([]*agentclient.Claim, len(dead.members))
	waits, waiting := errgroup.WithContext(ctx)
	for i, m := range survivors.members {
		waits.Go(func() (err error) {
			taken[i], err = m.Acquire(waiting, object(dead.first+i, 0), agentclient.Wait(patience))
			return err
		})
	}
	if err := waits.Wait(); err != nil {
		return err
	}
	result.RecoverySeconds = time.Since(died).Seconds()

	dead.running.Wait()
	if err := drive(ctx, len(taken), func(ctx context.Context, i int) error { return taken[i].Release(ctx) }); err != nil {
		return err
	}
	return b.fleet.startHalf(ctx, 1)
}

func (b *bench) addClaims(ctx context.Context) error { return b.fleet.grow(ctx, claimsInOutage) }

// loseQuorum kills the leader and one more member of etcd.
func (b *bench) loseQuorum(ctx context.Context, result *Result) error {
	etcd := b.cluster.etcd
	leader, err := leaderOf(ctx, etcd)
	if err != nil {
		return err
	}
	at := slices.Index(etcd, leader)
	victims, survivor := []*etcdMember{leader, etcd[(at+1)%size]}, etcd[(at+2)%size]
	for _, victim := range victims {
		victim.Stop(syscall.SIGKILL)
	}
	if err := rig.Sleep(ctx, 4*b.TTL); err != nil {
		return err
	}
	for _, victim := range victims {
		if err := victim.Start(ctx); err != nil {
			return err
		}
	}
	// Counting from when the first answered probe was sent can only add to the time.
	var returned time.Time
	if err := retryWithin(ctx, time.Second, "etcd has a quorum", func(ctx context.Context) error {
		returned = time.Now()
		_, err := survivor.leads(ctx)
		return err
	}); err != nil {
		return err
	}
	err = b.fleet.awaitWorking(ctx)
	result.RecoverySeconds = time.Since(returned).Seconds()
	return err
}
