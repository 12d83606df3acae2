package main

import (
	"context"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// siteUID names the label that a Site's pods and Pages have.
const siteUID = "example.com/site"

// siteReconciler knows nothing of Tenure.
type siteReconciler struct{ client.Client }

func (r *siteReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Site
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // the garbage collector removes the children
	}
	if err := r.keepServer(ctx, &site); err != nil {
		return ctrl.Result{}, err
	}
	published, err := r.keepPages(ctx, &site)
	if err != nil || published == site.Status.Published {
		return ctrl.Result{}, err
	}
	site.Status.Published = published
	return ctrl.Result{}, r.Status().Update(ctx, &site)
}

func (r *siteReconciler) keepServer(ctx context.Context, site *Site) error {
	server := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r, server, func() error {
		own := labels.Set{siteUID: string(site.UID)}
		server.Spec.Selector = metav1.SetAsLabelSelector(own)
		server.Spec.Template.Labels = labels.Merge(site.Labels, own) // the fence leaves the Site's marks out
		if len(server.Spec.Template.Spec.Containers) == 0 {
			server.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Image: "nginx"}}
		}
		return ctrl.SetControllerReference(site, server, r.Scheme())
	})
	return err
}

// keepPages returns how many of the Site's pages are up to date.
func (r *siteReconciler) keepPages(ctx context.Context, site *Site) (published int, err error) {
	var pages PageList
	if err := r.List(ctx, &pages, client.InNamespace(site.Namespace), client.MatchingLabels{siteUID: string(site.UID)}); err != nil {
		return 0, err
	}
	missing := maps.Clone(site.Spec.Pages)
	for _, page := range pages.Items {
		text, wanted := missing[page.Spec.Title]
		delete(missing, page.Spec.Title)
		switch {
		case !wanted:
			err = client.IgnoreNotFound(r.Delete(ctx, &page))
		case page.Spec.Text != text:
			page.Spec.Text = text
			err = r.Update(ctx, &page)
		case page.Status.ObservedGeneration == page.Generation:
			published++
		}
		if err != nil {
			return 0, err
		}
	}
	for title, text := range missing {
		page := &Page{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, GenerateName: site.Name + "-", Labels: labels.Set{siteUID: string(site.UID)}}}
		page.Spec.Title, page.Spec.Text = title, text
		if err := ctrl.SetControllerReference(site, page, r.Scheme()); err != nil {
			return 0, err
		}
		if err := r.Create(ctx, page); err != nil {
			return 0, err
		}
	}
	return published, nil
}
