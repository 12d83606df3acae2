package guard

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient/kube"
)

// observation is what Kubernetes shows of an object.
type observation struct {
	object  kube.Object // nil if the API server says that there is none; it may be metadata alone unless inCache
	inCache bool
}

// errElsewhere says that an object is missing from a sharded cache because another member has it.
var errElsewhere = errors.New("another member holds it")

// observe reads the object from the cache. If it is not there, it asks the API server, since the cache may be behind.
func (g *Guard) observe(ctx context.Context, key Key) (observation, error) {
	object, err := g.Objects.Cached(ctx, key)
	if object != nil || err != nil {
		return observation{object: object, inCache: true}, g.readError(key, err)
	}
	for _, segment := range []string{key.Namespace, key.Name} {
		if problems := rest.IsValidPathSegmentName(segment); len(problems) > 0 { // client-go would refuse to send it
			return observation{}, fmt.Errorf("%w: the name %q %s", ErrUnreadable, segment, problems[0])
		}
	}
	if g.Share != nil {
		if object, err = g.Share.Unlabelled(ctx, key); object != nil || err != nil {
			return observation{object: object}, g.readError(key, err)
		}
		if err := g.checkNotElsewhere(ctx, key); err != nil {
			return observation{}, err
		}
	}
	object, err = g.Objects.Live(ctx, key)
	return observation{object: object}, g.readError(key, err)
}

func (g *Guard) readError(key Key, err error) error {
	if err == nil || errors.Is(err, ErrUnreadable) {
		return err
	}
	return fmt.Errorf("read %s: %w", g.objectFor(key), err)
}

// checkNotElsewhere spares the API server a read for each object that leaves this member's share.
func (g *Guard) checkNotElsewhere(ctx context.Context, key Key) error {
	if g.holdOn(key) != nil {
		return nil
	}
	uid, err := g.Member.WaitRegistered(ctx)
	if err != nil {
		return err
	}
	claim, err := g.lookUpClaim(ctx, key)
	if holder := claim.GetMemberUid(); holder != "" && holder != uid {
		return errElsewhere
	}
	return err
}

// isCached errs on the side of yes.
func (g *Guard) isCached(ctx context.Context, key Key) bool {
	object, err := g.Objects.Cached(ctx, key)
	return object != nil || err != nil && !errors.Is(err, ErrUnreadable)
}
