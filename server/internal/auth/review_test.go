package auth

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/test/kubetest"
)

func TestServiceAccountsOnARealAPIServer(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := kubetest.Start(ctx, kubetest.Config{})
	check(err)
	stop := sync.OnceFunc(cluster.Stop)
	defer stop()
	check(cluster.WriteKubeconfig(filepath.Join(dir, "kubeconfig"), ""))
	file := filepath.Join(dir, "auth.yaml")
	check(os.WriteFile(file, []byte("kubernetes: {kubeconfig: kubeconfig}\nbindings: [{role: reader, serviceAccounts: [kube-system/kept, kube-system/deleted]}]"), 0o600))
	gate, err := New(Config{File: file, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	var ahead time.Duration
	gate.rights.Get().reviewer.now = func() time.Time { return time.Now().Add(ahead) }

	accounts := corev1client.NewForConfigOrDie(cluster.RESTConfig()).ServiceAccounts("kube-system")
	for _, name := range []string{"kept", "deleted", "unbound"} {
		_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		check(err)
	}
	issue := func(name string, audiences ...string) string {
		reply, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}, metav1.CreateOptions{})
		check(err)
		return reply.Status.Token
	}
	reasonFor := func(token string) api.Reason {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		check(err)
		request.Header.Set("Authorization", "Bearer "+token)
		return api.ReasonOf(gate.CheckHTTP(request, "page", Reader))
	}
	expect := func(what, token string, want api.Reason) {
		t.Helper()
		if got := reasonFor(token); got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}

	kept, deleted, unused := issue("kept", "tenure"), issue("deleted", "tenure"), issue("kept", "tenure", "other")
	expect("a bound account", deleted, "")
	expect("an unbound account", issue("unbound", "tenure"), api.ReasonPermissionDenied)
	expect("a token for the API server", issue("kept"), api.ReasonUnauthenticated)
	expect("a token for another service", issue("kept", "other"), api.ReasonUnauthenticated)
	expect("a token cut short", kept[:len(kept)-4], api.ReasonUnauthenticated)
	expect("the cluster's administrator", cluster.RESTConfig().BearerToken, api.ReasonUnauthenticated)

	check(accounts.Delete(ctx, "deleted", metav1.DeleteOptions{}))
	// Kubernetes has a cache of its own. Our clock stays within the grace, so that only its answer can end the loop.
	for ahead = 0; reasonFor(deleted) != api.ReasonUnauthenticated; ahead += verdictTTL {
		if time.Sleep(time.Second); ahead > outageGrace*2/3 {
			t.Fatal("a deleted account's token still works")
		}
	}

	expect("before an outage", kept, "")
	stop()
	expect("a cached verdict", kept, "")
	expect("a new token in an outage", unused, api.ReasonStoreUnavailable)
	ahead += outageGrace / 2
	expect("early in an outage", kept, "")
	ahead += outageGrace / 2
	expect("late in an outage", kept, api.ReasonStoreUnavailable)
}
