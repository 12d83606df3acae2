package tables

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/btree"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/format"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

func deleted(kv *mvccpb.KeyValue) bool { return kv.Version == 0 }

// Apply takes in a write or a delete. If the key is an agent's or that of one of its members, it returns the agent's name.
func (t *Tables) Apply(key string, kv *mvccpb.KeyValue) (agent string, err error) {
	if deleted(kv) {
		t.Revisions.Delete(key)
	} else {
		t.Revisions.Set(key, kv.ModRevision)
	}
	switch {
	case key == keys.Meta:
		err = t.applyMeta(kv)
	case keys.In(keys.WaiterDir, key):
		err = t.Queues.apply(key, kv)
	case keys.In(keys.ConflictDir, key):
		_, err = put(t.Conflicts, key, kv, &storev1.Conflict{})
	case keys.In(keys.AgentDir, key):
		agent = strings.TrimPrefix(key, keys.AgentDir)
		_, err = put(t.Agents, key, kv, &storev1.Agent{})
	case keys.In(keys.PlacementDir, key):
		_, err = put(t.Placements, key, kv, &storev1.Placement{})
	case keys.In(keys.MemberDir, key):
		agent, _, _ = strings.Cut(strings.TrimPrefix(key, keys.MemberDir), "/")
		err = t.applyMember(key, kv)
	case keys.In(keys.LeaseDir, key):
		agent, err = t.applyLease(key, kv)
	case keys.In(keys.ReplicaDir, key):
		err = t.applyReplica(key, kv)
	case keys.In(keys.ElectionDir, key):
		_, err = put(t.Candidates, key, kv, &storev1.Candidate{})
	case key == keys.PolicySet:
		t.PolicySet = &storev1.PolicySet{}
		err = proto.Unmarshal(kv.Value, t.PolicySet)
	case keys.In(keys.PolicyDir, key):
		_, err = put(t.Policies, key, kv, &storev1.Policy{})
	case keys.In(keys.RolloutDir, key):
		_, err = put(t.Rollouts, key, kv, &storev1.Rollouts{})
	case keys.In(keys.ConfigDir, key) && deleted(kv):
		t.Configs.Delete(key)
	case keys.In(keys.ConfigDir, key):
		t.Configs.Set(key, append([]byte{}, kv.Value...)) // an empty config is not nil
	}
	return agent, err
}

func (t *Tables) applyMeta(kv *mvccpb.KeyValue) (err error) {
	if deleted(kv) {
		return format.ErrMetaGone
	}
	t.MetaRevision = kv.ModRevision
	t.Meta, err = format.DecodeMeta(kv.Value)
	return err
}

// A member's record and its lease's key may arrive in either order. Whichever comes second completes the row.
func (t *Tables) applyMember(key string, kv *mvccpb.KeyValue) error {
	m := &storev1.Member{}
	prev, err := put(t.Members, key, kv, m)
	prevRow, _ := t.MembersByUID.Delete(prev.GetUid())
	if err != nil || deleted(kv) {
		return err
	}
	t.SpellOutMember(m, kv.ModRevision)
	row := MemberRow{
		Member: m,
		Record: keys.Version{Key: key, Revision: kv.ModRevision},
		Lease:  t.leaseGuard(keys.Lease(m.GetUid())),
		Since:  time.Now(),
	}
	if prev.GetUid() == m.GetUid() && prev.GetActivity() == m.GetActivity() {
		row.Since = prevRow.Since
	}
	t.MembersByUID.Set(m.GetUid(), row)
	return nil
}

// applyLease returns the member's agent only if the lease began or ended. A change of keepers is no change to a roster.
func (t *Tables) applyLease(key string, kv *mvccpb.KeyValue) (agent string, err error) {
	uid := strings.TrimPrefix(key, keys.LeaseDir)
	if deleted(kv) {
		t.Leases.Delete(uid)
	} else {
		var lease storev1.Lease
		if err := proto.Unmarshal(kv.Value, &lease); err != nil {
			return "", fmt.Errorf("decode %q: %w", key, err)
		}
		t.Leases.Set(uid, storeinfo.Lease{Keepers: lease.Keepers, Revision: kv.ModRevision})
	}
	row, known := t.MembersByUID.Get(uid)
	if !known || row.Lease == t.leaseGuard(key) {
		return "", nil
	}
	row.Lease = t.leaseGuard(key)
	t.MembersByUID.Set(uid, row)
	return row.Member.GetAgent(), nil
}

func (t *Tables) leaseGuard(key string) keys.Version {
	if t.RevisionOf(key) == 0 {
		return keys.Version{Key: key}
	}
	return keys.Version{Key: key, Revision: keys.AnyRevision}
}

func (t *Tables) applyReplica(key string, kv *mvccpb.KeyValue) error {
	id := strings.TrimPrefix(key, keys.ReplicaDir)
	if deleted(kv) {
		t.Replicas.Delete(id)
		return nil
	}
	var replica storev1.Replica
	if err := proto.Unmarshal(kv.Value, &replica); err != nil {
		return fmt.Errorf("decode %q: %w", key, err)
	}
	t.Replicas.Set(id, storeinfo.Replica{ID: id, Fenced: replica.Fenced, Revision: kv.ModRevision})
	return nil
}

// put decodes kv into blank and stores it, or deletes the key. It returns what was there.
func put[M proto.Message](table *btree.Map[string, M], key string, kv *mvccpb.KeyValue, blank M) (prev M, err error) {
	if deleted(kv) {
		prev, _ = table.Delete(key)
		return prev, nil
	}
	if err := proto.Unmarshal(kv.Value, blank); err != nil {
		return prev, fmt.Errorf("decode %q: %w", key, err)
	}
	prev, _ = table.Set(key, blank)
	return prev, nil
}
