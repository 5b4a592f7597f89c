// Package settings reads YAML config files strictly, and names each mistake with its line.
//
// Keys match `yaml` struct tags in any letter case, with - for _. Values may hold ${NAME} for an
// environment variable and ${file:PATH} for a file's content. Once a struct is filled, its
// `Validate() error` is called if it has one. An error that starts with a key path and a colon,
// such as "scales[1].port: ", is reported at that key's line; errors.Join reports several.
package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileBytes = 4 << 20
	// maxNodes bounds what aliases can expand to.
	maxNodes  = 1_000_000
	maxDepth  = 32
	maxFaults = 20
)

// Load fills target from the file at path.
func Load[T any](path string, target *T) error {
	text, err := readBounded(path)
	if err != nil {
		return fmt.Errorf("read config: %w", err)
	}
	return Parse(path, text, target)
}

// Parse fills target from text. Relative paths start from the folder of name.
func Parse[T any](name string, text []byte, target *T) error {
	return walk(name, text, func(w *walker, root *yaml.Node) { w.fill(root, reflect.ValueOf(target).Elem(), "", 0) })
}

// LoadPart fills only those top-level keys that the struct target has. The rest of the file is
// neither checked nor expanded, so it works without the secrets that the whole would need.
func LoadPart[T any](path string, target *T) error {
	text, err := readBounded(path)
	if err != nil {
		return fmt.Errorf("read config: %w", err)
	}
	whole := reflect.ValueOf(target).Elem()
	return walk(path, text, func(w *walker, root *yaml.Node) {
		if root.Kind != yaml.MappingNode {
			w.fault(root, "", "expected `key: value` lines")
			return
		}
		for _, entry := range w.entries(root, "", normalKey) {
			if field, wanted := w.layoutOf(whole.Type()).fields[entry.name]; wanted {
				w.fill(entry.value, whole.FieldByIndex(field.Index), entry.name, 1)
			}
		}
	})
}

func walk(name string, text []byte, visit func(*walker, *yaml.Node)) error {
	root, err := parseDocument(text)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	reader := &walker{file: name, folder: filepath.Dir(name), layouts: map[reflect.Type]layout{}}
	visit(reader, root)
	return errors.Join(reader.faults...)
}

func parseDocument(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	for seen := false; ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(err)
		case isNull(document.Content[0]):
		case seen:
			return nil, fmt.Errorf("line %d: a second document starts here; remove the --- line", document.Line)
		default:
			root, seen = document.Content[0], true
		}
	}
}

func explainSyntax(err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	return errors.New(text + "; line keys up with spaces, not tabs or pasted no-break spaces, and quote a value that holds ${...} or another symbol")
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	return text, err
}
