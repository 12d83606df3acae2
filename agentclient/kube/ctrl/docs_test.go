package ctrl_test

import (
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/quotes"
)

func TestGuideQuotesTheExamples(t *testing.T) {
	t.Parallel()
	quotes.Check(t, "controller.md", "example_test.go")
}

// With leader election on, the standby must stay out of the agent, or its share would be left out.
func TestGuideRunsWithALeaderAndAStandby(t *testing.T) {
	w := newWorld(t)
	start := func(pod string) (manager.Manager, func()) {
		options := manager.Options{LeaderElectionReleaseOnCancel: true, RetryPeriod: new(100 * time.Millisecond)}
		electThroughTenure(&options, w.operator, pod)
		mgr := w.newManager(options)
		w.must(setUpSharded(mgr, w.operator, pod))
		return mgr, w.run(mgr)
	}
	serves := func(pod string, names ...string) {
		for _, name := range names {
			w.create(name)
			w.await(pod+" reconciles "+name, func() bool { return w.get(name).Data["have"] == "1" && w.claim(name).GetMemberName() == pod })
		}
	}
	_, stopFirst := start("first")
	serves("first", "a")
	second, _ := start("second")
	serves("first", "b", "c", "d", "e", "f", "g")
	select {
	case <-second.Elected():
		t.Fatal("both managers lead")
	default:
	}
	stopFirst()
	serves("second", "h")
}
