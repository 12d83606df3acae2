package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// remote is one URL of the API server, for the requests that the fence makes by itself.
type remote struct {
	send   func(*http.Request) (*http.Response, error)
	url    string
	header http.Header // the credentials of the write that they are made for, if any
}

// call sends a GET, or a merge patch. A refusal is an *apierrors.StatusError.
func (r remote) call(ctx context.Context, method string, patch []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.url, bytes.NewReader(patch))
	if err != nil {
		return nil, err
	}
	if r.header != nil {
		req.Header = r.header.Clone()
	}
	req.Header.Set("Accept", runtime.ContentTypeJSON)
	req.Header.Del("Accept-Encoding") // so that net/http decompresses
	if patch != nil {
		req.Header.Set("Content-Type", string(types.MergePatchType))
		req.URL.RawQuery = "fieldManager=" + marks.FieldManager
	}
	resp, err := r.send(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode == http.StatusOK {
		return body, err
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Status == metav1.StatusFailure {
		return nil, &apierrors.StatusError{ErrStatus: status}
	}
	return nil, apierrors.NewGenericServerResponse(resp.StatusCode, method, schema.GroupResource{}, "", string(body), 0, true)
}

func (r remote) object(ctx context.Context, method string, patch []byte) (v version, err error) {
	if v.body, err = r.call(ctx, method, patch); err != nil {
		return v, err
	}
	if err := kjson.Unmarshal(v.body, &v.PartialObjectMetadata); err != nil {
		return v, fmt.Errorf("read %s: %w", r.url, err)
	}
	if v.UID == "" || v.ResourceVersion == "" {
		return v, fmt.Errorf("%w: %s has no uid or no resourceVersion; use a plain client", ErrUnfenced, r.url)
	}
	return v, nil
}
