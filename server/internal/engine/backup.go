package engine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

const backupPieceBytes = 256 << 10

// Backup sends a consistent copy of the store.
func (e *Engine) Backup(ctx context.Context, send func(*tenurev1.BackupResponse) error) error {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return err
	}
	pieces := &backupSender{send: send}
	out := bufio.NewWriterSize(pieces, backupPieceBytes)
	err = e.store.Backup(ctx, snapshot, out, func(done, total int64) { pieces.done, pieces.total = done, total })
	if errors.Is(err, store.ErrCompacted) {
		return fmt.Errorf("%w: its history was compacted just as the backup began", store.ErrUnavailable)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

type backupSender struct {
	send        func(*tenurev1.BackupResponse) error
	done, total int64
}

func (s *backupSender) Write(data []byte) (int, error) {
	if err := s.send(&tenurev1.BackupResponse{Data: bytes.Clone(data), Done: s.done, Total: s.total}); err != nil {
		return 0, err
	}
	return len(data), nil
}
