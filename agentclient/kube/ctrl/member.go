package ctrl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Member is an [agentclient.Member] that a manager starts and stops.
type Member struct {
	*agentclient.Member
	tenure  *agentclient.Client
	config  agentclient.MemberConfig
	manager manager.Manager
	cache   *shardedCache // nil unless the manager's is one
	family  *guard.Family
	shared  *sharedState
}

// sharedState is what a member's guards add to.
type sharedState struct {
	mu       sync.Mutex
	children []childSource               // of the kinds that move with their parents
	aspects  map[schema.GroupKind]string // of the guards whose kind is sharded
}

// Join adds a member to the manager. All of the manager's controllers can share it.
// A client that has no logger gets the manager's.
func Join(mgr manager.Manager, tenure *agentclient.Client, config agentclient.MemberConfig) (*Member, error) {
	tenure.SetDefaultLogger(slog.New(logr.ToSlogHandler(mgr.GetLogger().WithName("tenure"))))
	member, err := tenure.NewMember(config)
	if err != nil {
		return nil, err
	}
	m := &Member{
		Member: member, tenure: tenure, config: config, manager: mgr,
		family: &guard.Family{}, shared: &sharedState{aspects: map[schema.GroupKind]string{}},
	}
	if sharded, ok := mgr.GetCache().(*shardedCache); ok {
		if err := m.useCache(sharded); err != nil {
			return nil, err
		}
	}
	if err := mgr.Add(m); err != nil {
		return nil, fmt.Errorf("add the member to the manager: %w", err)
	}
	return m, nil
}

func (m *Member) useCache(sharded *shardedCache) error {
	if given := sharded.member; given.Agent != m.config.Agent || given.Name != m.config.Name || given.Mode != m.config.Mode {
		return fmt.Errorf("the manager's cache is sharded for member %q of the SHARDED agent %q; give Join the same MemberConfig as ShardedCache",
			given.Name, given.Agent)
	}
	m.cache, m.family.Holder = sharded, sharded.holder
	for _, k := range sharded.live.kinds {
		// In the share, a child with a parent label is where it belongs. A list of the API server finds the rest of those.
		own := childSource{cache: sharded.Cache, kind: k.kind, indexes: []childIndex{byController}}
		if err := m.shared.addChildren(own); err != nil {
			return err
		}
	}
	return nil
}

func (s *sharedState) addChildren(source childSource) error {
	s.children = append(s.children, source)
	return source.addIndexes()
}

func (m *Member) childSources() []childSource {
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	return m.shared.children
}

// add makes a guard known to the member's others.
func (m *Member) add(g *Guard, options Options) error {
	s, kind, sharded := m.shared, g.kind.GroupKind(), m.cache.shards(g.kind)
	s.mu.Lock()
	defer s.mu.Unlock()
	if aspect, guarded := s.aspects[kind]; guarded && aspect != options.Aspect {
		return fmt.Errorf("two aspects of a %s may have two holders, but it can be in only one replica's cache; leave that kind out of ShardedCache", kind.Kind)
	}
	if sharded {
		s.aspects[kind] = options.Aspect
	}
	// In a whole cache, children are looked for only to give them their parent's shard key.
	if options.AdoptChildren && !sharded && m.config.Mode == tenurev1.Agent_SHARDED && !m.family.Adopters()[kind] {
		source := childSource{cache: m.informers(), kind: g.kind, indexes: []childIndex{byController, byParentLabel}}
		if err := s.addChildren(source); err != nil {
			return err
		}
	}
	m.family.Add(kind, options.AdoptChildren || sharded)
	return nil
}

// informers returns the manager's cache, with no reads from the API server behind it.
func (m *Member) informers() cache.Cache {
	if m.cache != nil {
		return m.cache.Cache
	}
	return m.manager.GetCache()
}

// Start runs the member until ctx ends. The manager calls it.
func (m *Member) Start(ctx context.Context) error {
	defer publishLease(m)()
	return m.Member.Start(ctx)
}

// NeedLeaderElection has the member run when the manager's controllers do. A standby
// that joined would be given a share of the objects, and reconcile none of them.
func (m *Member) NeedLeaderElection() bool {
	need := m.manager.GetControllerOptions().NeedLeaderElection
	return need == nil || *need
}

// CheckReady is a check for the manager's AddReadyzCheck. It fails while the member has no lease.
// A standby under leader election has yet to join, so it only needs an answer from Tenure.
func (m *Member) CheckReady(request *http.Request) error {
	if m.Registered() {
		return nil
	}
	_, err := m.tenure.GetAgent(request.Context(), m.config.Agent)
	if err != nil && !errors.Is(err, agentclient.ErrNotFound) {
		return fmt.Errorf("cannot use Tenure: %w", err)
	}
	select {
	case <-m.manager.Elected():
	default:
		if m.NeedLeaderElection() {
			return nil
		}
	}
	return fmt.Errorf("the member of agent %q has no lease; the log says why", m.config.Agent)
}
