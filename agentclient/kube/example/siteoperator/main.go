// Siteoperator is an operator with two controllers, whose replicas share its objects and each cache only their share.
// A Site gets a Deployment and some Pages, and each Page gets a ConfigMap. Only this file knows of Tenure.
//
// Apply crds.yaml, and run any number of copies:
//
//	go run ./agentclient/kube/example/siteoperator -name one
package main

import (
	"flag"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/tenure-cp/tenure/agentclient"
	tenurectrl "github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func main() {
	config := agentclient.MemberConfig{Agent: "sites", Mode: tenurev1.Agent_SHARDED}
	var options ctrl.Options
	endpoints := flag.String("tenure", "127.0.0.1:7420", "Tenure's gRPC addresses, with commas between")
	flag.StringVar(&config.Name, "name", os.Getenv("HOSTNAME"), "the name of this replica")
	flag.DurationVar(&config.TTL, "ttl", 0, "how long its objects wait for it after a crash (default 15s)")
	flag.StringVar(&options.Metrics.BindAddress, "metrics", "0", "where to serve /metrics, or 0 for nowhere")
	flag.StringVar(&options.HealthProbeBindAddress, "probes", "0", "where to serve /readyz, or 0 for nowhere")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(strings.Split(*endpoints, ","), config, options); err != nil {
		ctrl.Log.Error(err, "Stopped")
		os.Exit(1)
	}
}

func run(endpoints []string, config agentclient.MemberConfig, options ctrl.Options) error {
	tenure, err := agentclient.New(agentclient.Config{Endpoints: endpoints})
	if err != nil {
		return err
	}
	defer tenure.Close()
	cluster, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	cluster.QPS = -1 // the API server's own fairness limits it
	if options.Scheme, err = newScheme(); err != nil {
		return err
	}
	options.NewCache = tenurectrl.ShardedCache(config, &Site{}, &Page{}, &appsv1.Deployment{}, &corev1.ConfigMap{})
	mgr, err := ctrl.NewManager(cluster, options)
	if err != nil {
		return err
	}
	member, err := tenurectrl.Join(mgr, tenure, config)
	if err != nil {
		return err
	}
	if err := mgr.AddReadyzCheck("tenure", member.CheckReady); err != nil {
		return err
	}
	if err := addControllers(mgr, member); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

func addControllers(mgr ctrl.Manager, member *tenurectrl.Member) error {
	sites, err := member.Guard(&Site{}, tenurectrl.Options{
		Adopt:  tenurectrl.AdoptAll,
		Weight: func(site client.Object) int32 { return int32(len(site.(*Site).Spec.Pages)) },
	})
	if err != nil {
		return err
	}
	pages, err := member.Guard(&Page{}, tenurectrl.Options{AdoptChildren: true})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).For(&Site{}).Owns(&Page{}).Owns(&appsv1.Deployment{}).
		WithOptions(controller.Options{NewQueue: sites.NewQueue}).WatchesRawSource(sites.Source()).
		Complete(sites.Wrap(&siteReconciler{sites.Client()}))
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Page{}).Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{NewQueue: pages.NewQueue}).WatchesRawSource(pages.Source()).
		Complete(pages.Wrap(&pageReconciler{pages.Client()}))
}
