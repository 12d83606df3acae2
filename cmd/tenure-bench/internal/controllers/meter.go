package controllers

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// traffic is what a controller has exchanged with the API server. Watches count as bytes, and not as calls.
type traffic struct {
	Bytes, Gets, Lists, Writes int64
}

func (t traffic) calls() int64 { return t.Gets + t.Lists + t.Writes }

func (t traffic) plus(times int64, other traffic) traffic {
	return traffic{t.Bytes + times*other.Bytes, t.Gets + times*other.Gets, t.Lists + times*other.Lists, t.Writes + times*other.Writes}
}

// meter counts the requests that pass through a transport, and the bytes of all their replies' bodies.
type meter struct {
	bytes, gets, lists, writes atomic.Int64
}

func (m *meter) read() traffic {
	return traffic{m.bytes.Load(), m.gets.Load(), m.lists.Load(), m.writes.Load()}
}

func (m *meter) wrap(next http.RoundTripper) http.RoundTripper { return meteredTransport{m, next} }

type meteredTransport struct {
	*meter
	next http.RoundTripper
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	switch path := request.URL.Path; {
	case request.Method != http.MethodGet:
		t.writes.Add(1)
	case request.URL.Query().Has("watch"):
	case strings.HasSuffix(path, "/configmaps"), strings.HasSuffix(path, "/secrets"):
		t.lists.Add(1)
	default:
		t.gets.Add(1)
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = meteredBody{response.Body, &t.bytes}
	}
	return response, err
}

type meteredBody struct {
	io.ReadCloser
	bytes *atomic.Int64
}

func (b meteredBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.bytes.Add(int64(n))
	return n, err
}
