// Package tape holds the fields of one payload, whatever its format, as a flat list of values that
// is reused from message to message.
package tape

import (
	"bytes"
	"iter"
	"strconv"
	"strings"
)

// Limits on one document.
const (
	MaxDepth  = 32
	MaxValues = 500_000
	MaxBytes  = 256 << 20
	// MaxAddedBytes bounds the names and texts that a format spells out.
	MaxAddedBytes = 16 << 20
	MaxUnitBytes  = 32
)

// Kind is the type of a value.
type Kind uint8

// The kinds of JSON, and two more.
const (
	Null Kind = iota
	Bool
	Number
	// Loose is a number that JSON forbids: nan or inf and, as an object's member, one with
	// leading zeros, a plus sign, a bare point or a comma. In an array these could be halves of
	// a number with a comma, and are refused.
	Loose
	// String may hold a number, as many devices quote theirs. Text is what a format declares to be none.
	String
	Text
	Array
	Object
)

// Value names one value of a Doc.
type Value int32

const (
	// None is the absent value. Its kind is Null and its text is empty.
	None Value = iota
	// Root is the outermost value.
	Root
)

type span struct{ start, end int32 }

const nodeBytes = 24

type node struct {
	key, text span
	// next is the first value that is not within this one.
	next Value
	kind Kind
	// unitBytes is the length of the unit, which follows the text.
	unitBytes uint8
}

// Doc is one parsed message. The slices that it returns are valid until it is filled again.
type Doc struct {
	// bytes holds any JSON source of that size, a NUL that ends every scanning loop, and then added text.
	bytes []byte
	size  int
	nodes []node

	// containers counts the arrays and objects of JSON.
	containers int
	// isRefillable is set for a short JSON object of scalars whose texts all lie in its source.
	isRefillable bool
	// spare takes turns with bytes, so that refill has the last source beside the new one.
	spare  []byte
	layout uint64
}

// Kind is the type of v.
func (d *Doc) Kind(v Value) Kind { return d.nodes[v].kind }

// IsScalar reports whether v is neither an array nor an object.
func (d *Doc) IsScalar(v Value) bool { return d.nodes[v].kind < Array }

// Key is the unescaped name of an object's member.
func (d *Doc) Key(v Value) []byte { return d.slice(d.nodes[v].key) }

// Text is the content of a scalar. For an array or object it is the JSON source, if there is one.
func (d *Doc) Text(v Value) []byte { return d.slice(d.nodes[v].text) }

// Unit is the unit that the format gave v, if any.
func (d *Doc) Unit(v Value) []byte {
	end := d.nodes[v].text.end
	return d.slice(span{end, end + int32(d.nodes[v].unitBytes)})
}

func (d *Doc) slice(s span) []byte { return d.bytes[s.start:s.end:s.end] }

// First is the first child of v, or None.
func (d *Doc) First(v Value) Value {
	if d.nodes[v].next <= v+1 {
		return None
	}
	return v + 1
}

// After is the first value that is not within v. The children of v run from v+1 up to it.
func (d *Doc) After(v Value) Value { return d.nodes[v].next }

// Children gives the members of an object or the items of an array, with their positions.
func (d *Doc) Children(v Value) iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		end := d.nodes[v].next
		for i, child := 0, v+1; child < end && yield(i, child); i++ {
			child = d.nodes[child].next
		}
	}
}

// CutKey returns what follows member's key in a path of keys joined by dots.
func (d *Doc) CutKey(member Value, path string) (rest string, ok bool) {
	key := d.Key(member)
	if len(path) < len(key) || path[:len(key)] != string(key) {
		return "", false
	}
	if len(path) == len(key) {
		return "", true
	}
	return strings.CutPrefix(path[len(key):], ".")
}

// Find returns the last value at a path of keys and array positions joined by dots, or None. Keys
// may hold dots themselves.
func (d *Doc) Find(v Value, path string) Value {
	if path == "" {
		return v
	}
	found, position := None, -1
	head, tail, _ := strings.Cut(path, ".")
	if d.Kind(v) == Array {
		if head == "" || head[0] < '0' || head[0] > '9' {
			return None
		}
		var err error
		if position, err = strconv.Atoi(head); err != nil {
			return None
		}
	}
	for i, child := range d.Children(v) {
		if i == position {
			return d.Find(child, tail)
		}
		if rest, ok := d.CutKey(child, path); ok && position < 0 {
			found = max(found, d.Find(child, rest))
		}
	}
	return found
}

// Member finds the member of an object that has the earliest of these keys, in any letter case, and is not null.
func (d *Doc) Member(object Value, keys ...string) Value {
	found := None
	for _, key := range keys {
		for _, child := range d.Children(object) {
			if d.Kind(child) != Null && bytes.EqualFold(d.Key(child), []byte(key)) {
				found = child
			}
		}
		if found != None {
			break
		}
	}
	return found
}
