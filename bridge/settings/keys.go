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

// fieldsOf gives a struct's settable fields by key, those of inline structs included.
func fieldsOf(target reflect.Value) map[string]reflect.Value {
	if target.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Value{}
	for field, value := range target.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if isInline(field) {
			maps.Copy(fields, fieldsOf(value))
		} else if key != "" && key != "-" {
			fields[key] = value
		}
	}
	return fields
}

func isInline(field reflect.StructField) bool {
	return strings.HasSuffix(field.Tag.Get("yaml"), ",inline")
}

func listKeys(fields map[string]reflect.Value) string {
	return strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
}

// unknownKey describes a key that is not in fields, with its likely fix.
func unknownKey(key string, fields map[string]reflect.Value) string {
	// "password:secret" lacks only a space, and what follows the colon must not be shown.
	if before, _, joined := strings.Cut(key, ":"); joined {
		return fmt.Sprintf("unknown key %.40q; put a space after its colon", before)
	}
	unknown, known := fmt.Sprintf("unknown key %.40q; ", key), slices.Sorted(maps.Keys(fields))
	var parents []string
	for _, parent := range known {
		if _, nested := fieldsOf(blank(fields[parent].Type()))[normalKey(key)]; nested {
			parents = append(parents, parent)
		}
	}
	if closest, ok := Closest(normalKey(key), known); ok {
		return unknown + fmt.Sprintf("did you mean %q?", closest)
	}
	if len(parents) > 0 {
		return unknown + "indent it under " + strings.Join(parents, " or ")
	}
	return unknown + "the keys here are " + listKeys(fields)
}

// blank gives an empty value of the type, or of what it points to or lists.
func blank(of reflect.Type) reflect.Value {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	return reflect.New(of).Elem()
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
