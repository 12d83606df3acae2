package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// state is how one part of the bridge is doing.
type state string

const (
	starting    state = "starting"
	serving     state = "serving"
	absent      state = "absent"
	forbidden   state = "forbidden"
	unavailable state = "unavailable"
)

// stateError is an error with the state that it puts a part in.
type stateError struct {
	state state
	error
}

// kubeError names what the bridge was doing, and so which permission it may lack.
func kubeError(verb, resource string, err error) error {
	if apierrors.IsForbidden(err) {
		return stateError{forbidden, fmt.Errorf("the bridge may not %s %s; grant that in its ClusterRole: %w", verb, resource, err)}
	}
	return fmt.Errorf("%s %s: %w", verb, resource, err)
}

type partHealth struct {
	state   state
	message string
	job     bool // a resource or a task, as opposed to labels or Events
}

// health shows the state of each part: in the log, at /readyz and /metrics, and in the member's report.
type health struct {
	member *agentclient.Member
	log    *slog.Logger

	mu    sync.Mutex
	parts map[string]partHealth // nil on standby
}

func (h *health) activate(jobs []Task) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.parts = map[string]partHealth{}
	for _, job := range jobs {
		h.parts[job.Name] = partHealth{state: starting, job: true}
	}
	h.report()
}

func (h *health) standBy() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.parts = nil
	h.report()
}

// noteResult records how a part's latest try went. A fault that lasts is logged once.
func (h *health) noteResult(part string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before, known := h.parts[part]
	now := partHealth{state: serving, job: before.job}
	if err != nil {
		now.state, now.message = unavailable, err.Error()
		if f, ok := errors.AsType[stateError](err); ok {
			now.state = f.state
		}
	}
	if !known && err == nil {
		return
	}
	h.parts[part] = now
	if now.state == before.state {
		return
	}
	if err != nil {
		h.log.Warn(string(now.state)+"; trying again", "part", part, "error", err)
	} else {
		h.log.Info(string(serving), "part", part)
	}
	h.report()
}

// current returns how each part is doing, or nil on standby.
func (h *health) current() map[string]partHealth {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.parts)
}

// report needs the lock.
func (h *health) report() {
	const room = 4 << 10 // for each state; a report over the server's limit would fail every heartbeat
	attributes := map[string]string{}
	for _, part := range slices.Sorted(maps.Keys(h.parts)) {
		key := string(h.parts[part].state)
		if list := attributes[key] + "," + part; len(list) <= room {
			attributes[key] = strings.TrimPrefix(list, ",")
		}
	}
	if err := h.member.SetReport(&tenurev1.Report{Attributes: attributes}); err != nil {
		h.log.Warn("cannot report the bridge's state", "error", err)
	}
}

// readiness does not ask that every part works: one broken API group must not fail a rollout.
func (h *health) readiness(ctx context.Context) (ready bool, text string) {
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := h.member.WaitRegistered(ctx); err != nil {
		return false, "not registered with Tenure\n"
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.parts == nil {
		return true, "standby\n"
	}
	lines := []string{"active"}
	for _, part := range slices.Sorted(maps.Keys(h.parts)) {
		c := h.parts[part]
		ready = ready || c.job && c.state == serving
		lines = append(lines, output.Escape(strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", part, c.state, c.message), ": ")))
	}
	return ready, strings.Join(lines, "\n") + "\n"
}

func (h *health) handler(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, true, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ready, text := h.readiness(r.Context())
		answer(w, ready, text)
	})
	return mux
}

func answer(w http.ResponseWriter, ok bool, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = w.Write([]byte(text)) // It fails only if the caller has left.
}
