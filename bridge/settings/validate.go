package settings

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

type validator interface{ Validate() error }

var keyPath = regexp.MustCompile(`^([a-z_]\w*(?:\.[^\s.:\[]+|\[\d+\])*): `)

// validate checks the struct's inline parts, and the struct itself once those are sound.
func (w *walker) validate(node *yaml.Node, target reflect.Value, path string) {
	failuresBefore := w.failures
	for _, index := range w.layoutOf(target.Type()).inline {
		w.validate(node, target.Field(index), path)
	}
	if checked, ok := reflect.TypeAssert[validator](target.Addr()); ok && w.failures == failuresBefore {
		w.report(node, path, checked.Validate())
	}
}

func (w *walker) report(node *yaml.Node, path string, err error) {
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if match := keyPath.FindStringSubmatch(line); match != nil {
			w.fault(locate(node, match[1]), join(path, match[1]), line[len(match[0]):])
		} else {
			w.fault(node, path, line)
		}
	}
}

// locate follows a key path from node as far as the file has it, and returns the last step's key.
func locate(node *yaml.Node, path string) *yaml.Node {
	found := node
	for _, step := range strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		key, value := child(resolve(node), step)
		if key == nil {
			break
		}
		found, node = key, value
	}
	return found
}

func child(node *yaml.Node, step string) (key, value *yaml.Node) {
	if node.Kind == yaml.SequenceNode {
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(node.Content) {
			return node.Content[index], node.Content[index]
		}
		return nil, nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if normalKey(pair[0].Value) == normalKey(step) {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}
