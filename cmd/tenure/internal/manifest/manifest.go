// Package manifest reads policies and agents from YAML and JSON files.
//
// It takes files as editors save them, and guesses nothing: an unknown or repeated
// key is an error that names the file, the document and the field.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Place says where a resource was written.
type Place struct {
	File     string
	Document int    // from 1
	Line     int    // from 1, or 0 for what was written nowhere
	Field    string // the path within the document, if the resource is an item of a list
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	text := fmt.Sprintf("%s:%d: document %d", p.File, p.Line, p.Document)
	if p.Field != "" {
		text += ": " + p.Field
	}
	return text
}

// Placed is a resource and its place.
type Placed[T any] struct {
	Resource T
	Place    Place
}

// Set is the resources of one command, in the order read. No two have the same kind and name.
type Set struct {
	Agents   []Placed[*tenurev1.Agent]
	Policies []Placed[*tenurev1.Policy]
	// Documents counts those that are not empty. A printed list with no items is one.
	Documents int
	// OpenMode names the agents whose mode is written as MODE_UNSPECIFIED, as it is printed for one that has none yet.
	OpenMode map[string]bool
	// Unread names the directories that were passed over, but for hidden ones.
	Unread []string

	seen     map[string]Place
	warnings warnings
}

// Read reads files, the YAML and JSON files directly in directories, and stdin for "-".
func Read(paths []string, stdin io.Reader) (*Set, error) { return readPaths(paths, stdin, false) }

// ReadTree is like [Read], and also reads the directories below. It follows no link to one, which could lead in a circle.
func ReadTree(paths []string, stdin io.Reader) (*Set, error) { return readPaths(paths, stdin, true) }

func readPaths(paths []string, stdin io.Reader, recursive bool) (*Set, error) {
	set := &Set{OpenMode: map[string]bool{}, seen: map[string]Place{}}
	for _, path := range paths {
		var err error
		switch {
		case path == "-":
			err = set.read("stdin", stdin)
		case isDir(path):
			err = set.readDir(path, recursive)
		default:
			err = set.readFile(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (s *Set) readDir(dir string, recursive bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, path := strings.ToLower(entry.Name()), filepath.Join(dir, entry.Name())
		switch {
		case name[0] == '.': // Editors and archivers leave hidden files with the same endings.
		case entry.IsDir() && recursive:
			err = s.readDir(path, true)
		case entry.IsDir() || entry.Type() == fs.ModeSymlink && isDir(path):
			s.Unread = append(s.Unread, path)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			err = s.readFile(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (s *Set) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(s.read(path, file), file.Close())
}

func (s *Set) read(name string, in io.Reader) error {
	text, err := readText(in)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	documents, err := parse(text)
	if err != nil {
		return fmt.Errorf("%s: document %d: %w", name, len(documents)+1, err)
	}
	d := decoder{file: name, maxExpanded: expansionAllowance + expansionFactor*len(text), warnings: &s.warnings}
	for _, root := range documents {
		d.document++
		if err := s.addDocument(&d, root); err != nil {
			return err
		}
	}
	return nil
}
