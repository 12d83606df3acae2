package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// nodeFlags makes the i-th replica a node of a cluster of embedded etcds.
func (c *cluster) nodeFlags(i int, peers []string) []string {
	var entries []string
	for n, peer := range peers {
		entries = append(entries, fmt.Sprintf("node-%d=%s", n, peer))
	}
	name := fmt.Sprint("node-", i)
	return []string{"--node", name, "--peers", strings.Join(entries, ","), "--data-dir", filepath.Join(c.dir, name)}
}

// embeddedMember asks a replica's peer port, since the etcd inside it has no other.
func embeddedMember(process *rig.Process, peer string) *etcdMember {
	return &etcdMember{Process: process, leads: func(ctx context.Context) (bool, error) {
		// A node lists the members only after a quorum has confirmed them.
		if _, err := get(ctx, peer, "/members"); err != nil {
			return false, err
		}
		body, err := get(ctx, peer, "/tenure/state")
		if err != nil {
			return false, err
		}
		var state struct{ Leads bool }
		err = json.Unmarshal(body, &state)
		return state.Leads, err
	}}
}
