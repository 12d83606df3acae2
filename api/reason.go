package api

import "google.golang.org/grpc/codes"

// Reason tells errors apart. It is the reason of their google.rpc.ErrorInfo.
type Reason string

// The reasons for errors. docs/reference/api.md says when each is given.
const (
	ReasonInvalidArgument  Reason = "INVALID_ARGUMENT"
	ReasonLimitExceeded    Reason = "LIMIT_EXCEEDED"
	ReasonClaimHeld        Reason = "CLAIM_HELD"
	ReasonClaimDraining    Reason = "CLAIM_DRAINING"
	ReasonNotAssigned      Reason = "NOT_ASSIGNED"
	ReasonSourceConflict   Reason = "SOURCE_CONFLICT"
	ReasonEtagMismatch     Reason = "ETAG_MISMATCH"
	ReasonStaleToken       Reason = "STALE_TOKEN"
	ReasonBatchAborted     Reason = "BATCH_ABORTED"
	ReasonMemberNameInUse  Reason = "MEMBER_NAME_IN_USE"
	ReasonLeaseEnded       Reason = "LEASE_ENDED"
	ReasonMemberPaused     Reason = "MEMBER_PAUSED"
	ReasonModeMismatch     Reason = "MODE_MISMATCH"
	ReasonPolicyOwned      Reason = "POLICY_OWNED"
	ReasonAgentInUse       Reason = "AGENT_IN_USE"
	ReasonSetMismatch      Reason = "SET_MISMATCH"
	ReasonFormatTooOld     Reason = "FORMAT_TOO_OLD"
	ReasonNotFound         Reason = "NOT_FOUND"
	ReasonCursorExpired    Reason = "CURSOR_EXPIRED"
	ReasonRateLimited      Reason = "RATE_LIMITED"
	ReasonQuotaExceeded    Reason = "QUOTA_EXCEEDED"
	ReasonStoreFull        Reason = "STORE_FULL"
	ReasonWatchTooSlow     Reason = "WATCH_TOO_SLOW"
	ReasonStoreUnavailable Reason = "STORE_UNAVAILABLE"
	ReasonUnauthenticated  Reason = "UNAUTHENTICATED"
	ReasonPermissionDenied Reason = "PERMISSION_DENIED"
	ReasonInternal         Reason = "INTERNAL"
)

// Code returns the gRPC code that goes with the reason.
func (r Reason) Code() codes.Code {
	switch r {
	case ReasonInvalidArgument, ReasonLimitExceeded:
		return codes.InvalidArgument
	case ReasonClaimHeld, ReasonClaimDraining, ReasonNotAssigned,
		ReasonSourceConflict, ReasonEtagMismatch, ReasonStaleToken, ReasonBatchAborted:
		return codes.Aborted
	case ReasonMemberNameInUse:
		return codes.AlreadyExists
	case ReasonLeaseEnded, ReasonMemberPaused, ReasonModeMismatch, ReasonPolicyOwned, ReasonAgentInUse, ReasonSetMismatch, ReasonFormatTooOld:
		return codes.FailedPrecondition
	case ReasonNotFound:
		return codes.NotFound
	case ReasonCursorExpired:
		return codes.OutOfRange
	case ReasonRateLimited, ReasonQuotaExceeded, ReasonStoreFull, ReasonWatchTooSlow:
		return codes.ResourceExhausted
	case ReasonStoreUnavailable:
		return codes.Unavailable
	case ReasonUnauthenticated:
		return codes.Unauthenticated
	case ReasonPermissionDenied:
		return codes.PermissionDenied
	case ReasonInternal:
		return codes.Internal
	default:
		return codes.Unknown
	}
}
