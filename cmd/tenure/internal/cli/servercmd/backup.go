package servercmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

// NewBackup returns the command "tenure backup".
func NewBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the store of a running server into a file",
		Long: `Copy the store of a running server into a file, as it is at one revision.

FILE appears, or is replaced, only once the whole copy is on disk and its checksum
is right. With -, the copy goes to standard output.`,
		Example: `  # Write a file that 'tenure restore' takes
  tenure backup tenure.backup

  # Compress it on the way
  tenure backup - | gzip > tenure.backup.gz`,
		Args: fileArgument,
	}
	conn := command.AddConnectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" && output.IsTerminal(cmd.OutOrStdout()) {
			return command.Usagef("a backup is binary, and standard output is a terminal; name a FILE, or redirect it")
		}
		ctx, stop := command.UntilInterrupted(cmd.Context())
		defer stop()
		var info store.BackupInfo
		download := func(to io.Writer) error {
			return conn.Use(func(client *agentclient.Client) (err error) {
				if err := command.Probe(ctx, client); err != nil {
					return err
				}
				bar := output.NewProgress(cmd.ErrOrStderr(), "Backing up")
				defer bar.Erase()
				info, err = downloadBackup(ctx, client, conn.Timeout(), to, bar)
				return err
			})
		}
		var err error
		if args[0] == "-" {
			err = download(cmd.OutOrStdout())
		} else {
			err = writeWhole(args[0], download)
		}
		if err == nil {
			cmd.PrintErrf("backed up %d keys\n", info.Keys)
		}
		return err
	}
	return cmd
}

// downloadBackup checks the backup as it passes. It gives up on a server that is silent for longer than timeout.
func downloadBackup(ctx context.Context, client *agentclient.Client, timeout time.Duration, to io.Writer, bar *output.Progress) (store.BackupInfo, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := tenurev1.NewStoreServiceClient(client.Conn()).Backup(ctx, &tenurev1.BackupRequest{})
	if err != nil {
		return store.BackupInfo{}, command.FromStub(err)
	}
	pieces := &pieceReader{next: func() ([]byte, error) {
		silence := time.AfterFunc(timeout, cancel)
		piece, err := stream.Recv()
		if !silence.Stop() {
			return nil, fmt.Errorf("the server sent nothing within the --timeout of %s", timeout)
		}
		if err != nil {
			return nil, command.FromStub(err)
		}
		bar.Set(piece.GetDone(), piece.GetTotal())
		_, err = to.Write(piece.GetData())
		return piece.GetData(), err
	}}
	info, err := store.VerifyBackup(pieces)
	if pieces.err != nil && !errors.Is(pieces.err, io.EOF) {
		return info, pieces.err // the cause, where the check sees only a short file
	}
	return info, err
}

type pieceReader struct {
	next func() ([]byte, error)
	rest []byte
	err  error
}

func (r *pieceReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 && r.err == nil {
		r.rest, r.err = r.next()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// writeWhole replaces a file with all that write writes, or leaves it as it was. Only its owner can read it.
func writeWhole(path string, write func(io.Writer) error) error {
	if existing, err := os.Stat(path); err == nil && !existing.Mode().IsRegular() {
		return command.Usagef("%s is not a regular file; give a file's name, or - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func fileArgument(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || args[0] == "" {
		return command.Usagef("name the backup's FILE")
	}
	return command.NoArgs(cmd, args[1:])
}
