package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// payload is the body of a write.
type payload struct {
	// guard returns the body with v's uid, resourceVersion and marks in place of its own.
	guard func(v version) []byte

	uid             types.UID // the caller's own guards, if any
	resourceVersion string
	kind, name      string
	apply, dryRun   bool
}

// expects reports whether the caller's own guards allow this version. To the API server, "0" is no guard.
func (p payload) expects(uid types.UID, resourceVersion string) bool {
	return (p.uid == "" || p.uid == uid) &&
		(p.resourceVersion == "" || p.resourceVersion == "0" || p.resourceVersion == resourceVersion)
}

func parsePayload(req *http.Request, r route, body []byte) (payload, error) {
	media, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	plain, post := media == runtime.ContentTypeJSON || media == "", req.Method == http.MethodPost
	labelled := r.subresource != "scale"
	p := payload{apply: media == string(types.ApplyYAMLPatchType), dryRun: req.URL.Query().Has("dryRun")}
	var err error
	switch {
	case r.name == "" && !post:
		return p, fmt.Errorf("%w: it goes to all %s at once; list them and write each", ErrUnfenced, r.GroupResource)
	case r.subresource == "proxy", r.name != "" && post && r.subresource != "eviction":
		return p, r.unguarded()
	case plain && req.Method == http.MethodDelete:
		err = p.parseDelete(req, body)
	case plain && r.subresource == "eviction":
		err = p.parseEviction(body)
	case plain:
		err = p.parseObject(body, labelled, false)
	case p.apply:
		if body, err = yaml.ToJSON(body); err == nil {
			err = p.parseObject(body, labelled, false)
		}
	case media == string(types.MergePatchType), media == string(types.StrategicMergePatchType):
		err = p.parseObject(body, labelled, true)
	case media == string(types.JSONPatchType):
		err = p.parseJSONPatch(body, labelled)
	default:
		return p, fmt.Errorf("%w: its body is %s; keep the ContentType that Fence.RESTConfig sets", ErrUnfenced, media)
	}
	if err != nil && !errors.Is(err, ErrUnfenced) {
		err = apierrors.NewBadRequest(fmt.Sprintf("the body of the write is malformed: %v", err))
	}
	return p, err
}

// parseObject reads a whole object, or with merge, a patch in the shape of one.
func (p *payload) parseObject(body []byte, labelled, merge bool) error {
	var object, metadata, labels fields
	if err := errors.Join(
		object.parse(body), metadata.parse(object["metadata"]), labels.parse(metadata["labels"]),
		object.get("kind", &p.kind), metadata.get("name", &p.name),
		metadata.get("uid", &p.uid), metadata.get("resourceVersion", &p.resourceVersion),
	); err != nil {
		return err
	}
	if merge && (string(object["metadata"]) == null || object.deletes() || metadata.deletes()) {
		return errWholeMetadata
	}
	dropsAll := merge && (string(metadata["labels"]) == null || labels.deletes())
	delete(object, "metadata")
	p.guard = func(v version) []byte {
		if v.ResourceVersion != "" {
			metadata["resourceVersion"] = encode(v.ResourceVersion)
		}
		if v.UID != "" {
			metadata["uid"] = encode(v.UID)
		}
		if dropsAll {
			clear(labels)
			for label := range v.Labels {
				labels[label] = json.RawMessage(null)
			}
		}
		if labelled {
			maps.DeleteFunc(labels, func(label string, _ json.RawMessage) bool { return marks.Is(label) })
			for label, value := range v.marks {
				labels[label] = encode(value)
			}
			metadata["labels"] = encode(labels)
		}
		guarded := fields{"metadata": encode(metadata)}
		for name, field := range object {
			guarded[name] = v.withoutNewCopies(field)
		}
		return encode(guarded)
	}
	return nil
}

var errWholeMetadata = fmt.Errorf("%w: it replaces the whole of metadata; patch the fields within it", ErrUnfenced)

func (p *payload) parseDelete(req *http.Request, body []byte) error {
	if len(body) == 0 { // the API server reads options from the query only while there is no body
		var options metav1.DeleteOptions
		if err := metascheme.ParameterCodec.DecodeParameters(req.URL.Query(), metav1.SchemeGroupVersion, &options); err != nil {
			return err
		}
		body = encode(options)
	}
	return p.parseDeleteOptions(body)
}

func (p *payload) parseDeleteOptions(body []byte) error {
	var (
		options, preconditions fields
		dryRun                 []string
	)
	if err := errors.Join(
		options.parse(body), preconditions.parse(options["preconditions"]), options.get("dryRun", &dryRun),
		preconditions.get("uid", &p.uid), preconditions.get("resourceVersion", &p.resourceVersion),
	); err != nil {
		return err
	}
	p.dryRun = p.dryRun || len(dryRun) > 0
	p.guard = func(v version) []byte {
		options["preconditions"] = encode(metav1.Preconditions{UID: &v.UID, ResourceVersion: &v.ResourceVersion})
		return encode(options)
	}
	return nil
}

func (p *payload) parseEviction(body []byte) error {
	var eviction fields
	if err := errors.Join(eviction.parse(body), p.parseDeleteOptions(eviction["deleteOptions"])); err != nil {
		return err
	}
	options := p.guard
	p.guard = func(v version) []byte {
		eviction["deleteOptions"] = options(v)
		return encode(eviction)
	}
	return nil
}
