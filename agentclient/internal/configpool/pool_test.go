package configpool

import (
	"runtime"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
)

func TestOneIDHasOneValue(t *testing.T) {
	var pool Pool
	first := pool.Share("a", &structpb.Struct{})
	pool.forget("a") // as the late cleanup of an earlier config would
	if again := pool.Share("a", &structpb.Struct{}); again != first {
		t.Error("one ID has two values")
	}
	if other := pool.Share("b", &structpb.Struct{}); other == first {
		t.Error("two IDs share a value")
	}
}

func TestUnusedConfigLeavesThePool(t *testing.T) {
	var pool Pool
	pool.Share("a", &structpb.Struct{})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		runtime.GC()
		pool.mu.Lock()
		kept := len(pool.byID)
		pool.mu.Unlock()
		if kept == 0 {
			return
		}
	}
	t.Fatal("the pool keeps a config that nothing refers to")
}
