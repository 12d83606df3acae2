package present

import (
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// A reader of numbered configs has to keep no more than this.
const (
	maxNumberedConfigs     = 4096
	maxNumberedConfigBytes = 4 << 20
)

func appliedConfigID(r read.Record) string {
	if r.ConfigId != "" {
		return r.ConfigId
	}
	return rules.ConfigID(r.Config)
}

// encodedConfig returns a config that can only be sent. Its fields stay encoded, in the
// bytes that all claims of a policy share, since decoded they take many times the memory.
func encodedConfig(encoded []byte) *structpb.Struct {
	if encoded == nil {
		return nil
	}
	config := &structpb.Struct{}
	config.ProtoReflect().SetUnknown(encoded)
	return config
}

// configNumbers remembers which configs one reply or stream has carried.
type configNumbers struct {
	byID  map[string]int32
	bytes int
}

// number returns a config's number, and whether the reader has the config already.
// At a limit the numbers start again from 1, which makes the reader forget the rest.
func (n *configNumbers) number(id string, size int) (number int32, sent bool) {
	if number, sent = n.byID[id]; sent {
		return number, true
	}
	if n.byID == nil || len(n.byID) == maxNumberedConfigs || n.bytes+size > maxNumberedConfigBytes {
		n.byID, n.bytes = map[string]int32{}, 0
	}
	number = int32(len(n.byID)) + 1
	n.byID[id] = number
	n.bytes += size
	return number, false
}
