package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const eu, us = "sync-eu", "sync-us"

var contested = agentclient.Object{Kind: "ConfigMap", Namespace: "prod", Name: "web"}

// showOneOwner has two agents want one object.
func (w *world) showOneOwner(ctx context.Context) error {
	w.heading(ctx, "1. Two agents want to write the same ConfigMap.")
	owner, err := w.startMember(ctx, eu, "eu-1", tenurev1.Agent_ALL_ACTIVE)
	if err != nil {
		return err
	}
	rival, err := w.startMember(ctx, us, "us-1", tenurev1.Agent_ALL_ACTIVE)
	if err != nil {
		return err
	}
	first, err := w.showRefusal(ctx, owner, rival)
	if err != nil {
		return err
	}
	w.heading(ctx, "2. The owner is cut off, and cannot say so.")
	second, err := w.showFailover(ctx, owner, first, rival)
	if err != nil {
		return err
	}
	w.heading(ctx, "3. An operator hands the object back, and no work is cut short.")
	return w.showTransfer(ctx, second)
}

func (w *world) showRefusal(ctx context.Context, owner, rival *process) (*agentclient.Claim, error) {
	claim, err := owner.Acquire(ctx, contested)
	if err != nil {
		return nil, err
	}
	w.tell(eu, "claims %s, and gets token %d", contested, claim.Token())
	w.pause(ctx)
	_, err = rival.Acquire(ctx, contested)
	held, refused := errors.AsType[*agentclient.HeldError](err)
	if !refused {
		return nil, errors.Join(fmt.Errorf("%s was not refused %s", us, contested), err)
	}
	w.tell(us, "is refused: member %s of %s holds it", held.MemberName, held.Agent)
	return claim, nil
}

func (w *world) showFailover(ctx context.Context, owner *process, old *agentclient.Claim, rival *process) (*agentclient.Claim, error) {
	owner.cutNetwork()
	w.tell(eu, "loses its network, with a lease of %s", ttl)
	w.tell(us, "waits for the object")
	stopped := make(chan struct{})
	context.AfterFunc(old.Context(), func() {
		if errors.Is(context.Cause(old.Context()), agentclient.ErrLeaseEnded) {
			w.tell(eu, "stops work by itself, since no heartbeat is answered")
		}
		close(stopped)
	})
	claim, err := rival.Acquire(ctx, contested, agentclient.Wait(time.Minute))
	<-stopped
	if err != nil {
		return nil, err
	}
	w.tell(us, "is granted it, with token %d", claim.Token())
	w.pause(ctx)
	for _, token := range []int64{old.Token(), claim.Token()} {
		valid, err := w.operator.Check(ctx, contested, token)
		if err != nil {
			return nil, err
		}
		verdict := "stale, so a late write with it can be refused"
		if valid {
			verdict = "valid"
		}
		w.tell("tenure", "says that token %d is %s", token, verdict)
	}
	return claim, nil
}

func (w *world) showTransfer(ctx context.Context, current *agentclient.Claim) error {
	successor, err := w.startMember(ctx, eu, "eu-2", tenurev1.Agent_ALL_ACTIVE)
	if err != nil {
		return err
	}
	w.tell(eu, "is back, as member eu-2")
	w.pause(ctx)
	stored, err := w.operator.GetClaim(ctx, contested)
	if err != nil {
		return err
	}
	if stored, err = w.operator.Transfer(ctx, contested, stored.GetEtag(), agentclient.Successor{Agent: eu}); err != nil {
		return err
	}
	w.tell("operator", "transfers it to %s; the claim is %s", eu, stored.GetState())
	<-current.Context().Done()
	w.tell(us, "is asked to let go, and finishes its work")
	w.pause(ctx)
	if err := current.Release(ctx); err != nil {
		return err
	}
	w.tell(us, "releases it")
	claim, err := successor.Acquire(ctx, contested, agentclient.Wait(time.Minute))
	if err != nil {
		return err
	}
	w.tell(eu, "holds it with token %d; it was never free in between", claim.Token())
	return nil
}
