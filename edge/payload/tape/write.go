package tape

import (
	"encoding/json"
	"fmt"
)

// Reset empties the document. The next value that is added is Root.
func (d *Doc) Reset() { d.reset(nil) }

func (d *Doc) reset(source []byte) {
	d.bytes = append(append(d.bytes[:0], source...), 0)
	d.size = len(source)
	d.nodes = append(d.nodes[:0], node{})
	d.containers, d.isRefillable = 0, false
	d.layout++
}

// Add appends a value, with a copy of its key and text. The values that follow an array or an
// object are within it until Close.
func (d *Doc) Add(kind Kind, key, text []byte) Value {
	self := Value(len(d.nodes))
	d.nodes = append(d.nodes, node{})
	added := &d.nodes[self]
	added.kind, added.next = kind, self+1
	added.key = d.copy(key)
	added.text = d.copy(text)
	return self
}

// AddUnit gives a unit to the value that was added last.
func (d *Doc) AddUnit(unit []byte) error {
	if len(unit) > MaxUnitBytes {
		return fmt.Errorf("the unit %.40q is over the limit of %d bytes", unit, MaxUnitBytes)
	}
	d.copy(unit)
	d.nodes[len(d.nodes)-1].unitBytes = uint8(len(unit))
	return nil
}

// Close ends an array or an object after the value that was added last.
func (d *Doc) Close(container Value) { d.nodes[container].next = Value(len(d.nodes)) }

// CheckSize fails once the document is over its limits. A format calls it as it adds values.
func (d *Doc) CheckSize() error {
	if len(d.nodes)-1 > MaxValues || len(d.bytes)-d.size > MaxAddedBytes {
		return fmt.Errorf("the message is over the limit of %d values, or of %d bytes of names and text", MaxValues, MaxAddedBytes)
	}
	return nil
}

// Size is about how many bytes the document takes.
func (d *Doc) Size() int { return len(d.bytes) + len(d.nodes)*nodeBytes }

func (d *Doc) copy(text []byte) span {
	start := len(d.bytes)
	d.bytes = append(d.bytes, text...)
	return span{int32(start), int32(len(d.bytes))}
}

// AppendJSON appends v as valid JSON, with each Loose number replaced by what mend appends.
func (d *Doc) AppendJSON(out []byte, v Value, mend func(out, loose []byte) []byte) []byte {
	if kind := d.Kind(v); kind == String || kind == Text {
		return appendQuoted(out, d.Text(v))
	}
	if !d.IsScalar(v) && len(d.Text(v)) == 0 {
		return d.appendAdded(out, v)
	}
	rest := d.nodes[v].text
	for _, inner := range d.nodes[v:d.nodes[v].next] {
		if inner.kind == Loose {
			out = mend(append(out, d.bytes[rest.start:inner.text.start]...), d.slice(inner.text))
			rest.start = inner.text.end
		}
	}
	return append(out, d.slice(rest)...)
}

// appendAdded spells out an array or an object that has no JSON source, and so no Loose numbers.
func (d *Doc) appendAdded(out []byte, container Value) []byte {
	brackets := "[]"
	if d.Kind(container) == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range d.Children(container) {
		if i > 0 {
			out = append(out, ',')
		}
		if d.Kind(container) == Object {
			out = append(appendQuoted(out, d.Key(child)), ':')
		}
		out = d.AppendJSON(out, child, nil)
	}
	return append(out, brackets[1])
}

func appendQuoted(out, text []byte) []byte {
	quoted, _ := json.Marshal(string(text)) // A string always marshals.
	return append(out, quoted...)
}
