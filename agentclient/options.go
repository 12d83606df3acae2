package agentclient

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/api"
)

// AcquireOption sets a term of a new claim, or how to ask for it. An object that the
// agent owns already keeps its terms; change them with [Claim.Update].
type AcquireOption func(*want)

// Sticky makes the agent keep the object when the hold ends, so that only its members may acquire it.
// An acquire that fails without a refusal may have been granted, and then leaves the object reserved.
func Sticky() AcquireOption { return func(w *want) { w.Item.Sticky = true } }

// Source names what the object is made from. That makes the claim sticky for good, and
// whoever names another source gets [ErrSourceConflict].
func Source(source string) AcquireOption { return func(w *want) { w.Item.Source = source } }

// Priority sets the claim's priority.
func Priority(priority int32) AcquireOption { return func(w *want) { w.Item.Priority = priority } }

// WithConfig stores settings with the claim, which only the agent interprets.
func WithConfig(config *structpb.Struct) AcquireOption {
	return func(w *want) { w.Item.Config = config }
}

// ShardKey keeps the claim with the member that has the agent's other claims with this key. It
// is refused unless the claim is shared out: the agent is SHARDED, and the claim [Sticky] or a policy's.
func ShardKey(key string) AcquireOption { return func(w *want) { w.Item.ShardKey = key } }

// Weight sets what the claim counts for in a member's share: from 1, the default, to 1,000,000.
func Weight(weight int32) AcquireOption { return func(w *want) { w.Item.Weight = weight } }

// Slots asks for one of the object's slots, which is granted while fewer than n are taken. The claim's object names the slot.
// A member has at most one slot of an object, and the object itself and its slots exclude each other. So release the slot
// before you wait for the object; [Member.Do] keeps it, as it does any hold. To ask again, name the object without its slot.
func Slots(n int32) AcquireOption {
	return func(w *want) { w.Item.Slots, w.forSlot = n, true }
}

// ReserveFor is [Sticky], but frees the claim once no member of the agent has held it for d. Zero asks for neither.
func ReserveFor(d time.Duration) AcquireOption {
	return func(w *want) { w.Item.ReserveFor = durationpb.New(d) }
}

// Wait waits up to d in the object's queue, which is in order of [Priority] and then of arrival. It may exceed the
// server's limit for one call, and keeps its place if a server fails.
func Wait(d time.Duration) AcquireOption { return func(w *want) { w.wait = d } }

// Preempt takes the object from any policy, even one by which the member holds it already, or
// from a direct claim of strictly lower [Priority]. The call waits while the
// holder drains, for no longer than [Wait] if that is given. If it gives up, the request is
// cancelled, though the drain goes on. An atomic batch refuses it.
func Preempt() AcquireOption { return func(w *want) { w.Item.Preempt = true } }

// want is what the options of one acquire fill in.
type want struct {
	holds.Want
	wait    time.Duration
	forSlot bool
}

// newWant refuses whatever would make a request unreadable, since it may share one with other callers'.
func newWant(object Object, options []AcquireOption) *holds.Want {
	w := &want{}
	w.Object = object
	w.Item.Object = object.Proto()
	for _, option := range options {
		option(w)
	}
	if w.wait > 0 {
		w.Until = time.Now().Add(w.wait)
	}
	w.Err = w.validate()
	if w.Err == nil {
		w.Item.Config, w.Err = copyConfig(w.Item.GetConfig())
	}
	return &w.Want
}

func (w *want) validate() error {
	if err := w.Object.ValidateWanted(); err != nil {
		return err
	}
	if err := api.ValidateText("source", w.Item.GetSource(), api.MaxSourceBytes); err != nil {
		return err
	}
	if err := api.ValidateText("shardKey", w.Item.GetShardKey(), api.MaxShardKeyBytes); err != nil {
		return err
	}
	if w.forSlot && w.Item.GetSlots() < 1 { // the server would take 0 for the object itself
		return api.Invalid("slots", "is %d, and must be from 1 to %d", w.Item.GetSlots(), api.MaxSlots)
	}
	if w.wait < 0 {
		return api.Invalid("wait", "is %s; give a duration that is not negative", w.wait)
	}
	return nil
}

// copyConfig makes a copy that can be sent after its caller has returned, and that a server
// can decode. The server checks the exact limits, item by item.
func copyConfig(config *structpb.Struct) (*structpb.Struct, error) {
	if config == nil {
		return nil, nil
	}
	wire, err := proto.Marshal(config)
	if err != nil {
		return nil, api.Invalid("config", "cannot be sent (%v); write it in UTF-8", err)
	}
	if len(wire) > batchLimits.Bytes {
		return nil, api.OverLimit("config", "is %d bytes long and the limit is %d; shorten it", len(wire), api.MaxConfigBytes)
	}
	const messagesPerLevel = 4 // a struct, an entry and a value, and one to spare
	copied := &structpb.Struct{}
	if (proto.UnmarshalOptions{RecursionLimit: messagesPerLevel * api.MaxConfigDepth}).Unmarshal(wire, copied) != nil {
		return nil, api.OverLimit("config", "is more than %d levels deep; flatten it", api.MaxConfigDepth)
	}
	return copied, nil
}
