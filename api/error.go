package api

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// ErrorDomain is the domain of every google.rpc.ErrorInfo that Tenure sends.
const ErrorDomain = "tenure"

// Error is a refusal or failure with a [Reason]. It survives the trip through a
// gRPC status. The facts that do not apply to its reason are empty.
type Error struct {
	Reason  Reason
	Message string // the cause, and what to do next

	Field      string        // the request's field at fault
	Agent      string        // the agent in the way
	MemberName string        // the member in the way
	Source     string        // the source that the claim has
	Ticket     string        // gives a repeated acquire its place in the queue back
	RetryAfter time.Duration // when to try again
}

// Errorf returns an error with a reason and a formatted message.
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Invalid says that a field is malformed. The message continues a sentence that starts with the field.
func Invalid(field, format string, args ...any) *Error {
	return &Error{Reason: ReasonInvalidArgument, Field: field, Message: field + " " + fmt.Sprintf(format, args...)}
}

// OverLimit says that a field is too long or has too many items, in the manner of [Invalid].
func OverLimit(field, format string, args ...any) *Error {
	return &Error{Reason: ReasonLimitExceeded, Field: field, Message: field + " " + fmt.Sprintf(format, args...)}
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Is reports whether target is an [*Error] with the same reason.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Reason == e.Reason
}

// facts ties the keys of ErrorInfo's metadata to the fields that they carry.
func (e *Error) facts() map[string]*string {
	return map[string]*string{"field": &e.Field, "agent": &e.Agent, "memberName": &e.MemberName, "source": &e.Source, "ticket": &e.Ticket}
}

// GRPCStatus returns the error as gRPC sends it.
func (e *Error) GRPCStatus() *status.Status {
	info := &errdetails.ErrorInfo{Domain: ErrorDomain, Reason: string(e.Reason), Metadata: map[string]string{}}
	for key, fact := range e.facts() {
		if *fact != "" {
			info.Metadata[key] = *fact
		}
	}
	details := []protoadapt.MessageV1{info}
	if e.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(e.RetryAfter)})
	}
	bare := status.New(e.Reason.Code(), e.Message)
	if full, err := bare.WithDetails(details...); err == nil {
		return full
	}
	return bare
}

// Proto returns the error as a batch's result carries it.
func (e *Error) Proto() *tenurev1.Error {
	s := e.GRPCStatus().Proto()
	return &tenurev1.Error{Code: s.GetCode(), Message: s.GetMessage(), Details: s.GetDetails(), Reason: string(e.Reason)}
}

// ErrorFromProto is the inverse of [Error.Proto].
func ErrorFromProto(p *tenurev1.Error) *Error {
	if e, ok := fromStatus(status.FromProto(&spb.Status{Code: p.GetCode(), Message: p.GetMessage(), Details: p.GetDetails()})); ok {
		return e
	}
	return &Error{Reason: Reason(p.GetReason()), Message: p.GetMessage()}
}

// AsError finds an [*Error] in err's chain, or in the status of a gRPC call to Tenure.
func AsError(err error) (*Error, bool) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e, true
	}
	if s, ok := status.FromError(err); ok {
		return fromStatus(s)
	}
	return nil, false
}

// ReasonOf returns the reason that [AsError] finds in err, or "" if there is none.
func ReasonOf(err error) Reason {
	if e, ok := AsError(err); ok {
		return e.Reason
	}
	return ""
}

func fromStatus(s *status.Status) (*Error, bool) {
	e := &Error{Message: s.Message()}
	for _, detail := range s.Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			if d.GetDomain() != ErrorDomain {
				continue
			}
			e.Reason = Reason(d.GetReason())
			for key, fact := range e.facts() {
				*fact = d.GetMetadata()[key]
			}
		case *errdetails.RetryInfo:
			e.RetryAfter = d.GetRetryDelay().AsDuration()
		}
	}
	if e.Reason == "" {
		return nil, false
	}
	return e, true
}

// FormatTooOld refuses a field that a store in format 1 cannot keep.
func FormatTooOld(field string) *Error {
	return &Error{Reason: ReasonFormatTooOld, Field: field, Message: field + " needs a store in format 2, and this one is in format 1; " +
		"upgrade every server, run them without --keep-format, and wait a minute"}
}
