package agentclient

import (
	"crypto/sha256"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient/internal/configpool"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

var sharedConfigs configpool.Pool

// shareConfig gives a claim from a server the value that all claims with an equal config
// have. So each config is kept once, and two are compared by their pointers. A user gets only copies.
func shareConfig(claim *tenurev1.Claim) {
	config := claim.GetConfig()
	if config == nil {
		return
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(config) // What has been decoded can be encoded.
	id := sha256.Sum256(encoded)
	claim.Config = sharedConfigs.Share(string(id[:]), config)
}

// numberedConfigs keeps the configs that one reply or stream has carried, in order of their numbers.
type numberedConfigs []*structpb.Struct

// fillIn gives a claim its shared config. It must see every claim of the reply or stream, in
// order. A server that does not number configs sends each in full.
func (n *numberedConfigs) fillIn(claim *tenurev1.Claim) error {
	shareConfig(claim)
	if claim == nil || claim.ConfigNumber == nil {
		return nil
	}
	index := int(claim.GetConfigNumber()) - 1
	claim.ConfigNumber = nil
	switch {
	case claim.Config != nil && index >= 0 && index <= len(*n):
		clear((*n)[index:])
		*n = append((*n)[:index], claim.Config)
	case claim.Config == nil && index >= 0 && index < len(*n):
		claim.Config = (*n)[index]
	default:
		return api.Errorf(api.ReasonInternal,
			"the server named config %d after sending %d; check that the endpoint is a Tenure server", index+1, len(*n))
	}
	return nil
}
