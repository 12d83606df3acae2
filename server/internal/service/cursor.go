package service

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/store"
)

// scope names a call and its filters. Page tokens and cursors carry a checksum of it,
// so one that is damaged, or used with other filters, is refused instead of
// silently skipping items. The checksum is no secret.
//
// Replicas of different releases take each other's tokens, so the text of a scope must not change. That is also why it
// leaves out with_aspects and with_slots, which an older replica drops.
type scope string

func claimScope(call string, f read.Filter) scope {
	return scope(fmt.Sprintf("%s %q %d %d %t %t %t %t %t%s", call,
		[]string{f.Agent, f.HolderUID, f.Group, f.Kind, f.Cluster, f.Namespace, f.Policy.Namespace, f.Policy.Name, f.NameContains},
		f.State, f.Reason, f.HasGroup, f.HasPending, f.Pending, f.HasReported, f.Reported, f.Aspect))
}

func conflictScope(f engine.ConflictFilter) scope {
	o, call := f.Over, "conflicts"
	if f.MostFrequentFirst {
		call = "conflicts by count"
	}
	return scope(call + fmt.Sprintf(" %s api.Object{Cluster:%q, Group:%q, Kind:%q, Namespace:%q, Name:%q}%s",
		f.Agent, o.Cluster, o.Group, o.Kind, o.Namespace, o.Name, o.Aspect))
}

const checksumBytes = 8

func (s scope) sum(payload []byte) uint64 {
	return xxhash.Sum64String(string(s) + "\x00" + string(payload))
}

func (s scope) encode(payload []byte) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(payload, s.sum(payload)))
}

func (s scope) decode(token string) (payload []byte, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(raw) < checksumBytes {
		return nil, false
	}
	payload, sum := raw[:len(raw)-checksumBytes], raw[len(raw)-checksumBytes:]
	return payload, binary.BigEndian.Uint64(sum) == s.sum(payload)
}

// pageToken returns the token of the page that comes after a key, or "" if there is none.
func (s scope) pageToken(after store.Key) string {
	if after == "" {
		return ""
	}
	return s.encode([]byte(after))
}

// pageRequest is what every list request has.
type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

func (c *check) page(s scope, req pageRequest) read.Page {
	page := read.Page{Size: min(int(req.GetPageSize()), api.MaxPageSize)}
	if page.Size < 0 {
		c.add(api.Invalid("pageSize", "is %d; give a number from 1 to %d, or leave it out", page.Size, api.MaxPageSize))
	} else if page.Size == 0 {
		page.Size = api.DefaultPageSize
	}
	if token := req.GetPageToken(); token != "" {
		after, ok := s.decode(token)
		if !ok {
			c.add(api.Invalid("pageToken", "is not from a list with these filters; pass nextPageToken on unchanged, or start again without it"))
		}
		page.After = store.Key(after)
	}
	return page
}

func (s scope) cursor(at watch.Position) string {
	return s.encode(binary.AppendVarint(binary.BigEndian.AppendUint64(nil, at.Epoch), at.Revision))
}

// position returns where a cursor points, or nil if it is empty.
func (c *check) position(s scope, cursor string) *watch.Position {
	if cursor == "" {
		return nil
	}
	const epochBytes = 8
	if payload, ok := s.decode(cursor); ok && len(payload) > epochBytes {
		if revision, n := binary.Varint(payload[epochBytes:]); n == len(payload)-epochBytes && revision > 0 {
			return &watch.Position{Epoch: binary.BigEndian.Uint64(payload), Revision: revision}
		}
	}
	c.add(api.Invalid("cursor", "is not from a watch with these filters; pass it on unchanged, or start again without it"))
	return nil
}
