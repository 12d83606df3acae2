package kube

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-cp/tenure/agentclient"
)

// noVersion is a resourceVersion that no object has, since etcd's first write is revision 2.
// An apply that carries it creates a missing object, and conflicts with one that exists.
const noVersion = "1"

// write is one request on its way through the fence.
type write struct {
	*transport
	req     *http.Request
	route   route
	claim   *agentclient.Claim
	payload payload
}

// change writes to an object that exists. After a conflict it starts over, so the token is looked at again.
func (w *write) change() (*http.Response, error) {
	if resp, err := w.changeRemembered(); resp != nil || err != nil {
		return resp, err
	}
	var (
		conflict *http.Response // the last one, which was guarded by tried
		tried    string
	)
	for range maxAttempts {
		read, v, err := w.fence.readAndStamp(w.req.Context(), w.claim, w.target(), w.purpose())
		var resp *http.Response
		switch {
		case apierrors.IsConflict(err):
			continue
		case apierrors.IsNotFound(err) && read == "" && (tried == "" || tried == noVersion) && w.mayCreate():
			tried = noVersion
			resp, err = w.create(noVersion)
		case err != nil:
		case v.ResourceVersion == tried:
			return conflict, nil // it was about something else, such as another manager's fields
		case !w.payload.expects(v.UID, read):
			err = w.conflict("the object has been modified; please apply your changes to the latest version and try again")
		default:
			tried = v.ResourceVersion
			resp, err = w.sendGuarded(v)
		}
		if err != nil || resp.StatusCode != http.StatusConflict {
			return resp, err
		}
		if _, err := buffer(resp); err != nil {
			return nil, err
		}
		conflict = resp
	}
	return nil, w.conflict("others keep changing the object; try again")
}

func (w *write) purpose() purpose {
	if w.payload.dryRun {
		return toDryRun
	}
	return toWrite
}

// mayCreate reports whether the write is an apply that is meant to make its object, and not to bring one back.
func (w *write) mayCreate() bool {
	if !w.payload.apply || w.route.subresource != "" || !w.payload.expects("", "") {
		return false
	}
	existed := w.fence.markedUID(w.req.Context(), w.claim) != ""
	return !existed || !isClaimed(w.claim, w.identity())
}

func (w *write) create(resourceVersion string) (*http.Response, error) {
	id := w.identity()
	if id.Kind == "" {
		return nil, apierrors.NewBadRequest("the object does not say what it is; set its apiVersion and kind")
	}
	want, err := w.fence.admitNew(w.req.Context(), w.claim, id)
	if err != nil {
		return nil, err
	}
	v := version{marks: want.over(nil)}
	v.ResourceVersion = resourceVersion
	resp, err := w.send(w.payload.guard(v))
	if err != nil || resp.StatusCode != http.StatusCreated || w.payload.dryRun {
		return resp, err
	}
	body, err := buffer(resp)
	if err != nil {
		return nil, err
	}
	var made metav1.PartialObjectMetadata
	if kjson.Unmarshal(body, &made) == nil {
		w.fence.noteMarked(w.req.Context(), w.claim, want, &made)
	}
	return resp, nil
}

// identity names the object that a create or an apply would make.
func (w *write) identity() agentclient.Object {
	name := w.route.name
	if name == "" {
		name = w.payload.name
	}
	return w.fence.identity(schema.GroupKind{Group: w.route.Group, Kind: w.payload.kind}, w.route.namespace, name)
}

// target is the object itself, which has the labels that a subresource may lack.
func (w *write) target() remote {
	u := *w.req.URL
	u.RawQuery, u.RawPath = "", ""
	if w.route.subresource != "" {
		u.Path = strings.TrimSuffix(u.Path, "/"+w.route.subresource)
	}
	return remote{send: w.next.RoundTrip, url: u.String(), header: w.req.Header}
}

func (w *write) send(body []byte) (*http.Response, error) {
	req := w.req.Clone(w.req.Context())
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if req.Header.Get("Content-Type") == "" {
		req.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	return w.next.RoundTrip(req)
}

func (w *write) conflict(why string) error {
	return apierrors.NewConflict(w.route.GroupResource, w.route.name, errors.New(why))
}

// buffer reads a response to its end, which frees the connection, and leaves it ready to be read again.
func buffer(resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("read the reply: %w", err)
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return body, nil
}
