package configpool

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
)

func empty() *structpb.Struct { return &structpb.Struct{} }

func TestCallersOfOneIDGetOneValue(t *testing.T) {
	var pool Pool
	var callers sync.WaitGroup
	got := make([]*structpb.Struct, 16)
	for i := range got {
		callers.Go(func() {
			got[i] = pool.Share("a", func() *structpb.Struct {
				runtime.Gosched()
				return empty()
			})
		})
	}
	callers.Wait()
	for i, config := range got {
		if config == nil || config != got[0] {
			t.Errorf("caller %d got %p, and the first got %p", i, config, got[0])
		}
	}
	if pool.Share("b", empty) == got[0] {
		t.Error("two IDs share a value")
	}
	if config := pool.Share("c", func() *structpb.Struct { return nil }); config != nil {
		t.Errorf("got %v though nothing was created", config)
	}
}

func TestUnusedConfigLeavesThePool(t *testing.T) {
	var pool Pool
	pool.Share("a", empty)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		runtime.GC()
		if _, found := pool.byID.Load("a"); !found {
			return
		}
	}
	t.Fatal("the pool keeps a config that nothing refers to")
}
