package fights

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// listsAtOnce bounds the pages that are in memory, and the load on the API server.
const listsAtOnce = 4

// Config says what to watch.
type Config struct {
	Kube      *rest.Config
	Resources []string // none means the usual ones, and all custom ones
	Namespace string   // empty means all
	Selector  string   // of labels
	// For counts from when every resource has been listed. Zero watches until the context ends.
	For      time.Duration
	Observer Observer
}

// Observer hears of a watch while it runs, always from the goroutine that called [Watch].
type Observer interface {
	Found(Fight)
	// Note says what is watched, and what cannot be.
	Note(text string)
	// Progress is called a few times a second. watched is zero until every resource has been listed.
	Progress(objects int, watched time.Duration)
}

// Report is what a watch has found.
type Report struct {
	Fights  []Fight
	Objects int
	Watched time.Duration
	Skipped []string // the resources that were not being watched at the end
}

// run is one call of [Watch].
type run struct {
	Config
	began   time.Time
	listing chan struct{}
	events  chan event
	sights  chan sight
}

// sight says that a resource is watched, or why it is not.
type sight struct {
	resource string
	err      error
}

// Watch looks for fights until the time is up or ctx ends. It fails if it can watch nothing, at first
// or at the end. The report then has what it found until then.
func Watch(ctx context.Context, cfg Config) (Report, error) {
	cfg.Kube = rest.CopyConfig(cfg.Kube)
	cfg.Kube.QPS, cfg.Kube.WarningHandler = -1, rest.NoWarnings{}
	resources, err := cfg.choose()
	if err != nil {
		return Report{}, err
	}
	client, err := dynamic.NewForConfig(cfg.Kube)
	if err != nil {
		return Report{}, err
	}
	r := &run{Config: cfg, began: time.Now(), listing: make(chan struct{}, listsAtOnce), events: make(chan event), sights: make(chan sight)}
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, resource := range resources {
		followers.Go(func() {
			f := r.newFollower(client, resource)
			changes, err := f.open(ctx)
			f.tell(ctx, err)
			if err == nil {
				f.follow(ctx, changes)
			}
		})
	}
	return r.collect(ctx, len(resources))
}

func (r *run) collect(ctx context.Context, resources int) (Report, error) {
	var (
		detector = newDetector()
		failures = map[string]error{} // nil for a resource that is watched
		since    time.Time            // when the last resource was listed
		timeUp   <-chan time.Time
	)
	watched := func() time.Duration {
		if since.IsZero() {
			return 0
		}
		return time.Since(since)
	}
	progress, sweep := time.Tick(time.Second/4), time.Tick(time.Minute)
	for running := true; running; {
		select {
		case e := <-r.events:
			for _, fight := range detector.observe(e) {
				r.Observer.Found(fight)
			}
		case s := <-r.sights:
			if before, known := failures[s.resource]; known && before == nil && s.err != nil {
				r.Observer.Note(fmt.Sprintf("cannot watch %s, and will keep trying: %v", s.resource, s.err))
			}
			failures[s.resource] = s.err
			if !since.IsZero() || len(failures) < resources {
				continue
			}
			if err := r.announce(failures, len(detector.objects)); err != nil {
				return Report{}, err
			}
			since = time.Now()
			if r.For > 0 {
				timeUp = time.After(r.For)
			}
		case <-progress:
			r.Observer.Progress(len(detector.objects), watched())
		case <-sweep:
			detector.forgetDeleted(time.Since(r.began))
		case <-timeUp:
			running = false
		case <-ctx.Done():
			running = false
		}
	}
	report := Report{Fights: detector.fights(), Objects: len(detector.objects), Watched: watched(), Skipped: unwatched(failures)}
	if len(report.Skipped) == resources {
		return report, fmt.Errorf("lost the cluster, so there may be fights that were not seen: %w", failures[report.Skipped[0]])
	}
	return report, nil
}

func unwatched(failures map[string]error) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(failures)), func(resource string) bool { return failures[resource] == nil })
}

// announce says what is watched and what is not.
func (r *run) announce(failures map[string]error, objects int) error {
	skipped := unwatched(failures)
	var forbidden []string
	for _, resource := range skipped {
		if apierrors.IsForbidden(failures[resource]) {
			forbidden = append(forbidden, resource)
		} else {
			r.Observer.Note(fmt.Sprintf("skipping %s: %v", resource, failures[resource]))
		}
	}
	if len(forbidden) > 0 {
		r.Observer.Note("skipping what you are forbidden to list and watch: " + strings.Join(forbidden, ", "))
	}
	if len(skipped) == len(failures) {
		return errors.New("there is nothing left to watch; if your rights are for one namespace, give it with -n")
	}
	r.Observer.Note(fmt.Sprintf("watching %d objects of %d resources", objects, len(failures)-len(skipped)))
	return nil
}
