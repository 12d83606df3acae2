// Package manifest reads policies and agents from YAML and JSON files.
//
// It takes files as editors save them, and guesses nothing: an unknown or repeated
// key is an error that names the file, the document and the field.
package manifest

import (
	"errors"
	"fmt"
	"io"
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
	Line     int    // from 1
	Field    string // the path within the document, if the resource is an item of a list
}

func (p Place) String() string {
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

	seen     map[string]Place
	warnings warnings
}

// Read reads files, the YAML and JSON files directly in directories, and stdin for "-".
func Read(paths []string, stdin io.Reader) (*Set, error) {
	set := &Set{OpenMode: map[string]bool{}, seen: map[string]Place{}}
	for _, path := range paths {
		if err := set.readPath(path, stdin); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (s *Set) readPath(path string, stdin io.Reader) error {
	if path == "-" {
		return s.read("stdin", stdin)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return s.readFile(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		// Editors and archivers leave hidden files with the same endings.
		if entry.IsDir() || name[0] == '.' || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			continue
		}
		if err := s.readFile(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	return nil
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
