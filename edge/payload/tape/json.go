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
	d.reset(source)
	if len(source) > largeBytes {
		// Growing by steps would leave several times the list's size as garbage.
		values := bytes.Count(source, []byte(",")) + bytes.Count(source, []byte("{")) + bytes.Count(source, []byte("[")) + 1
		d.nodes = slices.Grow(d.nodes, min(values, MaxValues))
	}
	at, err := d.value(d.skipSpace(0), span{}, 0)
	if err != nil {
		return err
	}
	at = d.skipSpace(at)
	if at != d.size {
		return d.expected(at, "the end of the message")
	}
	return nil
}

func (d *Doc) expected(at int, what string) error {
	if at >= d.size {
		return fmt.Errorf("the JSON is cut short after %d bytes: expected %s", d.size, what)
	}
	return fmt.Errorf("bad JSON at byte %d: expected %s, found %q", at+1, what, d.bytes[at:min(at+16, d.size)])
}

func (d *Doc) skipSpace(at int) int {
	for text := d.bytes; text[at] <= ' ' && classes[text[at]]&space != 0; {
		at++
	}
	return at
}

// value reads the value that starts at at, and returns where it ends. Only an object's member has a key.
func (d *Doc) value(at int, key span, depth int) (end int, err error) {
	self := len(d.nodes)
	if self > MaxValues {
		return 0, fmt.Errorf("the JSON is over the limit of %d values", MaxValues)
	}
	d.nodes = append(d.nodes, node{})
	var kind Kind
	var text span
	switch d.bytes[at] {
	case '"':
		kind = String
		text, end, err = d.quoted(at)
	case '{':
		kind = Object
		end, err = d.container(at, '}', depth)
	case '[':
		kind = Array
		end, err = d.container(at, ']', depth)
	default:
		kind, end, err = d.literal(at, key)
	}
	if kind != String {
		text = span{int32(at), int32(end)}
	}
	filled := &d.nodes[self]
	filled.kind, filled.text = kind, text
	filled.key, filled.next = key, Value(len(d.nodes))
	return end, err
}

func (d *Doc) container(at int, closer byte, depth int) (end int, err error) {
	if depth == MaxDepth {
		return 0, fmt.Errorf("the JSON is nested deeper than the limit of %d levels", MaxDepth)
	}
	at = d.skipSpace(at + 1)
	if d.bytes[at] == closer {
		return at + 1, nil
	}
	for {
		var key span
		if closer == '}' {
			if d.bytes[at] != '"' {
				return 0, d.expected(at, "a name in double quotes")
			}
			if key, at, err = d.quoted(at); err != nil {
				return 0, err
			}
			at = d.skipSpace(at)
			if d.bytes[at] != ':' {
				return 0, d.expected(at, "a colon")
			}
			at = d.skipSpace(at + 1)
		}
		if at, err = d.value(at, key, depth+1); err != nil {
			return 0, err
		}
		at = d.skipSpace(at)
		switch d.bytes[at] {
		case ',':
			at = d.skipSpace(at + 1)
		case closer:
			return at + 1, nil
		default:
			return 0, d.expected(at, "a comma or "+string(closer))
		}
	}
}

func (d *Doc) literal(at int, key span) (Kind, int, error) {
	text, member := d.bytes, key != span{}
	// In an object a name must follow a comma, so a digit there continues the number.
	continues := func(at int) bool {
		return classes[text[at]]&word != 0 || (member && text[at] == ',' && classes[text[at+1]]&digit != 0)
	}
	end, strict := strictNumber(text, at)
	if strict && !continues(end) {
		return Number, end, nil
	}
	for end = at; continues(end); {
		end++
	}
	switch token := text[at:end]; {
	case string(token) == "true", string(token) == "false":
		return Bool, end, nil
	case string(token) == "null":
		return Null, end, nil
	case IsNonFinite(token), member && len(bytes.Trim(token, "0123456789+-.,eE")) == 0 && bytes.ContainsAny(token, "0123456789"):
		return Loose, end, nil
	}
	return Null, 0, d.expected(at, "a value")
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

// quoted reads the string whose opening quote is at at.
func (d *Doc) quoted(at int) (content span, end int, err error) {
	text, start := d.bytes, at+1
	for at = start; classes[text[at]]&plain != 0; {
		at++
	}
	if text[at] == '"' {
		return span{int32(start), int32(at)}, at + 1, nil
	}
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
	return span{int32(copied), int32(len(d.bytes))}, at + 1, nil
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
	digit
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
		space:        " \t\r\n",
		digit | word: "0123456789",
		word:         "+-.abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
	} {
		for _, char := range chars {
			table[char] |= class
		}
	}
	return table
}()
