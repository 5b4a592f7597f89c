package settings

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ParseLiteral is Parse for text from someone who may not read this machine's files or environment.
// It expands nothing, and refuses ${, and any Path, URL or Secret.
func ParseLiteral[T any](name string, text []byte, target *T) error {
	return walk(name, text, func(w *walker, root *yaml.Node) {
		w.literal = true
		w.refuseReferences(root)
		if w.failures == 0 {
			w.fill(root, reflect.ValueOf(target).Elem(), "", 0)
		}
	})
}

func (w *walker) refuseReferences(node *yaml.Node) {
	if strings.Contains(node.Value, "${") {
		w.fault(node, "", "${...} works only in a gateway's own file; write the value itself")
	}
	for _, inner := range node.Content {
		w.refuseReferences(inner)
	}
}

// isLocal reports whether a value of the type names a file, an address or a login.
func isLocal(kind reflect.Type) bool {
	return kind == reflect.TypeFor[Path]() || kind == reflect.TypeFor[URL]() || kind == reflect.TypeFor[Secret]()
}

// Unread takes any value, and notes only that there is one.
type Unread bool

// UnmarshalYAML implements yaml.Unmarshaler.
func (u *Unread) UnmarshalYAML(*yaml.Node) error {
	*u = true
	return nil
}
