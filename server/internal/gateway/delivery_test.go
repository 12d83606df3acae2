package gateway

import (
	"net/http"
	"strings"
	"testing"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func TestWatchersThatStopReadingAreCutOff(t *testing.T) {
	// The budget has room for one watcher that is stalled on such a message, and not for two.
	message := &tenurev1.WatchClaimsResponse{Cursor: strings.Repeat("x", 6<<20)}
	ended := make(chan struct{}, 2)
	b := serve(t, &backend{watch: func(stream tenurev1.ClaimService_WatchClaimsServer) error {
		for {
			if err := stream.Send(message); err != nil {
				ended <- struct{}{}
				return err
			}
		}
	}})
	for range cap(ended) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, b.url+"/v1/claims:watch", http.NoBody)
		if err != nil {
			t.Fatal(err)
		}
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { reply.Body.Close() })
	}
	select {
	case <-ended:
	case <-time.After(messageTimeout / 2):
		t.Error("both watchers are left to the write timeout")
	}
}
