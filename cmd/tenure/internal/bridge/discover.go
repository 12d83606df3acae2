package bridge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// discover finds a resource's version and kind. It asks about the resource's own group alone,
// since discovery of the whole cluster fails or stalls when any one group does.
func (b *Bridge) discover(ctx context.Context, r Resource) (schema.GroupVersionKind, error) {
	versions, err := b.versionsOf(ctx, r)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	hint := "install it, or write it as PLURAL.GROUP, as in deployments.apps"
	for _, version := range versions {
		gv := schema.GroupVersion{Group: r.Group, Version: version}
		root := dynamic.LegacyAPIPathResolverFunc(gv.WithKind(""))
		var list metav1.APIResourceList
		err := b.discovery.Get().AbsPath(root, gv.String()).MaxRetries(0).Do(ctx).Into(&list)
		if err != nil && !apierrors.IsNotFound(err) {
			// Falling back on another version would change every fingerprint.
			return schema.GroupVersionKind{}, fmt.Errorf("discover %s for %s: %w", gv, r, err)
		}
		for _, found := range list.APIResources {
			switch {
			case found.Name == r.Resource && slices.Contains(found.Verbs, "list") && slices.Contains(found.Verbs, "watch"):
				return gv.WithKind(found.Kind), nil
			case found.Name == r.Resource:
				return schema.GroupVersionKind{}, fmt.Errorf("%s cannot be listed and watched; take it out of --resources", r)
			case strings.Contains(found.Name, "/"): // a subresource
			case strings.EqualFold(found.Kind, r.Resource) || slices.Contains(found.ShortNames, r.Resource):
				hint = fmt.Sprintf("write %q", Resource{Group: r.Group, Resource: found.Name})
			}
		}
	}
	name := r.String()
	if r.Version != "" {
		name += " in version " + r.Version
	}
	return schema.GroupVersionKind{}, stateError{absent, fmt.Errorf("the cluster has no resource %s; %s", name, hint)}
}

// versionsOf returns the versions to look in, the preferred one first.
func (b *Bridge) versionsOf(ctx context.Context, r Resource) ([]string, error) {
	switch {
	case r.Version != "":
		return []string{r.Version}, nil
	case r.Group == "":
		return []string{"v1"}, nil
	}
	var group metav1.APIGroup
	err := b.discovery.Get().AbsPath("/apis", r.Group).MaxRetries(0).Do(ctx).Into(&group)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("discover group %s for %s: %w", r.Group, r, err)
	}
	var versions []string
	for _, v := range group.Versions {
		if v.Version == group.PreferredVersion.Version {
			versions = slices.Insert(versions, 0, v.Version)
		} else {
			versions = append(versions, v.Version)
		}
	}
	return versions, nil
}
