package deploy

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func (r release) as(account string) *kubernetes.Clientset {
	config := r.cluster.RESTConfig()
	config.BearerToken = r.token(account)
	return kubernetes.NewForConfigOrDie(config)
}

// checkRights asks the API server about each "VERB RESOURCE[.GROUP] [NAME [NAMESPACE]]".
func (r release) checkRights(account string, allowed, refused []string) {
	r.t.Helper()
	reviews := r.as(account).AuthorizationV1().SelfSubjectAccessReviews()
	check := func(right string, want bool) error {
		words := append(strings.Fields(right), "", r.namespace)
		resource := schema.ParseGroupResource(words[1])
		asked := &authorizationv1.ResourceAttributes{Verb: words[0], Group: resource.Group, Resource: resource.Resource, Name: words[2], Namespace: words[3]}
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
		review, err := reviews.Create(r.t.Context(), review, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed != want {
			return fmt.Errorf("may %s %s? got %t", account, right, !want)
		}
		return err
	}
	for _, right := range allowed {
		eventually(r.t, func() error { return check(right, true) })
	}
	for _, right := range refused {
		must(r.t, check(right, false))
	}
}

func (p *process) acquire(agent string, object *tenurev1.Object) {
	client, err := agentclient.New(agentclient.Config{
		Endpoints:  []string{p.addrs["grpc"]},
		CACertFile: tempFile(p.t, p.secret("tenure-tls", "ca.crt")), TokenFile: tempFile(p.t, p.token("tenure-operator", "tenure")),
	})
	must(p.t, err)
	defer client.Close()
	ctx := p.t.Context()
	reply, err := tenurev1.NewMemberServiceClient(client.Conn()).Register(ctx, &tenurev1.RegisterRequest{Agent: agent, Name: "m", Ttl: durationpb.New(api.MaxTTL)})
	must(p.t, err)
	must(p.t, errOf(tenurev1.NewClaimServiceClient(client.Conn()).Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: reply.GetMember().GetUid(), Object: object})))
}

func TestBridgeWorksUnderItsOwnAccountAndMayDoNoMore(t *testing.T) {
	t.Parallel()
	r, ctx := newRelease(t), t.Context()
	r.install(fmt.Sprintf(`
bridge:
  enabled: true
  cluster: prod
  resources: [configmaps, statefulsets.v1.apps, limitranges.v1.core, ingresses.networking.k8s.io]
  ignoreKeys: [example.com/*]
  ignoreFields: ['statefulsets.apps:spec.replicas', 'data.a\.b']
  kopfPeerings: [{agent: sync, name: everywhere}, {agent: local, name: here, namespace: %[1]s}]
  leases: [{agent: etcd-main, selector: "test in (%[1]s, other)"}]`, r.namespace))
	must(t, errOf(admin.RESTClient().Post().AbsPath("/apis/kopf.dev/v1/namespaces", r.namespace, "kopfpeerings").Body(fmt.Appendf(nil,
		`{"apiVersion":"kopf.dev/v1","kind":"KopfPeering","metadata":{"name":"here"},"status":{"peer-0":{"priority":1,"lifetime":600,"lastseen":%q}}}`,
		metav1.Now().UTC().Format("2006-01-02T15:04:05.000000"))).DoRaw(ctx)))
	configMaps := admin.CoreV1().ConfigMaps(r.namespace)
	must(t, errOf(configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, metav1.CreateOptions{})))

	server := r.start("tenure", t.TempDir(), nil)
	bridge, operator := r.start("tenure-bridge", t.TempDir(), server), server.operator()
	for _, resource := range []string{"configmaps", "statefulsets.apps", "limitranges", "ingresses.networking.k8s.io"} {
		eventually(t, func() error {
			return saying(resource + ": serving")(bridge.probe(bridge.pod.Spec.Containers[0].ReadinessProbe))
		})
	}
	eventually(t, func() error {
		return saying("web")(operator("claim list --unowned --cluster prod --namespace " + r.namespace))
	})
	server.acquire("owner", &tenurev1.Object{Cluster: "prod", Kind: "ConfigMap", Namespace: r.namespace, Name: "web"})
	eventually(t, func() error {
		web, err := configMaps.Get(ctx, "web", metav1.GetOptions{})
		return saying("owner")(web.Labels["tenure.internal/agent"], err)
	})
	eventually(t, func() error {
		events, err := admin.CoreV1().Events(r.namespace).List(ctx, metav1.ListOptions{})
		return saying("OwnerChanged")(events.String(), err)
	})
	must(t, errOf(admin.CoordinationV1().Leases(r.namespace).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "etcd-0", Labels: map[string]string{"test": r.namespace}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("1:Leader"), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})))
	eventually(t, func() error { return saying("etcd-0")(operator("member list --agent etcd-main")) })
	eventually(t, func() error { return saying("peer-0")(operator("member list --agent local")) })

	wantError(t, errOf(r.as("tenure-bridge").CoreV1().Secrets(r.namespace).Get(ctx, "tenure-ca", metav1.GetOptions{})), "forbidden")
	r.checkRights("tenure-bridge", []string{
		"patch clusterkopfpeerings.kopf.dev everywhere", "get kopfpeerings.zalando.org here " + r.namespace, "get pods",
	}, []string{
		"list secrets", "create configmaps", "update configmaps", "delete configmaps", "list deployments.apps", "list pods",
		"patch leases.coordination.k8s.io", "list events", "create tokenreviews.authentication.k8s.io",
		"patch clusterkopfpeerings.kopf.dev another", "patch kopfpeerings.kopf.dev here default",
	})
	asBridge := server.cli(r.token("tenure-bridge", "tenure"))
	wantError(t, errOf(asBridge("agent apply owner")), "lacks the role operator")
	wantError(t, errOf(asBridge("claim run --cluster prod --agent owner Job/other -- true")), "may not")
}

func TestLeasesOfOneNamespaceNeedNoRightsElsewhere(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	r.install(fmt.Sprintf(`
bridge:
  enabled: true
  leases:
    - {agent: etcd-main, namespace: %[1]s, selector: etcd=main}
    - {agent: etcd-events, namespace: %[1]s, selector: etcd=events}`, r.namespace))
	r.checkRights("tenure-bridge",
		[]string{"list leases.coordination.k8s.io", "get pods"},
		[]string{"list leases.coordination.k8s.io any default", "get pods any default"})
	must(t, errOf(admin.CoordinationV1().Leases(r.namespace).Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "etcd-0", Labels: map[string]string{"etcd": "main"}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("1:Leader"), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})))
	server := r.start("tenure", t.TempDir(), nil)
	r.start("tenure-bridge", t.TempDir(), server)
	operator := server.operator()
	eventually(t, func() error { return saying("etcd-0")(operator("member list --agent etcd-main")) })
}
