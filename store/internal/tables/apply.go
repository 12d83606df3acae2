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
	case keys.In(keys.ConflictDir, key):
		_, err = put(t.Conflicts, key, kv, &storev1.Conflict{})
	case keys.In(keys.AgentDir, key):
		agent = strings.TrimPrefix(key, keys.AgentDir)
		_, err = put(t.Agents, key, kv, &storev1.Agent{})
	case keys.In(keys.MemberDir, key):
		agent, _, _ = strings.Cut(strings.TrimPrefix(key, keys.MemberDir), "/")
		err = t.applyMember(key, kv)
	case keys.In(keys.LeaseDir, key):
		agent = t.applyLease(key)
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
	lease := keys.Lease(m.GetUid())
	row := MemberRow{
		Member: m,
		Record: keys.Version{Key: key, Revision: kv.ModRevision},
		Lease:  keys.Version{Key: lease, Revision: t.RevisionOf(lease)},
		Since:  time.Now(),
	}
	if prev.GetUid() == m.GetUid() && prev.GetActivity() == m.GetActivity() {
		row.Since = prevRow.Since
	}
	t.MembersByUID.Set(m.GetUid(), row)
	return nil
}

func (t *Tables) applyLease(key string) (agent string) {
	row, known := t.MembersByUID.Get(strings.TrimPrefix(key, keys.LeaseDir))
	if !known {
		return ""
	}
	row.Lease.Revision = t.RevisionOf(key)
	t.MembersByUID.Set(row.Member.GetUid(), row)
	return row.Member.GetAgent()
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
