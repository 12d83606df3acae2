package engine

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/internal/configpool"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// decodedConfigs is shared by all replies and watches. An ID is a hash of the content, so it holds for any store.
var decodedConfigs configpool.Pool

func (r record) appliedConfig(s *store.Snapshot) []byte {
	if r.ConfigId != "" {
		return s.Config(r.ConfigId)
	}
	return r.Config
}

func (r record) appliedConfigID() string {
	if r.ConfigId != "" {
		return r.ConfigId
	}
	return rules.ConfigID(r.Config)
}

// presentConfig returns a config that other replies share, so it must not be changed.
func presentConfig(encoded []byte) *structpb.Struct {
	return decodeConfig(rules.ConfigID(encoded), encoded)
}

func decodeConfig(id string, encoded []byte) *structpb.Struct {
	if encoded == nil {
		return nil
	}
	return decodedConfigs.Share(id, func() *structpb.Struct {
		config := &structpb.Struct{}
		if proto.Unmarshal(encoded, config) != nil {
			return nil
		}
		return config
	})
}
