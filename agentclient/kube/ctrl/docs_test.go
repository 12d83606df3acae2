package ctrl_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

func TestGuideQuotesTheExamples(t *testing.T) {
	t.Parallel()
	guide, err := os.ReadFile("../../../docs/guides/controller.md")
	if err != nil {
		t.Fatal(err)
	}
	examples, err := os.ReadFile("example_test.go")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(guide, -1)
	if len(blocks) == 0 {
		t.Fatal("the guide has no Go code")
	}
	for _, block := range blocks {
		if !strings.Contains(strings.ReplaceAll(string(examples), "\t", ""), strings.ReplaceAll(string(block[1]), "\t", "")) {
			t.Errorf("the examples lack this code from the guide:\n%s", block[1])
		}
	}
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
