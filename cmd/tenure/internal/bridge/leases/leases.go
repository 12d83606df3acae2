// Package leases shows Kubernetes Leases, as etcd-druid keeps them, as an agent's external members.
//
// A renewal is a heartbeat, so a member whose Lease goes stale turns UNKNOWN as any
// other would. It only reads from Kubernetes.
package leases

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/external"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// DefaultTTL is the TTL of a [Config] that gives none.
const DefaultTTL = time.Minute

const longestInterval = 2 * time.Second

// Config says what [Run] shows.
type Config struct {
	Target Target
	// TTL is how long a renewal keeps a member alive. Zero means [DefaultTTL].
	TTL time.Duration
	// Cluster tells these members from those that another cluster's bridge brings to the same agent.
	Cluster string
	Kube    *rest.Config
	Tenure  *agentclient.Client
	Logger  *slog.Logger // nil means silence
}

// Run keeps the members in step with the Leases until ctx ends, and retries whatever fails. It leaves
// the members in place, for its successor to renew. Only a config that cannot work is an error.
func Run(ctx context.Context, cfg Config) error {
	cfg.TTL = cmp.Or(cfg.TTL, DefaultTTL)
	if cfg.TTL < api.MinTTL || cfg.TTL > api.MaxTTL {
		return fmt.Errorf("the lease TTL is %s; give one from %s to %s", cfg.TTL, api.MinTTL, api.MaxTTL)
	}
	kube, err := kubernetes.NewForConfig(external.Polling(cfg.Kube))
	if err != nil {
		return fmt.Errorf("leases %s: %w", cfg.Target, err)
	}
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("leases", cfg.Target.String())
	s := &syncer{cfg: cfg, log: log, kube: kube, roster: external.NewRoster(external.Config{
		Tenure: cfg.Tenure, Agent: cfg.Target.Agent, TTL: cfg.TTL,
		Source: path.Join(cfg.Cluster, "leases"+cfg.Target.scope(), cfg.Target.Selector),
	})}
	external.Poll(ctx, min(cfg.TTL/10, longestInterval), log, s.round)
	return nil
}

// syncer is the state of one [Run].
type syncer struct {
	cfg      Config
	log      *slog.Logger
	kube     kubernetes.Interface
	roster   *external.Roster
	renewals map[types.UID]renewal
	listed   time.Time // when renewals were read
	spanned  []string  // the namespaces of those Leases
}

func (s *syncer) round(ctx context.Context, problems *external.Problems) {
	leases, err := s.list(ctx)
	if err != nil {
		problems.Add(err) // Nothing is known to be deleted, so the members are left to run out.
		return
	}
	members, err := s.roster.Read(ctx)
	if err != nil {
		problems.Add(err)
		return
	}
	for name, lease := range leases {
		s.keep(ctx, name, lease, members[name], problems)
	}
	for name, m := range members {
		if leases[name] == nil {
			problems.Add(s.roster.Remove(ctx, m))
		}
	}
}

// list returns the member Leases that have ever been renewed, by their members' names, and notes their renewals.
func (s *syncer) list(ctx context.Context) (map[string]*coordinationv1.Lease, error) {
	list, err := s.kube.CoordinationV1().Leases(s.cfg.Target.Namespace).List(ctx, metav1.ListOptions{LabelSelector: s.cfg.Target.Selector})
	if err != nil {
		return nil, external.KubeError("list", coordinationv1.Resource("leases"), err)
	}
	list.Items = slices.DeleteFunc(list.Items, func(lease coordinationv1.Lease) bool { return isSnapshot(&lease) })
	namesakes, namespaces := map[string]int{}, sets.New[string]()
	for _, lease := range list.Items {
		namespaces.Insert(lease.Namespace)
		if lease.Spec.RenewTime != nil {
			namesakes[lease.Name]++
		}
	}
	s.noteNamespaces(ctx, sets.List(namespaces))
	leases, renewals, now := map[string]*coordinationv1.Lease{}, map[types.UID]renewal{}, time.Now()
	for _, lease := range list.Items {
		if lease.Spec.RenewTime == nil {
			continue
		}
		name := lease.Name
		if namesakes[name] > 1 {
			name = lease.Namespace + "/" + name
		}
		leases[name], renewals[lease.UID] = &lease, s.renewals[lease.UID].next(lease.Spec.RenewTime.Time, s.listed, now)
	}
	s.renewals, s.listed = renewals, now
	return leases, nil
}

// noteNamespaces warns each time that the Leases come to span another set of namespaces.
func (s *syncer) noteNamespaces(ctx context.Context, namespaces []string) {
	const mostNamed = 5
	if len(namespaces) > 1 && !slices.Equal(namespaces, s.spanned) {
		s.log.WarnContext(ctx, "the selector matches Leases in several namespaces, so one cluster's members can hide the loss of another's; write --leases AGENT@NAMESPACE:SELECTOR",
			"count", len(namespaces), "namespaces", strings.Join(namespaces[:min(len(namespaces), mostNamed)], ","))
	}
	s.spanned = namespaces
}

// keep brings one Lease to its member, which may be nil.
func (s *syncer) keep(ctx context.Context, name string, lease *coordinationv1.Lease, m *tenurev1.Member, problems *external.Problems) {
	report, err := reportOf(lease)
	seen := s.renewals[lease.UID].seen
	problems.Add(err)
	if err != nil || time.Since(seen) >= s.cfg.TTL {
		return
	}
	switch pod, err := s.kube.CoreV1().Pods(lease.Namespace).Get(ctx, podName(lease), metav1.GetOptions{}); {
	case err == nil:
		report.Unhealthy = !containersReady(pod)
	case !apierrors.IsNotFound(err):
		report.Unhealthy = m.GetReport().GetUnhealthy()
		problems.Add(external.KubeError("get", corev1.Resource("pods"), err))
	}
	problems.Add(s.roster.Keep(ctx, external.Process{Name: name, Report: report, Seen: seen}))
	// A Lease's holder cannot be told to stop, so waiting would only delay the next member.
	problems.Add(s.roster.ConfirmPause(ctx, m))
}
