package kube

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// transport fences the writes that pass through it.
type transport struct {
	fence *Fence
	next  http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the connections beneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || req.Method == http.MethodHead {
		// Over a WebSocket, a command is run with a GET.
		if r, err := parseRoute(strings.TrimPrefix(req.URL.Path, t.fence.prefix)); err == nil && r.session() {
			return nil, r.unguarded()
		}
		return t.next.RoundTrip(req)
	}
	resp, err := t.write(req)
	// As a response, a refusal reaches the caller as the API server's own would, and is retried like one.
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return respond(req, refusal.ErrStatus), nil
	}
	return resp, err
}

func (t *transport) write(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		var err error
		body, err = io.ReadAll(req.Body)
		if err := errors.Join(err, req.Body.Close()); err != nil {
			return nil, err
		}
	}
	route, err := parseRoute(strings.TrimPrefix(req.URL.Path, t.fence.prefix))
	if err != nil {
		return nil, err
	}
	w := &write{transport: t, req: req, route: route}
	if route.review() || route.events() && scope.EventsPass(req.Context()) {
		return w.send(body)
	}
	if w.claim, err = claimOf(req.Context()); err != nil {
		return nil, err
	}
	if w.payload, err = parsePayload(req, route, body); err != nil {
		return nil, err
	}
	if route.name == "" {
		return w.create("")
	}
	return w.change()
}

func respond(req *http.Request, status metav1.Status) *http.Response {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	body, code := encode(status), int(status.Code)
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		header.Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	return &http.Response{
		Status: fmt.Sprint(code, " ", http.StatusText(code)), StatusCode: code, Request: req,
		Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}
