package kopf

import (
	"encoding/json"
	"maps"
	"math"
	"math/big"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for flag, want := range map[string]Target{
		"sync:default": {"sync", "", "default"}, "sync:prod/a.b": {"sync", "prod", "a.b"},
		"sync": {}, "sync:": {}, ":default": {}, "Sync:default": {}, "sync:/default": {}, "sync:prod/": {}, "sync:a/b/c": {},
	} {
		if got, err := Parse(flag); got != want || (err != nil) != (want == Target{}) {
			t.Errorf("Parse(%q) = %v, %v; want %v", flag, got, err, want)
		}
	}
}

func TestParseEntry(t *testing.T) {
	now := time.Date(2026, 1, 1, 10, 0, 0, 0, time.UTC)
	for raw, want := range map[string]string{
		`{}`: `{"priority":0,"lifetime":60,"lastseen":"2026-01-01T10:00:00.000000+00:00"}`,
		`{"priority":-3,"lifetime":"5","lastseen":"2026-01-01T09:00:00.123456","new":1}`: `{"priority":-3,"lifetime":5,"lastseen":"2026-01-01T09:00:00.123456+00:00"}`,
		`{"lifetime":0,"lastseen":"2026-01-01T09:00:00+02:00"}`:                          `{"priority":0,"lifetime":0,"lastseen":"2026-01-01T07:00:00.000000+00:00"}`,
		`{"lifetime":1e30}`:                `{"priority":0,"lifetime":2147483647,"lastseen":"2026-01-01T10:00:00.000000+00:00"}`,
		`{"priority":1767261600000000001}`: `{"priority":1767261600000000001,"lifetime":60,"lastseen":"2026-01-01T10:00:00.000000+00:00"}`,
		`{"priority":1e20}`:                `{"priority":100000000000000000000,"lifetime":60,"lastseen":"2026-01-01T10:00:00.000000+00:00"}`,
		`"text"`:                           "", `{"priority":"high"}`: "", `{"lastseen":"yesterday"}`: "",
	} {
		var got []byte
		if e, err := parseEntry([]byte(raw), now); err == nil {
			got, _ = e.MarshalJSON()
		}
		if string(got) != want {
			t.Errorf("%s reads as %q, want %q", raw, got, want)
		}
	}
}

func TestRanksKeepTheOrder(t *testing.T) {
	const top, bottom = math.MaxInt32, math.MinInt32
	want := map[string]int32{
		"1e999": top, "1e20": top - 1, "9007199254740993": top - 2, "9007199254740992": top - 3, "2147483647": top - 4,
		"7": 7, "7.0": 7, "-7": -7, "-2147483648": bottom + 2, "-4294967296": bottom + 1, "-1e20": bottom,
	}
	priorities := map[string]*big.Int{}
	for text := range want {
		priorities[text] = whole(json.Number(text))
	}
	if got := ranks(priorities); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPeerIsDeadFromItsDeadline(t *testing.T) {
	e := entry{lifetime: time.Minute, lastSeen: time.Now()}
	all := entries{"pod": e, "tenure.internal/sync": e}
	if before, at := all.peers(e.deadline().Add(-1)), all.peers(e.deadline()); len(before) != 1 || len(at) != 0 {
		t.Errorf("the peers are %v and then %v, want pod and then none", before, at)
	}
}
