package fights

import (
	"context"
	"errors"
	"fmt"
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
	Skipped []string // resources
}

// run is one call of [Watch].
type run struct {
	Config
	began   time.Time
	listing chan struct{}
	events  chan event
	notes   chan string
	opened  chan opening
}

// opening is how the first list and watch of a resource went.
type opening struct {
	resource resource
	err      error
}

// Watch looks for fights until the time is up or ctx ends. It fails only if it can watch nothing.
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
	r := &run{
		Config: cfg, began: time.Now(), listing: make(chan struct{}, listsAtOnce),
		events: make(chan event), notes: make(chan string), opened: make(chan opening, len(resources)),
	}
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, resource := range resources {
		followers.Go(func() {
			f := r.newFollower(client, resource)
			changes, err := f.open(ctx)
			if ctx.Err() != nil {
				return
			}
			r.opened <- opening{resource, err}
			if err == nil {
				f.follow(ctx, changes)
			}
		})
	}
	return r.collect(ctx, len(resources))
}

func (r *run) note(ctx context.Context, text string) {
	select {
	case r.notes <- text:
	case <-ctx.Done():
	}
}

func (r *run) collect(ctx context.Context, resources int) (report Report, err error) {
	var (
		detector = newDetector()
		openings []opening
		since    time.Time // when the last resource was opened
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
		case text := <-r.notes:
			r.Observer.Note(text)
		case opened := <-r.opened:
			if openings = append(openings, opened); len(openings) < resources {
				continue
			}
			if report.Skipped, err = r.announce(openings, len(detector.objects)); err != nil {
				return Report{}, err
			}
			if since = time.Now(); r.For > 0 {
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
	report.Fights, report.Objects, report.Watched = detector.fights(), len(detector.objects), watched()
	return report, nil
}

// announce says what is watched and what is not.
func (r *run) announce(openings []opening, objects int) (skipped []string, err error) {
	slices.SortFunc(openings, func(a, b opening) int { return strings.Compare(a.resource.String(), b.resource.String()) })
	var forbidden []string
	for _, o := range openings {
		if o.err == nil {
			continue
		}
		skipped = append(skipped, o.resource.String())
		if apierrors.IsForbidden(o.err) {
			forbidden = append(forbidden, o.resource.String())
		} else {
			r.Observer.Note(fmt.Sprintf("skipping %s: %v", o.resource, o.err))
		}
	}
	if len(forbidden) > 0 {
		r.Observer.Note("skipping what you are forbidden to list and watch: " + strings.Join(forbidden, ", "))
	}
	if len(skipped) == len(openings) {
		return nil, errors.New("there is nothing left to watch; if your rights are for one namespace, give it with -n")
	}
	r.Observer.Note(fmt.Sprintf("watching %d objects of %d resources", objects, len(openings)-len(skipped)))
	return skipped, nil
}
