package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// Refusals, for errors.Is. A writer that has lost its claim gets [agentclient.ErrStaleToken].
var (
	// ErrNotOurs says that the object in the cluster is someone else's, or nobody's and not adopted.
	ErrNotOurs = errors.New("the object is not ours")
	// ErrUnfenced says that a write was not sent, since nothing could guard it.
	ErrUnfenced = errors.New("the write cannot be fenced")
)

// Config describes a [Fence].
type Config struct {
	// Tenure is asked whether a token is current. Required.
	Tenure *agentclient.Client
	// Agent is the agent whose members hold the claims. Required.
	Agent string
	// REST reaches the API server. Required.
	REST *rest.Config
	// Cluster is Tenure's name for that cluster. Empty means "default".
	Cluster string
	// Aspect, unless empty, is the side of each object that the agent works on. It has its own claims and marks.
	Aspect string
	// Scheme knows the kinds of typed objects. The default is client-go's.
	Scheme *runtime.Scheme
	// Adopt says whether to take an object that has no marks. Nil takes none.
	Adopt func(metav1.Object) bool
	// OwnerLabels are the labels in which other tools name an owner, such as "syncagent.kcp.io/agent-name".
	// An object that has one belongs to the agent of that name, whatever its claim and its marks say.
	OwnerLabels []string
}

// Fence marks one agent's objects in one cluster, and guards writes to them. It is safe for concurrent use.
type Fence struct {
	config    Config
	plain     *http.Client // unfenced, for stamps
	discovery rest.Interface
	prefix    string // the path before /api, as a proxy or a kcp workspace has

	resources sync.Map // schema.GroupVersionKind to metav1.APIResource
	marked    sync.Map // *agentclient.Claim to the types.UID of its object, for as long as the hold lasts
}

// NewFence checks config and returns a fence. It makes no request.
func NewFence(config Config) (*Fence, error) {
	switch {
	case config.Tenure == nil:
		return nil, errors.New("kube.Config.Tenure is required; pass the client that made the member")
	case config.REST == nil:
		return nil, errors.New("kube.Config.REST is required; pass the cluster's rest.Config")
	}
	if problems := validation.IsDNS1123Label(config.Agent); len(problems) > 0 {
		return nil, fmt.Errorf("kube.Config.Agent %q is no agent's name: %s", config.Agent, problems[0])
	}
	if problems := validation.IsDNS1123Label(config.Aspect); config.Aspect != "" && len(problems) > 0 {
		return nil, fmt.Errorf("kube.Config.Aspect %q is no aspect's name: %s", config.Aspect, problems[0])
	}
	for _, label := range config.OwnerLabels {
		if problems := validation.IsQualifiedName(label); len(problems) > 0 {
			return nil, fmt.Errorf("kube.Config.OwnerLabels: %q is no label's key: %s", label, problems[0])
		}
	}
	if config.Scheme == nil {
		config.Scheme = scheme.Scheme
	}
	config.REST = rest.CopyConfig(config.REST)
	base, _, err := rest.DefaultServerUrlFor(config.REST)
	if err != nil {
		return nil, fmt.Errorf("kube.Config.REST: %w", err)
	}
	plain, err := rest.HTTPClientFor(config.REST)
	if err != nil {
		return nil, fmt.Errorf("kube.Config.REST: %w", err)
	}
	discovery, err := newDiscovery(config.REST, plain)
	if err != nil {
		return nil, fmt.Errorf("kube.Config.REST: %w", err)
	}
	return &Fence{config: config, plain: plain, discovery: discovery, prefix: strings.TrimSuffix(base.Path, "/")}, nil
}

// RESTConfig returns a config whose clients read as usual and fence every write.
//
// A write needs a context from [WithClaim], and may go to the claimed object or to a child: an object
// that is made under that claim and has none of its own. It stamps its target if need be, and keeps the
// marks true whatever it says of them. The caller's own uid and resourceVersion still count.
func (f *Fence) RESTConfig() *rest.Config {
	config := rest.CopyConfig(f.config.REST)
	config.ContentType = runtime.ContentTypeJSON // the guards are written into the body
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{fence: f, next: next} })
	return config
}

type claimKey struct{}

// WithClaim returns a context whose stamps and writes are made under claim.
func WithClaim(ctx context.Context, claim *agentclient.Claim) context.Context {
	if before, _ := claimOf(ctx); before != nil && before != claim {
		ctx = scope.End(ctx) // what a guard knows is about its own claim
	}
	return context.WithValue(ctx, claimKey{}, claim)
}

func claimOf(ctx context.Context) (*agentclient.Claim, error) {
	if claim, _ := ctx.Value(claimKey{}).(*agentclient.Claim); claim != nil {
		return claim, nil
	}
	return nil, fmt.Errorf("%w: its context has no claim; pass one from kube.WithClaim, or use a plain client", ErrUnfenced)
}
