package reconcile

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/store"
)

// raiseDelay lets an older replica that is only restarting come back before the format shuts it out.
const raiseDelay = time.Minute

// newFormatPass returns a pass that raises the store's format, once every replica in the election has agreed to that for long enough.
func (r *Reconciler) newFormatPass() pass {
	agreedSince := time.Now()
	return func(ctx context.Context, s *store.Snapshot) error {
		if !r.cfg.Store.MayRaiseFormat(s) {
			agreedSince = time.Now()
		}
		if time.Since(agreedSince) < raiseDelay {
			return nil
		}
		if err := r.cfg.Store.RaiseFormat(ctx); err != nil {
			return err
		}
		agreedSince = time.Now()
		r.cfg.Logger.Info("raised the store's format, which older releases cannot open")
		return nil
	}
}
