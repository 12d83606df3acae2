package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/format"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Info describes a backup that is whole.
type Info struct {
	Keys int64

	longestTTL time.Duration
	lastToken  int64
}

// Verify reads a whole backup, and returns an error unless it can be restored.
func Verify(r io.Reader) (Info, error) {
	return Read(r, func(*storev1.BackupItem) error { return nil })
}

// Read passes each item to take. Only at the end does it know that they were sound.
func Read(r io.Reader, take func(*storev1.BackupItem) error) (info Info, err error) {
	in := &summingReader{Reader: bufio.NewReader(r), sum: sha256.New()}
	magic := make([]byte, len(backupMagic))
	n, err := io.ReadFull(in, magic)
	switch {
	case n > 0 && n < len(magic) && bytes.HasPrefix([]byte(backupMagic), magic[:n]):
		return info, damaged(err)
	case !bytes.HasPrefix(magic, []byte(backupKind)):
		return info, errors.New("this is not a backup made by \"tenure backup\"")
	case string(magic) != backupMagic:
		return info, errors.New("the backup is damaged, or of a newer version than this program reads; upgrade tenure to restore it")
	}
	decode := protodelim.UnmarshalOptions{MaxSize: maxItemBytes}
	header := &storev1.BackupHeader{}
	if err := decode.UnmarshalFrom(in, header); err != nil {
		return info, damaged(err)
	}
	info = Info{longestTTL: time.Duration(header.LongestTtlSeconds) * time.Second, lastToken: header.LastToken}
	var last string
	for {
		item := &storev1.BackupItem{}
		if err := decode.UnmarshalFrom(in, item); err != nil {
			return info, damaged(err)
		}
		if item.Key == "" {
			break
		}
		if item.Key <= last || keys.EndsWithEpoch(item.Key) {
			return info, damaged(fmt.Errorf("the key %.80q is out of place", item.Key))
		}
		if err := take(item); err != nil {
			return info, err
		}
		last = item.Key
		info.Keys++
	}
	want := in.sum.Sum(nil)
	got, err := io.ReadAll(io.LimitReader(in, sha256.Size+1))
	switch {
	case err != nil:
		return info, damaged(err)
	case len(got) < len(want):
		return info, damaged(io.ErrUnexpectedEOF)
	case !bytes.Equal(got, want):
		return info, damaged(errors.New("its checksum does not match"))
	case header.Format > format.Version:
		return info, &format.TooNewError{Stored: header.Format}
	}
	return info, nil
}

func damaged(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return errors.New("the backup is truncated or damaged: it ends too early; use another copy")
	}
	return fmt.Errorf("the backup is damaged: %w; use another copy", cause)
}

// summingReader hashes what is taken from it, and not what it has buffered.
type summingReader struct {
	Reader *bufio.Reader
	sum    hash.Hash
}

func (r *summingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.sum.Write(p[:n])
	return n, err
}

func (r *summingReader) ReadByte() (byte, error) {
	b, err := r.Reader.ReadByte()
	if err == nil {
		r.sum.Write([]byte{b})
	}
	return b, err
}
