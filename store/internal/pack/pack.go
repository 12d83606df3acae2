// Package pack shrinks the records that the mirror keeps in memory.
//
// Most of a record is text that others have too: its agent, its members, and the keys and values of its labels.
// So each is compressed by itself, against a dictionary that is made of records which came shortly before it.
package pack

import (
	"bytes"
	"runtime"
	"sync/atomic"

	"github.com/klauspost/compress/s2"
)

const (
	// A plain claim is smaller than this, and has too little to gain. A larger record is mostly its own config.
	minBytes, maxBytes = 160, 8 << 10

	dictionaryBytes = 16 << 10
	// dictionaryLife is how many records are packed with one dictionary. What they have in common drifts.
	dictionaryLife = 4096
	// maxDictionaries bounds what old records can keep alive. While there are that many, the last goes on being used.
	maxDictionaries = 1024
)

// Value is a record's bytes. Its zero value is empty.
type Value struct {
	data       []byte
	dictionary *s2.Dict // nil if data is not compressed
}

// Plain returns a value that keeps raw as it is.
func Plain(raw []byte) Value { return Value{data: raw} }

// Bytes returns what was packed, which must not be changed.
func (v Value) Bytes() []byte {
	if v.dictionary == nil {
		return v.data
	}
	raw, _ := v.dictionary.Decode(nil, v.data) // Pack made it with this dictionary.
	return raw
}

// Len returns the length of what was packed.
func (v Value) Len() int {
	if v.dictionary == nil {
		return len(v.data)
	}
	n, _ := s2.DecodedLen(v.data)
	return n
}

// Equal reports whether two values have the same bytes.
func (v Value) Equal(other Value) bool {
	if v.dictionary == other.dictionary {
		return bytes.Equal(v.data, other.data)
	}
	return bytes.Equal(v.Bytes(), other.Bytes())
}

// Packer packs records, for one goroutine. Its zero value is ready.
type Packer struct {
	// Both have the same text. Only the encoder grows search tables, so the values keep just the decoder alive.
	encoder, decoder *s2.Dict

	usesLeft int    // before samples are gathered for the next dictionary
	samples  []byte // for that one
	scratch  []byte
	alive    *atomic.Int32 // counts the dictionaries
}

// Pack returns raw in less memory, if it can.
func (p *Packer) Pack(raw []byte) Value {
	if len(raw) < minBytes || len(raw) > maxBytes {
		return Plain(raw)
	}
	p.usesLeft--
	if p.usesLeft < 0 {
		p.sample(raw)
	}
	if p.encoder == nil {
		return Plain(raw)
	}
	p.scratch = p.encoder.Encode(p.scratch[:cap(p.scratch)], raw)
	if len(p.scratch) > len(raw)*3/4 {
		return Plain(raw)
	}
	return Value{bytes.Clone(p.scratch), p.decoder}
}

func (p *Packer) sample(raw []byte) {
	if p.alive == nil {
		p.alive = new(atomic.Int32)
	}
	if p.alive.Load() >= maxDictionaries {
		return
	}
	p.samples = append(p.samples, raw...)
	if len(p.samples) < dictionaryBytes {
		return
	}
	// The spare capacity lets both use the one copy.
	text := append(make([]byte, 0, dictionaryBytes), p.samples[:dictionaryBytes-16]...)
	p.encoder, p.decoder = s2.MakeDict(text, nil), s2.MakeDict(text, nil)
	p.samples, p.usesLeft = p.samples[:0], dictionaryLife
	p.alive.Add(1)
	runtime.AddCleanup(p.decoder, func(alive *atomic.Int32) { alive.Add(-1) }, p.alive)
}
