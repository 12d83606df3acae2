package service

import (
	"testing"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/store"
)

const own, other scope = "own", "other"

func FuzzCursor(f *testing.F) {
	f.Add(uint64(7), int64(42), "AAAA")
	f.Add(uint64(0), int64(1), own.encode([]byte("too short")))
	f.Fuzz(func(t *testing.T, epoch uint64, revision int64, garbage string) {
		var c check
		if at := c.position(own, garbage); garbage != "" && (at == nil) == (c.err == nil) {
			t.Errorf("%q gave %v and %v, want one of them", garbage, at, c.err)
		}
		want := watch.Position{Epoch: epoch, Revision: max(revision, 1)}
		cursor := own.cursor(want)
		if got := new(check).position(own, cursor); got == nil || *got != want {
			t.Errorf("got %v back, want %v", got, want)
		}
		if new(check).position(other, cursor) != nil {
			t.Error("a cursor works with other filters")
		}
	})
}

func FuzzPageToken(f *testing.F) {
	f.Add("o//job/default//a")
	f.Fuzz(func(t *testing.T, text string) {
		decode := func(s scope, token string) (store.Key, error) {
			var c check
			page := c.page(s, &tenurev1.ListAgentsRequest{PageToken: token})
			return page.After, c.err
		}
		token := own.pageToken(store.Key(text))
		if got, err := decode(own, token); got != store.Key(text) || err != nil {
			t.Errorf("got %q and %v back, want %q", got, err, text)
		}
		for _, misused := range []string{text, token} {
			if _, err := decode(other, misused); err == nil && text != "" {
				t.Errorf("%q passed as a token of another list", misused)
			}
		}
	})
}
