package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

// errUnsafeEtcd marks an endpoint that answers, and that the server must not use.
var errUnsafeEtcd = errors.New("it is not safe to use")

// etcdRelease is a major, a minor and a patch number.
type etcdRelease [3]int

func (r etcdRelease) String() string { return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]) }

// etcdFix is the first release of each line that has a fix. Later lines have it too, and earlier ones do not.
type etcdFix []etcdRelease

var (
	// Reads come from a copy that one watch feeds, so a change that the watch hides gives wrong answers.
	// A progress notice could overtake events until 3.4.25 and 3.5.8. A compaction could lose events
	// until 3.4.31 and 3.5.13, and a deletion at its own revision until these.
	watchesAreComplete = etcdFix{{3, 4, 36}, {3, 5, 18}}
	// Before these, a member that had been paused could answer a read from old data.
	// They also have the fix for renewing a lease that had been revoked.
	readsAreFresh = etcdFix{{3, 4, 42}, {3, 5, 28}, {3, 6, 9}}
)

// missingFrom returns the release to upgrade to, if r lacks the fix.
func (f etcdFix) missingFrom(r etcdRelease) (upgrade etcdRelease, missing bool) {
	for _, first := range f {
		if slices.Compare(r[:2], first[:2]) <= 0 {
			return first, slices.Compare(r[:], first[:]) < 0
		}
	}
	return etcdRelease{}, false
}

// checkEtcdVersion refuses a version that is unsafe, and returns a warning for one that is unknown or has a lesser fault.
func checkEtcdVersion(version string) (warning string, err error) {
	var release etcdRelease
	if n, _ := fmt.Sscanf(version, "%d.%d.%d", &release[0], &release[1], &release[2]); n < len(release) {
		return fmt.Sprintf("cannot tell whether etcd's version %q is safe; use etcd 3.6.9 or later", version), nil
	}
	if _, missing := watchesAreComplete.missingFrom(release); missing {
		return "", fmt.Errorf("%w: the watches of etcd %s can hide a change, so a released token could be called valid; "+
			"upgrade to 3.6 or later, or to at least 3.5.18 or 3.4.36", errUnsafeEtcd, release)
	}
	if upgrade, missing := readsAreFresh.missingFrom(release); missing {
		return fmt.Sprintf("etcd %s can answer from old data after its process was paused; upgrade to %s or later", release, upgrade), nil
	}
	return "", nil
}

// checkEtcdIsSafe returns errUnsafeEtcd for an endpoint that must not be used, and any other error if it cannot tell yet.
func checkEtcdIsSafe(ctx context.Context, conn *grpc.ClientConn, key string) (warning string, err error) {
	status, err := etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(true))
	switch {
	case errors.Is(rpctypes.Error(err), rpctypes.ErrPermissionDenied):
		// Only etcd 3.6 keeps its status for root, and all of that line is safe.
	case err != nil:
		return "", err
	default:
		if warning, err = checkEtcdVersion(status.GetVersion()); err != nil {
			return "", err
		}
	}
	return warning, refuseEtcdProxy(ctx, conn, key)
}

// refuseEtcdProxy refuses etcd's grpc-proxy. It drops a watch's requests for progress, without which a read
// waits in vain after any write outside the store. It also ends a lease's renewal before the answer.
//
// Waiting for the notice that never comes would mistake a slow etcd for the proxy. But the
// proxy numbers its watches itself, while etcd gives a watch the ID that was asked for.
func refuseEtcdProxy(ctx context.Context, conn *grpc.ClientConn, key string) error {
	const id = 7420
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := etcdserverpb.NewWatchClient(conn).Watch(ctx)
	if err != nil {
		return err
	}
	create := &etcdserverpb.WatchCreateRequest{Key: []byte(key), WatchId: id}
	// If sending fails, receiving gives the cause.
	_ = stream.Send(&etcdserverpb.WatchRequest{RequestUnion: &etcdserverpb.WatchRequest_CreateRequest{CreateRequest: create}})
	created, err := stream.Recv()
	switch {
	case err != nil:
		return err
	case created.GetCanceled():
		return fmt.Errorf("watch %s: %s", key, created.GetCancelReason())
	case created.GetWatchId() != id:
		return fmt.Errorf("%w: it answers as etcd's grpc-proxy does, which does not say how far a watch has come, "+
			"so reads would hang; give --etcd-endpoints the addresses of etcd's members", errUnsafeEtcd)
	default:
		return nil
	}
}
