package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/quotes"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

const (
	asOperator  = "RUN_SITEOPERATOR"
	holderLabel = "tenure.internal/holder.sites"
	siteCount   = 24
	pagesEach   = 2
)

// TestMain lets the test run itself as the operator.
func TestMain(m *testing.M) {
	if os.Getenv(asOperator) != "" {
		go func() { // standard input ends when the test does, however that happens
			_, _ = os.Stdin.Read(make([]byte, 1))
			os.Exit(1)
		}()
		main()
		return
	}
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

func TestGuidesQuoteTheExample(t *testing.T) {
	quotes.Check(t, "operator.md", "main.go")
	quotes.Check(t, "controller-tests.md", "suite_test.go")
}

type fleet struct {
	*testing.T
	user       client.WithWatch
	server     *servertest.Server
	tenure     *agentclient.Client
	kubeconfig string
	replicas   map[string]*exec.Cmd
	edition    int
}

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{T: t, server: servertest.Start(t), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), replicas: map[string]*exec.Cmd{}}
	cluster, err := kubetest.Start(t.Context(), kubetest.Config{})
	f.must(err)
	t.Cleanup(cluster.Stop)
	_, err = envtest.InstallCRDs(cluster.RESTConfig(), envtest.CRDInstallOptions{Paths: []string{"crds.yaml"}, MaxTime: time.Minute})
	f.must(err)
	f.must(cluster.StartControllers(t.Context(), "garbage-collector-controller", "deployment-controller"))
	f.must(cluster.WriteKubeconfig(f.kubeconfig, ""))
	scheme, err := newScheme()
	f.must(err)
	user, err := client.NewWithWatch(cluster.RESTConfig(), client.Options{Scheme: scheme})
	f.must(err)
	f.user = user
	f.tenure, err = agentclient.New(agentclient.Config{Endpoints: []string{f.server.GRPCAddr()}})
	f.must(err)
	t.Cleanup(func() { f.tenure.Close() })
	return f
}

func (f *fleet) start(name string) {
	cmd := exec.Command(os.Args[0], "-name", name, "-tenure", f.server.GRPCAddr(), "-ttl", "6s", "-kubeconfig", f.kubeconfig)
	var log strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), asOperator+"=1"), &log
	_, err := cmd.StdinPipe()
	f.must(err)
	f.must(cmd.Start())
	f.replicas[name] = cmd
	f.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if text := log.String(); f.Failed() || strings.Contains(text, "DATA RACE") || strings.Contains(text, "panic") {
			f.Errorf("the log of %s ends:\n%s", name, text[max(0, len(text)-6000):])
		}
	})
}

func (f *fleet) signal(name string, signal syscall.Signal) {
	f.must(f.replicas[name].Process.Signal(signal))
}

// edit gives every page a new text.
func (f *fleet) edit() {
	f.edition++
	patch := fmt.Appendf(nil, `{"spec":{"pages":{"home":"edition %d","news":"edition %[1]d"}}}`, f.edition)
	for i := range siteCount {
		f.must(f.user.Patch(f.Context(), site(i), client.RawPatch(types.MergePatchType, patch)))
	}
}

func site(i int) *Site {
	return &Site{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("site-", i), Labels: map[string]string{"team": "web"}}}
}

func (f *fleet) list(lists ...client.ObjectList) {
	for _, list := range lists {
		f.must(f.user.List(f.Context(), list, client.InNamespace("default")))
	}
}

// await polls until problem returns "".
func (f *fleet) await(problem func() string) {
	f.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(300 * time.Millisecond) {
		last := problem()
		if last == "" {
			return
		}
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting, since %s", last)
		}
	}
}

// awaitShared waits until all is up to date, and each Site is with one of the named replicas, with all that it has made.
func (f *fleet) awaitShared(names ...string) {
	f.Helper()
	f.await(func() string {
		var sites SiteList
		var pages PageList
		var files corev1.ConfigMapList
		var servers appsv1.DeploymentList
		f.list(&sites, &pages, &files, &servers)
		if len(pages.Items) != siteCount*pagesEach || len(files.Items) != len(pages.Items) || len(servers.Items) != siteCount {
			return fmt.Sprintf("there are %d Pages, %d ConfigMaps and %d Deployments", len(pages.Items), len(files.Items), len(servers.Items))
		}
		holders := map[string]string{} // by the object's name
		for claim, err := range f.tenure.ListClaims(f.Context(), agentclient.ClaimFilter{State: tenurev1.Claim_HELD}) {
			f.must(err)
			holders[claim.GetObject().GetName()] = claim.GetMemberName()
		}
		if busy := slices.Compact(slices.Sorted(maps.Values(holders))); !slices.Equal(busy, names) {
			return fmt.Sprintf("the holders are %v, and not %v", busy, names)
		}
		var all []client.Object
		for i := range sites.Items {
			if site := &sites.Items[i]; site.Status.Published != pagesEach {
				return fmt.Sprintf("%s has published %d pages", site.Name, site.Status.Published)
			}
			all = append(all, &sites.Items[i], &servers.Items[i])
		}
		for i := range pages.Items {
			if file := &files.Items[i]; !strings.Contains(file.Data["index.html"], fmt.Sprintf("edition %d<", f.edition)) {
				return fmt.Sprintf("%s has %v", file.Name, file.Data)
			}
			all = append(all, &pages.Items[i], &files.Items[i])
		}
		for _, obj := range all {
			label, owner := obj.GetLabels()[holderLabel], metav1.GetControllerOf(obj)
			if label != holders[obj.GetName()] || owner != nil && label != holders[owner.Name] {
				return fmt.Sprintf("the %T %s is labelled for %q, apart from its holder or its parent's", obj, obj.GetName(), label)
			}
		}
		return ""
	})
}

// watchPages fails the test if a Page is made twice, or if a write comes under a token that has been replaced.
func (f *fleet) watchPages() (stop func()) {
	var pages PageList
	f.list(&pages)
	watcher, err := watchtools.NewRetryWatcher(pages.ResourceVersion, &cache.ListWatch{WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) {
		return f.user.Watch(context.Background(), &PageList{}, &client.ListOptions{Raw: &options})
	}})
	f.must(err)
	var watching sync.WaitGroup
	watching.Go(func() {
		tokens := map[string]int64{}
		for event := range watcher.ResultChan() {
			page, ok := event.Object.(*Page)
			if !ok || event.Type != watch.Modified {
				f.Errorf("%s: %v; the reconciler has missed one of its Pages", event.Type, event.Object)
				continue
			}
			for _, label := range []string{kube.TokenLabel, "tenure.internal/parent-token"} {
				token, _ := strconv.ParseInt(page.Labels[label], 10, 64)
				if before := tokens[page.Name+label]; token < before {
					f.Errorf("the %s of %s fell from %d to %d", label, page.Name, before, token)
				}
				tokens[page.Name+label] = token
			}
		}
	})
	stop = sync.OnceFunc(func() { watcher.Stop(); watching.Wait() })
	f.Cleanup(stop)
	return stop
}

func TestTheOperatorGoesThroughARollingUpdateAKillAndAFreeze(t *testing.T) {
	f := newFleet(t)
	for _, name := range []string{"a", "b", "c"} {
		f.start(name)
	}
	for i := range siteCount {
		f.must(f.user.Create(t.Context(), site(i)))
	}
	f.edit()
	f.awaitShared("a", "b", "c")
	stopWatching := f.watchPages()

	for _, name := range []string{"a", "b", "c"} {
		f.start(name + "2")
		f.edit()
		f.signal(name, syscall.SIGTERM)
		f.must(f.replicas[name].Wait())
	}
	f.awaitShared("a2", "b2", "c2")

	f.edit()
	f.signal("a2", syscall.SIGKILL)
	f.awaitShared("b2", "c2")

	// It is frozen in the middle of its work, and wakes up with an older edition to write.
	f.edit()
	f.signal("b2", syscall.SIGSTOP)
	f.edit()
	f.awaitShared("c2")
	f.signal("b2", syscall.SIGCONT)
	f.awaitShared("b2", "c2")
	stopWatching()

	var sets appsv1.ReplicaSetList
	f.await(func() string {
		if f.list(&sets); len(sets.Items) < siteCount {
			return "a Deployment has no ReplicaSet"
		}
		return ""
	})
	if len(sets.Items) != siteCount || sets.Items[0].Labels["team"] != "web" {
		t.Errorf("there are %d ReplicaSets for %d Sites, with labels such as %v; no pod should have rolled", len(sets.Items), siteCount, sets.Items[0].Labels)
	}

	f.must(f.user.DeleteAllOf(t.Context(), &Site{}, client.InNamespace("default")))
	f.await(func() string {
		var files corev1.ConfigMapList
		if f.list(&files); len(files.Items) > 0 {
			return "the garbage collector has left ConfigMaps"
		}
		for claim, err := range f.tenure.ListClaims(t.Context(), agentclient.ClaimFilter{}) {
			return fmt.Sprint("a claim is left: ", claim, err)
		}
		return ""
	})
}
