package main

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2" //nolint:revive // Ginkgo is meant to be used so.
	. "github.com/onsi/gomega"    //nolint:revive // So is Gomega.
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/tenure-cp/tenure/agentclient"
	tenurectrl "github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

// This is the suite that kubebuilder would scaffold, with Tenure added.
func TestWithEnvtestAndGinkgo(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Sites")
}

var user client.Client

func program(name string) string {
	path, err := kubetest.Program(context.Background(), name)
	Expect(err).NotTo(HaveOccurred())
	return path
}

var _ = BeforeSuite(func() {
	env := &envtest.Environment{CRDDirectoryPaths: []string{"crds.yaml"}, ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: time.Minute}
	env.CRDInstallOptions.MaxTime = time.Minute
	GinkgoTB().Setenv("TEST_ASSET_ETCD", program("etcd"))
	GinkgoTB().Setenv("TEST_ASSET_KUBE_APISERVER", program("kube-apiserver"))
	apiServer := env.ControlPlane.GetAPIServer()
	apiServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none") // for a machine with no network
	cluster, err := env.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)

	server := servertest.Start(GinkgoTB())
	tenure, err := agentclient.New(agentclient.Config{Endpoints: []string{server.GRPCAddr()}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(tenure.Close)

	scheme, err := newScheme()
	Expect(err).NotTo(HaveOccurred())
	options := ctrl.Options{Scheme: scheme}
	options.Metrics.BindAddress = "0"
	mgr, err := ctrl.NewManager(cluster, options)
	Expect(err).NotTo(HaveOccurred())
	user = mgr.GetClient()

	member, err := tenurectrl.Join(mgr, tenure, agentclient.MemberConfig{Agent: "sites", Name: "test", Mode: tenurev1.Agent_SHARDED})
	Expect(err).NotTo(HaveOccurred())
	Expect(addControllers(mgr, member)).To(Succeed())

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }()
	DeferCleanup(func() error { cancel(); return <-stopped })
})

var _ = It("publishes a Site's pages", func(ctx SpecContext) {
	web := site(1)
	web.Spec.Pages = map[string]string{"home": "Hello"}
	Expect(user.Create(ctx, web)).To(Succeed())
	Eventually(func() (int, error) {
		err := user.Get(ctx, client.ObjectKeyFromObject(web), web)
		return web.Status.Published, err
	}).WithTimeout(time.Minute).Should(Equal(1))
})
