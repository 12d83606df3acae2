package read

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/store"
)

// messageBytes keeps a page or a watch's message within what any gRPC client takes.
const messageBytes = 3 << 20

// Page asks for the items that come after a key. Paging by key means that an item
// which exists throughout appears exactly once, on whichever replica.
type Page struct {
	After store.Key
	Size  int
}

// Fill takes one page from items, and returns the After of the next, if there is one.
func Fill[M proto.Message](page Page, items iter.Seq2[store.Key, M]) (taken []M, next store.Key) {
	var last store.Key
	var bytes int
	for key, item := range items {
		if len(taken) == page.Size || bytes > messageBytes {
			return taken, last
		}
		taken = append(taken, item)
		bytes += proto.Size(item)
		last = key
	}
	return taken, ""
}
