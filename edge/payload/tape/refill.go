package tape

import "bytes"

// Layout is a number that stays the same for as long as the document is filled with the same keys and
// kinds of values, in the same order. It may change at any other time too.
func (d *Doc) Layout() uint64 { return d.layout }

// refill reads source as the last document with other values, which is what a device mostly sends.
// The last one must be isRefillable. If it reports false, the document is unusable until it is reset.
func (d *Doc) refill(source []byte) bool {
	last := d.bytes
	d.bytes, d.spare = append(append(d.spare[:0], source...), 0), last
	d.size = len(source)
	source = d.bytes

	// All that lies between two values, such as `,"unit":"`, must be as it was.
	at, lastAt := 0, 0
	members := d.nodes[Root+1:]
	for i := range members {
		member := &members[i]
		between := last[lastAt:member.text.start]
		if !bytes.HasPrefix(source[at:], between) {
			return false
		}
		shift := int32(at - lastAt)
		member.key = span{member.key.start + shift, member.key.end + shift}
		start := at + len(between)
		if member.kind == String {
			at = skipPlain(source, start)
		} else {
			var kind Kind
			kind, at = literal(source, start, true)
			if kind != member.kind || at == start {
				return false
			}
		}
		lastAt = int(member.text.end)
		member.text = span{int32(start), int32(at)}
	}
	d.nodes[Root].text.end += int32(at - lastAt)
	return bytes.Equal(source[at:], last[lastAt:])
}
