package rules

import (
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// TimeReservation notes when a claim that can run out begins to be RESERVED. Every write ends with it.
// A hold that has lapsed counts from the write that stores that, which can only make its reservation longer.
func TimeReservation(r Record, now time.Time) {
	if r.ReserveFor != 0 && r.Reservation == nil && r.State() == tenurev1.Claim_RESERVED {
		r.Reservation = &storev1.Reservation{Deadline: now.UnixMilli() + r.ReserveFor}
	}
}

// EndReservation frees a claim that has been RESERVED for as long as it may. The caller checks that it has.
func EndReservation(r Record, now time.Time) (changed bool) {
	if r.Reservation == nil {
		return false
	}
	r.Sticky = false
	r.drop(tenurev1.Claim_RESERVATION_ENDED, "", now)
	return true
}

// checkCanRunOut refuses a limit on the reservation of a claim with a source, which must stay with its agent for good.
func (r Record) checkCanRunOut(reserveFor int64) error {
	if reserveFor == 0 || r.Source == "" {
		return nil
	}
	return api.Invalid("reserveFor", "cannot be given, because the claim on %s has the source %q, which keeps it for good", r.Object, r.Source)
}
