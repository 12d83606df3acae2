package mutant

import "github.com/tenure-cp/tenure/test/internal/check"

const rules = "server/internal/rules"

// OfSharing are the mutants of slots, queues and reservations, which the simulator must catch.
var OfSharing = []Mutant{
	{
		Name: "count of slots", file: rules + "/slots.go", Breaks: check.SlotLimit,
		remove: "len(taken) >= int(terms.Slots)", leave: "len(taken) > int(terms.Slots)",
	},
	{
		Name: "write of a slot's object", file: "server/internal/engine/decide/tx.go", Breaks: check.SlotOrWhole,
		remove: "tx.Touch(tx.Load(r.Object.Whole(), now), now)", leave: "",
	},
	{
		Name: "order of the queue", file: "store/internal/tables/queues.go", Breaks: check.NoOvertaking,
		remove: "cmp.Compare(a.arrival, b.arrival)", leave: "cmp.Compare(b.arrival, a.arrival)",
	},
	{
		Name: "clock of a reservation", file: "store/entry.go", Breaks: check.FullReservation,
		remove: "revision), r.ReserveFor)", leave: "revision), r.ReserveFor/4)",
	},
}
