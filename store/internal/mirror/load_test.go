package mirror

import (
	"testing"
	"time"

	"github.com/tenure-cp/tenure/store/internal/etcd"
)

func TestPagesGrowOnlyAsFarAsTheLinkAllows(t *testing.T) {
	const count, bytes = 4096, 4 << 20
	for took, want := range map[time.Duration]int{
		0:                         count * pageBytes / bytes,
		etcd.LargeCallTimeout / 8: 2 * count,
		etcd.LargeCallTimeout / 2: count / 2,
	} {
		if got := nextPageKeys(count, bytes, took); got != want {
			t.Errorf("after a page that took %s, got %d keys, want %d", took, got, want)
		}
	}
}
