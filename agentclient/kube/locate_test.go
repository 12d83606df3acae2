package kube_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient/kube"
)

func TestAStampFindsEverySortOfObjectBelowAPathPrefix(t *testing.T) {
	t.Parallel()
	const prefix = "/clusters/root:org"
	w := newWorld(t)
	target, err := url.Parse(apiServer.RESTConfig().Host)
	ok(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(apiServer.RESTConfig())
	ok(t, err)
	front := httptest.NewServer(http.StripPrefix(prefix, proxy))
	defer front.Close()
	a := w.join("a", adoptAll, func(config *kube.Config) {
		config.REST = &rest.Config{Host: front.URL + prefix}
		config.REST.ContentType = runtime.ContentTypeProtobuf
	})

	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "web"}}
	ok(t, errorOf(w.plain.CoreV1().ConfigMaps(w.ns).Create(w.ctx, configMap, metav1.CreateOptions{})))
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: w.ns + ": needs #escaping?"}}
	ok(t, errorOf(w.plain.RbacV1().ClusterRoles().Create(w.ctx, role, metav1.CreateOptions{})))
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}

	for _, obj := range []kube.Object{configMap, namespace, w.existing("web", nil), role} {
		ctx, claim := a.hold(obj)
		ok(t, a.Stamp(ctx, obj))
		a.wantMarks(obj, claim, false)
	}
}
