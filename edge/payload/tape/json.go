package tape

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// largeBytes is the size from which it pays to count the values first.
const largeBytes = 4 << 10

// ParseJSON fills the document from source, which it copies. After an error the document is unusable.
//
// Go's JSON tokenizers either allocate for each token or refuse a whole message for one bare nan,
// which is how many devices report a missing reading. This accepts what encoding/json does, as long
// as that is UTF-8, and beyond it only the numbers described at Loose.
func (d *Doc) ParseJSON(source []byte) error {
	if len(source) > MaxBytes {
		return fmt.Errorf("the JSON is over the limit of %d bytes", MaxBytes)
	}
	if d.isRefillable && len(source) <= largeBytes && d.refill(source) {
		return nil
	}
	d.reset(source)
	if len(source) > largeBytes {
		// Growing by steps would leave several times the list's size as garbage.
		values := bytes.Count(source, []byte(",")) + bytes.Count(source, []byte("{")) + bytes.Count(source, []byte("[")) + 1
		d.nodes = slices.Grow(d.nodes, min(values, MaxValues))
	}
	end, err := d.values(0, 0, 0)
	if err != nil {
		return err
	}
	if end != d.size {
		return d.expected(end, "the end of the message")
	}
	isFlat := d.containers == 1 && d.Kind(Root) == Object
	hasCopies := len(d.bytes) > d.size+1
	d.isRefillable = isFlat && !hasCopies && d.size <= largeBytes
	return nil
}

func (d *Doc) expected(at int, what string) error {
	if at >= d.size {
		return fmt.Errorf("the JSON is cut short after %d bytes: expected %s", d.size, what)
	}
	return fmt.Errorf("bad JSON at byte %d: expected %s, found %q", at+1, what, d.bytes[at:min(at+16, d.size)])
}

// The scanning functions take the document's bytes, in which a NUL ends each of their loops.

func skipSpace(source []byte, at int) int {
	for source[at] <= ' ' && classes[source[at]]&space != 0 {
		at++
	}
	return at
}

func skipPlain(source []byte, at int) int {
	for classes[source[at]]&plain != 0 {
		at++
	}
	return at
}

// values reads an object's members or an array's items, and returns the position of their closer.
// At depth 0 it reads the one outermost value, and the spaces after it.
//
// Every sample passes through this loop, so it makes no call for a plain string.
func (d *Doc) values(at int, closer byte, depth int) (end int, err error) {
	source := d.bytes
	for {
		var key span
		at = skipSpace(source, at)
		if closer == '}' {
			if source[at] != '"' {
				return 0, d.expected(at, "a name in double quotes")
			}
			end = skipPlain(source, at+1)
			key = span{int32(at + 1), int32(end)}
			if source[end] != '"' {
				key, end, err = d.unquote(at+1, end)
				if err != nil {
					return 0, err
				}
			}
			at = skipSpace(source, end+1)
			if source[at] != ':' {
				return 0, d.expected(at, "a colon")
			}
			at = skipSpace(source, at+1)
		}

		self := len(d.nodes)
		if self > MaxValues {
			return 0, fmt.Errorf("the JSON is over the limit of %d values", MaxValues)
		}
		d.nodes = append(d.nodes, node{})
		added := &d.nodes[self]
		added.key, added.next = key, Value(self+1)
		switch source[at] {
		case '"':
			end = skipPlain(source, at+1)
			added.kind, added.text = String, span{int32(at + 1), int32(end)}
			if source[end] != '"' {
				added.text, end, err = d.unquote(at+1, end)
			}
			end++
		case '{', '[':
			end, err = d.container(Value(self), at, depth)
		default:
			added.kind, end = literal(source, at, closer == '}')
			added.text = span{int32(at), int32(end)}
			if end == at {
				err = d.expected(at, "a value")
			}
		}
		if err != nil {
			return 0, err
		}

		at = skipSpace(source, end)
		switch {
		case depth == 0, source[at] == closer:
			return at, nil
		case source[at] != ',':
			return 0, d.expected(at, "a comma or "+string(closer))
		}
		at++
	}
}

// container reads the object or array self, which opens at at, and returns where it ends.
func (d *Doc) container(self Value, at, depth int) (end int, err error) {
	if depth == MaxDepth {
		return 0, fmt.Errorf("the JSON is nested deeper than the limit of %d levels", MaxDepth)
	}
	d.containers++
	kind, closer := Array, byte(']')
	if d.bytes[at] == '{' {
		kind, closer = Object, '}'
	}
	end = skipSpace(d.bytes, at+1)
	if d.bytes[end] != closer {
		end, err = d.values(end, closer, depth+1)
	}
	filled := &d.nodes[self]
	filled.kind, filled.text = kind, span{int32(at), int32(end + 1)}
	filled.next = Value(len(d.nodes))
	return end + 1, err
}

// literal reads a number, true, false or null. If there is none at at, it ends there.
func literal(source []byte, at int, isMember bool) (kind Kind, end int) {
	end, isStrict := strictNumber(source, at)
	numberEnd := end
	for {
		for classes[source[end]]&word != 0 {
			end++
		}
		// In an object a name must follow a comma, so a digit there continues the number.
		if source[end] != ',' || !isMember || source[end+1]-'0' > 9 {
			break
		}
		end++
	}
	if isStrict && end == numberEnd {
		return Number, end
	}
	switch token := source[at:end]; {
	case string(token) == "true", string(token) == "false":
		return Bool, end
	case string(token) == "null":
		return Null, end
	case IsNonFinite(token), isMember && len(bytes.Trim(token, "0123456789+-.,eE")) == 0 && bytes.ContainsAny(token, "0123456789"):
		return Loose, end
	}
	return Null, at
}

// strictNumber reads a number by JSON's grammar.
func strictNumber(text []byte, at int) (end int, ok bool) {
	if text[at] == '-' {
		at++
	}
	end = skipDigits(text, at)
	if end == at || (text[at] == '0' && end > at+1) {
		return end, false
	}
	if text[end] == '.' {
		at = end + 1
		end = skipDigits(text, at)
		if end == at {
			return end, false
		}
	}
	if text[end] == 'e' || text[end] == 'E' {
		at = end + 1
		if text[at] == '+' || text[at] == '-' {
			at++
		}
		end = skipDigits(text, at)
	}
	return end, end > at
}

func skipDigits(text []byte, at int) int {
	for text[at]-'0' <= 9 {
		at++
	}
	return at
}

// IsNonFinite reports whether text is nan, inf or infinity, in any letter case and with any sign.
func IsNonFinite(text []byte) bool {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		text = text[1:]
	}
	switch len(text) {
	case len("nan"):
		return bytes.EqualFold(text, []byte("nan")) || bytes.EqualFold(text, []byte("inf"))
	case len("infinity"):
		return bytes.EqualFold(text, []byte("infinity"))
	}
	return false
}

// unquote copies a string that is plain only from start up to at. It returns the position of the closing quote.
func (d *Doc) unquote(start, at int) (content span, end int, err error) {
	text := d.bytes
	copied := len(d.bytes)
	d.bytes = append(d.bytes, text[start:at]...)
	for text[at] != '"' {
		char, size := utf8.DecodeRune(text[at:])
		switch {
		case char == '\\':
			char, size = unescape(text[at:d.size])
			if size == 0 {
				return span{}, 0, d.expected(at, "a JSON escape")
			}
		case char < ' ':
			return span{}, 0, d.expected(at, "a closing quote")
		case char == utf8.RuneError && size == 1:
			return span{}, 0, d.expected(at, "UTF-8 text")
		}
		d.bytes = utf8.AppendRune(d.bytes, char)
		at += size
	}
	return span{int32(copied), int32(len(d.bytes))}, at, nil
}

// unescape reads the escape that text starts with. Its size is 0 if there is none.
func unescape(text []byte) (char rune, size int) {
	if len(text) >= 2 {
		if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	char, size = codeUnit(text)
	if utf16.IsSurrogate(char) {
		low, lowSize := codeUnit(text[size:])
		char = utf16.DecodeRune(char, low)
		if char != utf8.RuneError {
			size += lowSize
		}
	}
	return char, size
}

func codeUnit(text []byte) (unit rune, size int) {
	size = len(`\u0000`)
	if len(text) < size || text[0] != '\\' || text[1] != 'u' {
		return 0, 0
	}
	value, err := strconv.ParseUint(string(text[2:size]), 16, 16)
	if err != nil {
		return 0, 0
	}
	return rune(value), size
}

// Classes of bytes.
const (
	space = 1 << iota
	// word is for what numbers and literals are made of.
	word
	// plain is for what stands for itself in a string.
	plain
)

var classes = func() (table [256]uint8) {
	for char := ' '; char < utf8.RuneSelf; char++ {
		if char != '"' && char != '\\' {
			table[char] = plain
		}
	}
	for class, chars := range map[uint8]string{
		space: " \t\r\n",
		word:  "0123456789+-.abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
	} {
		for _, char := range chars {
			table[char] |= class
		}
	}
	return table
}()
