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

// Pool keeps each config for as long as something else refers to it, so it needs no
// limit. Its zero value is ready, and it is safe for concurrent use.
type Pool struct {
	mu   sync.Mutex
	byID map[string]weak.Pointer[structpb.Struct]
}

// Share returns the one config that has this ID, which must be a hash of its content.
// If there is none, the given config becomes that one. Nobody may change the result.
func (p *Pool) Share(id string, config *structpb.Struct) *structpb.Struct {
	p.mu.Lock()
	defer p.mu.Unlock()
	if shared := p.byID[id].Value(); shared != nil {
		return shared
	}
	if p.byID == nil {
		p.byID = map[string]weak.Pointer[structpb.Struct]{}
	}
	p.byID[id] = weak.Make(config)
	runtime.AddCleanup(config, p.forget, id)
	return config
}

// forget removes a config that has been collected, unless an equal one has taken its place.
func (p *Pool) forget(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID[id].Value() == nil {
		delete(p.byID, id)
	}
}
