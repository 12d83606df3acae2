package fights

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// timeline gives a detector writes at chosen times, which a real cluster cannot.
type timeline struct {
	*detector
	t    *testing.T
	kind schema.GroupKind
	now  time.Duration
}

func newTimeline(t *testing.T) *timeline {
	return &timeline{detector: newDetector(), t: t, kind: schema.GroupKind{Kind: "Widget"}}
}

// write has a manager that owns nothing write an object, so only the time of its entry shows who it was.
func (l *timeline) write(after time.Duration, kind watch.EventType, name, manager, text string) {
	l.now += after
	object := stage{T: l.t}.parse(text)
	if manager != "" {
		entries := []any{map[string]any{"manager": manager, "time": l.now.String()}}
		stage{T: l.t}.must(unstructured.SetNestedSlice(object.Object, entries, "metadata", "managedFields"))
	}
	l.observe(event{kind: kind, key: key{kind: &l.kind, name: name}, version: versionOf(&object), at: l.now})
}

func (l *timeline) want(want ...string) {
	l.t.Helper()
	var got []string
	for _, f := range l.fights() {
		got = append(got, fmt.Sprint(f.Object.Name, " ", summarize(f), " x", f.Reversals))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		l.t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyQuickSwingsCountUnderOneName(t *testing.T) {
	l := newTimeline(t)
	for i := range 20 {
		l.write(15*time.Second, watch.Modified, "slow", "autoscaler", fmt.Sprint("spec: {replicas: ", 3+i%2, "}"))
	}
	for i := range 20 { // One copy writes at each resync, and the other answers at once.
		l.write([]time.Duration{30 * time.Second, 50 * time.Millisecond}[i%2], watch.Modified, "quick", "operator", fmt.Sprint("spec: {replicas: ", 3+i%2, "}"))
	}
	l.want("quick FLAPPING spec.replicas by [operator] = [3 4] x18")
}

func TestASlowFightBetweenTwoNamesCounts(t *testing.T) {
	l := newTimeline(t)
	for i := range 5 {
		l.want()
		l.write(time.Hour, watch.Modified, "web", fmt.Sprint("writer-", i%2), fmt.Sprint("data: {mode: ", strings.Repeat("é", 1+200*(i%2)), "}"))
	}
	l.want("web OVERWRITTEN data.mode by [writer-0 writer-1] = [é " + strings.Repeat("é", maxValueRunes) + "...] x3")
}

func TestWhatOnlyFollowsAFightIsNoneItself(t *testing.T) {
	l := newTimeline(t)
	for i := range 20 {
		const parent = "{metadata: {uid: parent, generation: %d}, spec: {mode: m%d}, status: {mode: m%d}}"
		const child = "{metadata: {ownerReferences: [{uid: parent, controller: true}]}, spec: {mode: m%d}}"
		l.write(time.Millisecond, watch.Modified, "parent", fmt.Sprint("writer-", i%2), fmt.Sprintf(parent, i, i%2, (i+1)%2))
		l.write(time.Millisecond, watch.Modified, "parent", "controller", fmt.Sprintf(parent, i, i%2, i%2))
		l.write(time.Millisecond, watch.Modified, "child", "controller", fmt.Sprintf(child, i%2))
	}
	l.want("parent OVERWRITTEN spec.mode by [writer-0 writer-1] = [m0 m1] x18")
}

func TestAPhaseAtEachReconcileIsNoFight(t *testing.T) {
	l := newTimeline(t)
	for range 20 {
		l.write(2*time.Second, watch.Modified, "web", "operator", "status: {phase: Syncing}")
		l.write(time.Millisecond, watch.Modified, "web", "operator", "status: {phase: Ready}")
	}
	l.want()
}

func TestAListNamesNoWriter(t *testing.T) {
	l := newTimeline(t)
	for i := range 10 {
		l.write(time.Minute, listed, "web", fmt.Sprint("writer-", i%2), fmt.Sprint("data: {mode: m", i%2, "}"))
	}
	l.want()
}

func TestDeletedObjectsAreForgottenUnlessTheyWereFoughtOver(t *testing.T) {
	l := newTimeline(t)
	l.write(0, watch.Deleted, "unseen", "", "{}")
	for i, name := range []string{"job", "web", "web", "web", "web"} {
		l.write(time.Minute, watch.Added, name, "", fmt.Sprint("metadata: {uid: u", i, "}"))
		l.write(time.Minute, watch.Deleted, name, "", "{}")
	}
	l.forgetDeleted(l.now + 2*deletedMemory)
	l.want("web RECREATED (object) by [(unknown)] = [(absent) (present)] x6")
	if len(l.objects) != 1 {
		t.Errorf("%d objects are kept", len(l.objects))
	}
}

func TestAdviceFitsTheFight(t *testing.T) {
	for want, f := range map[string]Fight{
		"name no writer":     {Kind: Flapping, Writers: []string{Unknown}},
		"deletes what a":     {Kind: Recreated, Writers: []string{"a", Unknown}},
		"two copies of a":    {Kind: Flapping, Writers: []string{"a"}},
		"undoes what a":      {Kind: Overwritten, Writers: []string{"a", Unknown}},
		"is an autoscaler":   {Kind: Overwritten, Writers: []string{"a", "b"}, Field: "spec.replicas"},
		"no selector":        {Kind: Overwritten, Field: selection},
		"its writers (a, b)": {Kind: Overwritten, Writers: []string{"a", "b"}},
	} {
		if got := f.Advice(); !strings.Contains(got, want) {
			t.Errorf("got %q, want it to have %q", got, want)
		}
	}
}
