package settings

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

func normalKey(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

// layout says where a struct type keeps its settings. Any other type has the zero layout.
type layout struct {
	// fields has each key's field, those of inline structs included.
	fields map[string]reflect.StructField
	// inline has the indexes of the exported inline structs.
	inline []int
}

// layoutOf works out each type once, since a file may list thousands of channels.
func (w *walker) layoutOf(kind reflect.Type) layout {
	found, known := w.layouts[kind]
	if known || kind.Kind() != reflect.Struct {
		return found
	}
	found.fields = map[string]reflect.StructField{}
	for field := range kind.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case options == "inline":
			for key, inner := range w.layoutOf(field.Type).fields {
				inner.Index = slices.Concat(field.Index, inner.Index)
				found.fields[key] = inner
			}
			if field.IsExported() {
				found.inline = append(found.inline, field.Index[0])
			}
		case key != "" && key != "-":
			found.fields[key] = field
		}
	}
	w.layouts[kind] = found
	return found
}

func (l layout) keys() []string { return slices.Sorted(maps.Keys(l.fields)) }

// unknownKey describes a key that is not in the layout, with its likely fix.
func (w *walker) unknownKey(key string, here layout) string {
	// "password:secret" lacks only a space, and what follows the colon must not be shown.
	if before, _, joined := strings.Cut(key, ":"); joined {
		return fmt.Sprintf("unknown key %.40q; put a space after its colon", before)
	}
	unknown, known := fmt.Sprintf("unknown key %.40q; ", key), here.keys()
	var parents []string
	for _, parent := range known {
		if _, nested := w.layoutOf(innermost(here.fields[parent].Type)).fields[normalKey(key)]; nested {
			parents = append(parents, parent)
		}
	}
	if closest, ok := Closest(normalKey(key), known); ok {
		return unknown + fmt.Sprintf("did you mean %q?", closest)
	}
	if len(parents) > 0 {
		return unknown + "indent it under " + strings.Join(parents, " or ")
	}
	return unknown + "the keys here are " + strings.Join(known, ", ")
}

// innermost gives the type, or that of what it points to or lists.
func innermost(of reflect.Type) reflect.Type {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	return of
}

// Closest finds the choice that word is most likely a misspelling of.
func Closest(word string, choices []string) (closest string, ok bool) {
	const longestWord = 100
	if len(word) > longestWord {
		return "", false
	}
	best := max(len(word)/3, 2) + 1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(word, choice)
		if len(word) > 2 && (strings.HasPrefix(choice, word) || strings.HasSuffix(choice, "_"+word)) {
			distance = min(distance, 2)
		}
		if distance < best && distance < len(word) {
			best = distance
			closest, ok = choice, true
		}
	}
	return closest, ok
}
