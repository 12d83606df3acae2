package main

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

func newScheme() (*runtime.Scheme, error) {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Site{}, &SiteList{}, &Page{}, &PageList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme, clientgoscheme.AddToScheme(scheme)
}

// Site is what a user writes. It gets a Deployment, and a Page for each of its pages.
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec struct {
		Pages map[string]string `json:"pages,omitempty"`
	} `json:"spec"`
	Status struct {
		Published int `json:"published"`
	} `json:"status"`
}

// Page is one page of a Site. It gets a ConfigMap with its HTML.
type Page struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec struct {
		Title string `json:"title"`
		Text  string `json:"text"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
	} `json:"status"`
}

// SiteList is a list of Sites.
type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Site `json:"items"`
}

// PageList is a list of Pages.
type PageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Page `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (s *Site) DeepCopyObject() runtime.Object {
	c := *s
	c.ObjectMeta, c.Spec.Pages = *s.DeepCopy(), maps.Clone(s.Spec.Pages)
	return &c
}

// DeepCopyObject implements runtime.Object.
func (p *Page) DeepCopyObject() runtime.Object {
	c := *p
	c.ObjectMeta = *p.DeepCopy()
	return &c
}

// DeepCopyObject implements runtime.Object.
func (l *SiteList) DeepCopyObject() runtime.Object {
	return &SiteList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: deepCopies(l.Items)}
}

// DeepCopyObject implements runtime.Object.
func (l *PageList) DeepCopyObject() runtime.Object {
	return &PageList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: deepCopies(l.Items)}
}

func deepCopies[Item any, Pointer interface {
	*Item
	runtime.Object
}](items []Item) []Item {
	copies := slices.Clone(items)
	for i := range copies {
		copies[i] = *Pointer(&items[i]).DeepCopyObject().(Pointer)
	}
	return copies
}
