// Package configpool lets all claims that have the same config share one decoded
// value. A decoded config takes many times its encoded size, and a policy gives its
// config to every object that it owns.
package configpool

import (
	"runtime"
	"sync"
	"weak"

	"google.golang.org/protobuf/types/known/structpb"
)

// Pool holds each config for as long as something else refers to it, so it needs no
// limit. Its zero value is ready, and it is safe for concurrent use.
type Pool struct {
	byID sync.Map // of weak.Pointer[structpb.Struct]
}

// Share returns the one config that has this ID, which must be a hash of its content.
// If there is none, it takes the one that create returns. Nobody may change the result.
func (p *Pool) Share(id string, create func() *structpb.Struct) *structpb.Struct {
	var created *structpb.Struct
	for {
		if stored, found := p.byID.Load(id); found {
			if config := stored.(weak.Pointer[structpb.Struct]).Value(); config != nil {
				return config
			}
			p.byID.CompareAndDelete(id, stored) // It has been collected, and its cleanup has yet to run.
		}
		if created == nil {
			created = create()
		}
		if created == nil {
			return nil
		}
		pointer := weak.Make(created)
		if _, lostRace := p.byID.LoadOrStore(id, pointer); !lostRace {
			runtime.AddCleanup(created, func(id string) { p.byID.CompareAndDelete(id, pointer) }, id)
			return created
		}
	}
}
