package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// nodeFileName lies among etcd's own files, so that neither is copied or removed without the other.
const nodeFileName = "node.json"

// contents is what a data directory holds.
type contents string

const (
	holdsNothing   contents = "nothing"
	holdsLoneStore contents = "lone"   // a lone server's, or a restored one
	holdsMember    contents = "member" // of a cluster
)

// nodeFile marks a data directory as that of one node of a cluster.
type nodeFile struct {
	Self  peer     `json:"self"`
	Nodes []string `json:"nodes"`
	// Joining says that the data is an unfinished copy. Such a node has never voted, so it can start afresh.
	Joining bool `json:"joining,omitempty"`
}

// readNodeFile returns nil if the directory is no node's.
func readNodeFile(dir string) (*nodeFile, error) {
	path := filepath.Join(datadir.ToMemberDir(dir), nodeFileName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	file := new(nodeFile)
	if err == nil {
		err = json.Unmarshal(text, file)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; if it is damaged, empty the data directory, and the node joins its cluster again", path, err)
	}
	return file, nil
}

// write replaces the file in one step, and returns once that is on disk.
func (f nodeFile) write(dir string) error {
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	path := filepath.Join(datadir.ToMemberDir(dir), nodeFileName)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileutil.PrivateFileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, fileutil.Fsync(file), file.Close()); err != nil {
		return err
	}
	return renameDurably(file.Name(), path)
}

// refuseNodeDir keeps a node's data from being used alone, where it would part from its cluster's.
func refuseNodeDir(dir string) error {
	file, err := readNodeFile(dir)
	if file == nil {
		return err
	}
	return fmt.Errorf("data directory %s belongs to node %q of a cluster, and cannot be used alone; serve it with --node and --peers, or restore a backup into a new directory",
		dir, file.Self.Name)
}

// inspectDir says what a directory holds for the node that want describes, and refuses that of another.
func inspectDir(dir string, want nodeFile) (contents, error) {
	file, err := readNodeFile(dir)
	switch {
	case err != nil:
		return "", err
	case !fileutil.Exist(datadir.ToMemberDir(dir)), file != nil && file.Joining:
		return holdsNothing, discardData(dir)
	case !wal.Exist(datadir.ToWALDir(dir)):
		return "", fmt.Errorf("data directory %s has lost etcd's log; move %s away, and the node joins its cluster again", dir, datadir.ToMemberDir(dir))
	case file == nil:
		return holdsLoneStore, nil
	case file.Self.Name != want.Self.Name:
		return "", fmt.Errorf("data directory %s belongs to node %q, not %q; correct --node or --data-dir", dir, file.Self.Name, want.Self.Name)
	case file.Self.Address != want.Self.Address:
		return "", fmt.Errorf("data directory %s belongs to the node at %s, not %s; correct --peers, or empty the directory to move the node", dir, file.Self.Address, want.Self.Address)
	case !slices.Equal(file.Nodes, want.Nodes):
		return "", fmt.Errorf("data directory %s belongs to a cluster of the nodes %s, and those cannot change; correct --peers, or restore a backup into a new cluster",
			dir, strings.Join(file.Nodes, ", "))
	}
	return holdsMember, nil
}
