package ctrl_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurectrl "github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// EchoReconciler copies a ConfigMap's "want" to its "have". It knows nothing of Tenure.
type EchoReconciler struct{ client.Client }

func (r *EchoReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var object corev1.ConfigMap
	if err := r.Get(ctx, request.NamespacedName, &object); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if object.Data["have"] == object.Data["want"] {
		return reconcile.Result{}, nil
	}
	object.Data["have"] = object.Data["want"]
	return reconcile.Result{}, r.Update(ctx, &object)
}

func setUpSharded(mgr manager.Manager, tenure *agentclient.Client, pod string) error {
	member, err := tenurectrl.Join(mgr, tenure, agentclient.MemberConfig{Agent: "echo", Name: pod, Mode: tenurev1.Agent_SHARDED})
	if err != nil {
		return err
	}
	guard, err := member.Guard(&corev1.ConfigMap{}, tenurectrl.Options{Adopt: tenurectrl.AdoptAll})
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&corev1.ConfigMap{}).
		WithOptions(controller.Options{NewQueue: guard.NewQueue}).
		WatchesRawSource(guard.Source()).
		Complete(guard.Wrap(&EchoReconciler{Client: guard.Client()}))
}

func electThroughTenure(options *manager.Options, tenure *agentclient.Client, pod string) {
	options.LeaderElection = true
	options.LeaderElectionResourceLockInterface = kube.NewLock(tenure, "echo-leader", pod)
}

func addReadiness(mgr manager.Manager, member *tenurectrl.Member) error {
	return mgr.AddReadyzCheck("tenure", member.CheckReady)
}
