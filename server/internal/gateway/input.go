package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/limit"
)

// discardBytes is how much of an oversized body is read and dropped. A caller that
// is still sending when the connection closes sees a reset, and not the error.
const discardBytes = 16 * api.MaxRequestBytes

// input is what a request carries besides its path. A POST has all of its
// fields in the body, and any other method has them in the query.
type input struct {
	post   bool
	exempt bool // from limits
	body   []byte
	query  url.Values
}

type inputKey struct{}

// captureInput moves the body and the query out of the request and into its
// context, for [bindingConn]. The generated handlers would drop unknown
// parameters, and reduce a decoding error to text.
func captureInput(next runtime.HandlerFunc) runtime.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, params map[string]string) {
		in, err := readInput(r)
		if err != nil {
			writeError(w, withReason(err))
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), inputKey{}, in))
		r.Body, r.Form, r.PostForm = http.NoBody, url.Values{}, url.Values{}
		next(w, r, params)
	}
}

func readInput(r *http.Request) (input, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, api.MaxRequestBytes+1))
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return input{}, refusal
	}
	if err != nil {
		return input{}, api.Invalid("body", "could not be read (%v); send it again", err)
	}
	if len(body) > api.MaxRequestBytes {
		_, _ = io.CopyN(io.Discard, r.Body, discardBytes) // the answer is the same however it ends
		return input{}, limit.ErrTooLarge
	}
	if !utf8.ValidString(r.URL.Path) {
		return input{}, api.Invalid("path", "is not valid UTF-8")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return input{}, api.Invalid("query", "is malformed (%v); percent-encode its values", err)
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	return input{post: r.Method == http.MethodPost, exempt: limit.Exempt(r), body: body, query: query}, nil
}

// bind fills in a request, which so far holds only the fields from the path.
func (in input) bind(request proto.Message) error {
	hasBody := len(in.body) > 0 && string(in.body) != "{}"
	if !in.post {
		if hasBody {
			return api.Invalid("body", "is read only in a POST; give this route's fields as query parameters")
		}
		return bindQuery(request, in.query)
	}
	if err := refuseQuery(in.query); err != nil {
		return err
	}
	if !hasBody {
		return nil
	}
	if refusal := limit.CheckJSON(request.ProtoReflect().Descriptor(), in.body); refusal != nil {
		return refusal
	}
	fromPath := proto.Clone(request)
	if err := bindBody(request, in.body); err != nil {
		return err
	}
	proto.Merge(request, fromPath)
	return nil
}
