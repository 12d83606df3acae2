package pack

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/s2"
)

func TestWhatIsPackedComesBackAndSimilarRecordsShrink(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var p Packer
	var raws [][]byte
	var values []Value
	var before, after int
	for i := range 3 * dictionaryLife {
		raw := fmt.Appendf(nil, "agent-%d app.kubernetes.io/name=shop app.kubernetes.io/part-of=storefront app.kubernetes.io/managed-by=helm "+
			"controller-7d9f8b6c5d-x2k4q acquired released acquired %x", i/1000, random.Uint64())
		if i%7 == 0 {
			raw = make([]byte, random.IntN(2*maxBytes))
			for j := range raw {
				raw[j] = byte(random.IntN(1 + i%256))
			}
		}
		value := p.Pack(raw)
		raws, values = append(raws, raw), append(values, value)
		if i%7 != 0 {
			before, after = before+len(raw), after+len(value.data)
		}
	}
	for i, value := range values {
		other := values[(i+8)%len(values)]
		if !bytes.Equal(value.Bytes(), raws[i]) || value.Len() != len(raws[i]) || !value.Equal(Plain(raws[i])) || value.Equal(other) {
			t.Fatalf("record %d is %q, and came back as %q", i, raws[i], value.Bytes())
		}
	}
	if after > before/3 {
		t.Errorf("%d bytes were packed into %d", before, after)
	}
}

func TestOldRecordsKeepOnlySoManyDictionaries(t *testing.T) {
	var p Packer
	kept := map[*s2.Dict]bool{}
	for range 4 * maxDictionaries {
		p.usesLeft = 0
		kept[p.Pack(make([]byte, maxBytes)).dictionary] = true
	}
	delete(kept, nil)
	if len(kept) != maxDictionaries {
		t.Errorf("there are %d dictionaries", len(kept))
	}
}
