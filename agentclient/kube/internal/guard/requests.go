package guard

import "sync"

// requests remembers what the controller has asked for, which is all that the guard knows of its predicates.
type requests struct {
	mu      sync.Mutex
	asked   map[Key]struct{} // for as long as the object is in the cache
	running map[Key]int
}

func (r *requests) begin(key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked[key] = struct{}{}
	r.running[key]++
}

func (r *requests) end(key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running[key]--
	if r.running[key] == 0 {
		delete(r.running, key)
	}
}

func (r *requests) lookUp(key Key) (asked, running bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, asked = r.asked[key]
	return asked, r.running[key] > 0
}

// forgetUnless looks at the cache under the lock. An object that returns after that look is asked for anew.
func (r *requests) forgetUnless(key Key, isCached func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !isCached() {
		delete(r.asked, key)
	}
}
