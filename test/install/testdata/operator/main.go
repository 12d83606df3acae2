// Operator is a small controller-runtime program that uses Tenure. .ci/kubernetes builds it on several versions.
package main

import (
	"context"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurectrl "github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

func main() {
	if err := run(ctrl.SetupSignalHandler(), os.Getenv("HOSTNAME")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, pod string) error {
	tenure, err := agentclient.New(agentclient.Config{Endpoints: os.Args[1:]})
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		LeaderElection: true, LeaderElectionResourceLockInterface: kube.NewLock(tenure, "operator-leader", pod),
	})
	if err != nil {
		return err
	}
	member, err := tenurectrl.Join(mgr, tenure, agentclient.MemberConfig{Agent: "operator", Name: pod})
	if err != nil {
		return err
	}
	guard, err := member.Guard(&corev1.ConfigMap{}, tenurectrl.Options{Adopt: tenurectrl.AdoptAll})
	if err != nil {
		return err
	}
	reconciler := reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, guard.Client().Get(ctx, request.NamespacedName, &corev1.ConfigMap{})
	})
	err = ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).WatchesRawSource(guard.Source()).Complete(guard.Wrap(reconciler))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
