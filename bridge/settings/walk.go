package settings

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// walker fills Go values from YAML nodes and gathers the faults that it meets.
type walker struct {
	file, folder string
	// literal is set by ParseLiteral.
	literal bool
	layouts map[reflect.Type]layout
	visited int
	// failures counts every fault, also those past maxFaults and repeats.
	failures int
	faults   []error
}

func (w *walker) fault(node *yaml.Node, path, text string) {
	w.failures++
	if path != "" {
		text = path + ": " + text
	}
	fault := fmt.Errorf("%s: line %d: %s", w.file, node.Line, text)
	repeated := slices.ContainsFunc(w.faults, func(known error) bool { return known.Error() == fault.Error() })
	if len(w.faults) < maxFaults && !repeated {
		w.faults = append(w.faults, fault)
	}
}

func (w *walker) fill(node *yaml.Node, target reflect.Value, path string, depth int) {
	node = resolve(node)
	if !w.enter(node, depth) || isNull(node) {
		return
	}
	for target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	custom, isCustom := reflect.TypeAssert[yaml.Unmarshaler](target.Addr())
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](target.Addr())
	switch {
	case isCustom:
		if err := custom.UnmarshalYAML(node); err != nil {
			w.fault(node, path, err.Error())
		}
	case isText && (node.Kind == yaml.ScalarNode || len(w.layoutOf(target.Type()).fields) == 0):
		w.fillScalar(node, target, path)
	case target.Kind() == reflect.Struct:
		w.fillStruct(node, target, path, depth)
	case target.Kind() == reflect.Map:
		w.fillMap(node, target, path, depth)
	case target.Kind() == reflect.Slice:
		w.fillSlice(node, target, path, depth)
	default:
		w.fillScalar(node, target, path)
	}
}

// enter reports whether the file is still within its limits.
func (w *walker) enter(node *yaml.Node, depth int) bool {
	w.visited++
	if w.visited == maxNodes || depth == maxDepth {
		w.visited = maxNodes
		w.fault(node, "", "too many settings, or too deeply nested; check the aliases")
	}
	return w.visited < maxNodes
}

func (w *walker) fillStruct(node *yaml.Node, target reflect.Value, path string, depth int) {
	here, failuresBefore := w.layoutOf(target.Type()), w.failures
	if node.Kind != yaml.MappingNode {
		w.fault(node, path, "expected keys below it, such as "+strings.Join(here.keys(), ", "))
		return
	}
	for _, entry := range w.entries(node, path, normalKey) {
		if field, known := here.fields[entry.name]; known {
			w.fill(entry.value, target.FieldByIndex(field.Index), join(path, entry.name), depth+1)
		} else {
			w.fault(entry.key, path, w.unknownKey(entry.key.Value, here))
		}
	}
	if w.failures == failuresBefore {
		w.validate(node, target, path)
	}
}

func (w *walker) fillMap(node *yaml.Node, target reflect.Value, path string, depth int) {
	if node.Kind != yaml.MappingNode {
		w.fault(node, path, "expected `name: value` lines below it")
		return
	}
	target.Set(reflect.MakeMapWithSize(target.Type(), len(node.Content)/2))
	for _, entry := range w.entries(node, path, func(key string) string { return key }) {
		key, value := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
		w.fillScalar(entry.key, key, path)
		w.fill(entry.value, value, join(path, entry.name), depth+1)
		// A name with nothing below it is an entry all the same, and may lack what each one needs.
		if isNull(resolve(entry.value)) && value.Kind() == reflect.Struct {
			w.validate(entry.key, value, join(path, entry.name))
		}
		target.SetMapIndex(key, value)
	}
}

// fillSlice takes a lone value as a list of one.
func (w *walker) fillSlice(node *yaml.Node, target reflect.Value, path string, depth int) {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if isNull(resolve(item)) {
			w.fault(item, itemPath, "is empty; quote a value that starts with #")
		}
		w.fill(item, target.Index(i), itemPath, depth+1)
	}
}

type entry struct {
	name       string
	key, value *yaml.Node
}

// entries lists a mapping's own keys, then those that it merges in with << and does not override.
func (w *walker) entries(node *yaml.Node, path string, normalise func(string) string) (listed []entry) {
	var merged map[string]yaml.Node
	lines := map[string]int{}
	listed = make([]entry, 0, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolve(pair[0])
		name := normalise(key.Value)
		first, repeated := lines[name]
		switch {
		case repeated:
			w.fault(key, path, fmt.Sprintf("%q is already set on line %d; keep one", key.Value, first))
		case key.Tag == "!!merge":
			merge := yaml.Node{Kind: yaml.MappingNode, Content: pair}
			if err := merge.Decode(&merged); err != nil {
				w.fault(key, path, "<<: "+strings.TrimPrefix(err.Error(), "yaml: "))
			}
		default:
			listed = append(listed, entry{name, key, pair[1]})
		}
		lines[name] = cmp.Or(first, key.Line)
	}
	if merged == nil {
		return listed
	}
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		if value := merged[key]; lines[normalise(key)] == 0 {
			listed = append(listed, entry{normalise(key), &yaml.Node{Kind: yaml.ScalarNode, Value: key, Line: value.Line}, &value})
		}
	}
	return listed
}

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

func join(path, key string) string {
	if path == "" || key == "" {
		return path + key
	}
	return path + "." + key
}
