package store

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/backend"
)

// A backup is backupMagic, a BackupHeader, BackupItems in order of key, an empty item,
// and the SHA-256 of all that. Each message has its length before it, as a varint.
const (
	backupKind  = "tenure backup "
	backupMagic = backupKind + "1\n"
	// maxItemBytes is more than etcd can store, and keeps a damaged length from taking all memory.
	maxItemBytes = 4 << 20
)

// Progress is told how many of a number of keys are done.
type Progress func(done, total int64)

// Backup writes the store as it was at a snapshot, with the stored bytes, whether or not this
// release knows their fields. It needs etcd's history only for one read at its start, so out
// may be as slow as it likes. If that read finds the snapshot too old, it returns
// [ErrCompacted] and has written nothing.
func (s *Store) Backup(ctx context.Context, at *Snapshot, out io.Writer, progress Progress) error {
	items, err := s.storedItems(ctx, at)
	if err != nil {
		return err
	}
	sum := sha256.New()
	w := io.MultiWriter(out, sum)
	write := func(m proto.Message) error {
		_, err := protodelim.MarshalTo(w, m)
		return err
	}
	if _, err := io.WriteString(w, backupMagic); err != nil {
		return err
	}
	if err := write(&storev1.BackupHeader{
		Format: at.meta.GetFormat(), Time: time.Now().UnixMilli(), LastToken: at.token(at.Revision), LongestTtlSeconds: at.longestTTL(),
	}); err != nil {
		return err
	}
	done, total := int64(0), int64(at.revisions.Len()+at.objects.all.Len())
	for key, value := range items {
		done++
		progress(done, total)
		if key.ofEpoch() {
			continue
		}
		if err := write(&storev1.BackupItem{Key: string(key), Value: value}); err != nil {
			return err
		}
	}
	if err := write(&storev1.BackupItem{}); err != nil {
		return err
	}
	_, err = out.Write(sum.Sum(nil))
	return err
}

// storedItems returns every key and value of a snapshot, in order. The mirror has the objects'
// records as they are stored. It has decoded the few other keys, so those come from etcd.
func (s *Store) storedItems(ctx context.Context, at *Snapshot) (iter.Seq2[Key, []byte], error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	all, objects := backend.Under(s.etcd.prefix), backend.Under(s.etcd.path(objectDir))
	before, after := backend.Span{Key: all.Key, End: objects.Key}.Read(), backend.Span{Key: objects.End, End: all.End}.Read()
	before.Revision, after.Revision = at.Revision, at.Revision
	resp, err := s.etcd.Txn(ctx, backend.Do(backend.Get(before), backend.Get(after)))
	if err != nil {
		return nil, classify(err)
	}
	return func(yield func(Key, []byte) bool) {
		for _, kv := range resp.Responses[0].GetResponseRange().GetKvs() {
			if !yield(s.etcd.key(kv), kv.Value) {
				return
			}
		}
		for entry := range at.Entries(Query{}) {
			if !yield(entry.Key, entry.value) {
				return
			}
		}
		for _, kv := range resp.Responses[1].GetResponseRange().GetKvs() {
			if !yield(s.etcd.key(kv), kv.Value) {
				return
			}
		}
	}, nil
}

// ofEpoch reports whether a key means nothing in another epoch.
func (k Key) ofEpoch() bool {
	return k == metaKey || k == holdKey || k.in(leaseDir) || k.in(electionDir)
}

func (s *Snapshot) longestTTL() (seconds int64) {
	for _, m := range s.Members("", "") {
		seconds = max(seconds, m.GetTtlSeconds())
	}
	return seconds
}

// BackupInfo describes a backup that is whole.
type BackupInfo struct {
	Keys int64

	longestTTL time.Duration
	lastToken  int64
}

// VerifyBackup reads a whole backup, and returns an error unless it can be restored.
func VerifyBackup(r io.Reader) (BackupInfo, error) {
	return readBackup(r, func(*storev1.BackupItem) error { return nil })
}

// readBackup passes each item to take. Only at the end does it know that they were sound.
func readBackup(r io.Reader, take func(*storev1.BackupItem) error) (info BackupInfo, err error) {
	in := &summingReader{Reader: bufio.NewReader(r), sum: sha256.New()}
	magic := make([]byte, len(backupMagic))
	switch n, err := io.ReadFull(in, magic); {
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
	info = BackupInfo{longestTTL: time.Duration(header.LongestTtlSeconds) * time.Second, lastToken: header.LastToken}
	for last := ""; ; info.Keys++ {
		item := &storev1.BackupItem{}
		if err := decode.UnmarshalFrom(in, item); err != nil {
			return info, damaged(err)
		}
		if item.Key == "" {
			break
		}
		if item.Key <= last || Key(item.Key).ofEpoch() {
			return info, damaged(fmt.Errorf("the key %.80q is out of place", item.Key))
		}
		if err := take(item); err != nil {
			return info, err
		}
		last = item.Key
	}
	want := in.sum.Sum(nil)
	switch got, err := io.ReadAll(io.LimitReader(in, sha256.Size+1)); {
	case err != nil:
		return info, damaged(err)
	case len(got) < len(want):
		return info, damaged(io.ErrUnexpectedEOF)
	case !bytes.Equal(got, want):
		return info, damaged(errors.New("its checksum does not match"))
	case header.Format > formatVersion:
		return info, &formatError{stored: header.Format}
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
