package main

import (
	"context"
	"fmt"
	"html"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pageReconciler knows nothing of Tenure.
type pageReconciler struct{ client.Client }

func (r *pageReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var page Page
	if err := r.Get(ctx, request.NamespacedName, &page); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	file := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: page.Namespace, Name: page.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r, file, func() error {
		file.Data = map[string]string{"index.html": fmt.Sprintf("<h1>%s</h1><p>%s</p>", html.EscapeString(page.Spec.Title), html.EscapeString(page.Spec.Text))}
		return ctrl.SetControllerReference(&page, file, r.Scheme())
	})
	if err != nil || page.Status.ObservedGeneration == page.Generation {
		return ctrl.Result{}, err
	}
	page.Status.ObservedGeneration = page.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &page)
}
