package format

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// CBOR is RFC 8949, and SenMLInCBOR is RFC 8428 written in it.
var (
	CBOR        = Format{Name: "cbor", New: func() Parser { return &cborParser{} }}
	SenMLInCBOR = Format{Name: "senml+cbor", NamesReadings: true, New: func() Parser { return &cborParser{isSenML: true} }}
)

var senMLNumbers = senMLKeys{"-2", "-3", "-4", "-5", "-6", "-1", "0", "6", "1", "2", "5", "3", "4", "8", "7"}

// The limits are constants within the library's ranges, so there is no error.
var cborMode, _ = cbor.DecOptions{MaxNestedLevels: tape.MaxDepth, MaxArrayElements: tape.MaxValues, MaxMapPairs: tape.MaxValues}.DecMode()

// The major types, and the first bytes and tags that have a meaning here.
const (
	cborUnsigned = iota
	cborNegative
	cborBytes
	cborString
	cborArray
	cborMap
	cborTag

	cborFalse, cborTrue, cborNull, cborUndefined = 0xf4, 0xf5, 0xf6, 0xf7
	cborHalf, cborSingle, cborDouble, cborBreak  = 0xf9, 0xfa, 0xfb, 0xff

	tagBignum, tagNegativeBignum, tagDecimal, tagBigfloat = 2, 3, 4, 5
)

// maxBignumBytes keeps a tagged number within the range of a reading.
const maxBignumBytes = 120

// cborParser has the library check a payload, and decode each item that is more than its head.
// It steps from head to head itself, as the library's maps would lose the order of the fields and
// the width of each float, and take fifty times a payload's size.
type cborParser struct {
	isSenML bool
	doc     *tape.Doc
	// rest is what is left of a well-formed payload.
	rest      []byte
	key, text []byte
	float     float64
}

func (p *cborParser) Parse(in *Message, out *Parsed) error {
	if len(in.Payload) == 0 {
		return errors.New("the payload is empty")
	}
	if err := cborMode.Wellformed(in.Payload); err != nil {
		return fmt.Errorf("the payload is not CBOR, or is over its limits: %w", err)
	}
	out.Reset()
	p.doc, p.rest = &out.Doc, in.Payload
	if err := p.item(nil); err != nil {
		return fmt.Errorf("bad CBOR before byte %d: %w", len(in.Payload)-len(p.rest)+1, err)
	}
	if err := out.CheckSize(); err != nil {
		return err
	}
	switch {
	case !p.isSenML && !in.DetectSenML:
		return nil
	case senMLNames.detect(out):
		return senMLNames.read(in, out)
	case p.isSenML || senMLNumbers.detect(out):
		return senMLNumbers.read(in, out)
	}
	return nil
}

// head is the start of an item. Its argument is a number, a length or a tag.
type head struct {
	major      byte
	argument   uint64
	indefinite bool
	size       int
}

func (p *cborParser) peek() head {
	const firstLong, indefinite = 24, 31
	info := p.rest[0] & 0x1f
	h := head{major: p.rest[0] >> 5, indefinite: info == indefinite, size: 1}
	if info < firstLong {
		h.argument = uint64(info)
	} else if !h.indefinite {
		h.size += 1 << (info - firstLong)
		for _, next := range p.rest[1:h.size] {
			h.argument = h.argument<<8 | uint64(next)
		}
	}
	return h
}

// peekUntagged steps over the tags that leave their content's meaning as it is, such as those of times.
func (p *cborParser) peekUntagged() head {
	for {
		h := p.peek()
		if h.major != cborTag || (h.argument >= tagBignum && h.argument <= tagBigfloat) {
			return h
		}
		p.rest = p.rest[h.size:]
	}
}

func (p *cborParser) item(key []byte) (err error) {
	if err := p.doc.CheckSize(); err != nil {
		return err
	}
	h := p.peekUntagged()
	if h.major == cborArray || h.major == cborMap {
		return p.container(h, key)
	}
	var kind tape.Kind
	p.text, kind, err = p.scalar(h, p.text[:0])
	p.doc.Add(kind, key, p.text)
	return err
}

func (p *cborParser) container(h head, key []byte) (err error) {
	kind := tape.Array
	if h.major == cborMap {
		kind = tape.Object
	}
	self := p.doc.Add(kind, key, nil)
	p.rest = p.rest[h.size:]
	for i := uint64(0); i < h.argument || (h.indefinite && p.rest[0] != cborBreak); i++ {
		p.key = p.key[:0]
		if kind == tape.Object {
			if p.key, _, err = p.scalar(p.peekUntagged(), p.key); err != nil {
				return err
			}
		}
		if err := p.item(p.key); err != nil {
			return err
		}
	}
	if h.indefinite {
		p.rest = p.rest[1:]
	}
	p.doc.Close(self)
	return nil
}

// scalar appends the item that starts with h as JSON would spell it. Bytes become hex.
func (p *cborParser) scalar(h head, text []byte) (_ []byte, kind tape.Kind, err error) {
	switch first := p.rest[0]; {
	case h.major == cborUnsigned:
		p.rest = p.rest[h.size:]
		return strconv.AppendUint(text, h.argument, 10), tape.Number, nil
	case h.major == cborNegative && int64(h.argument) >= 0:
		p.rest = p.rest[h.size:]
		return strconv.AppendInt(text, -1-int64(h.argument), 10), tape.Number, nil
	case h.major == cborBytes:
		content, err := p.content(h)
		return hex.AppendEncode(text, content), tape.Text, err
	case h.major == cborString:
		content, err := p.content(h)
		if err == nil && !utf8.Valid(content) {
			err = errors.New("a text is not UTF-8")
		}
		return append(text, content...), tape.String, err
	case first == cborFalse, first == cborTrue:
		p.rest = p.rest[1:]
		return strconv.AppendBool(text, first == cborTrue), tape.Bool, nil
	case first == cborNull, first == cborUndefined:
		p.rest = p.rest[1:]
		return append(text, "null"...), tape.Null, nil
	case first == cborHalf, first == cborSingle, first == cborDouble:
		err = p.decode(&p.float)
		text, kind = AppendFloat(text, p.float, first != cborDouble)
		return text, kind, err
	case h.major == cborNegative, h.major == cborTag && h.argument != tagBigfloat:
		text, err = p.longNumber(h, text)
		return text, tape.Number, err
	}
	return text, tape.Null, errors.New("a bigfloat, an unassigned simple value, or an array or map as a key, cannot be read")
}

func (p *cborParser) decode(target any) error {
	rest, err := cborMode.UnmarshalFirst(p.rest, target)
	if err == nil {
		p.rest = rest
	}
	return err
}

// content reads a string of bytes or text.
func (p *cborParser) content(h head) ([]byte, error) {
	if !h.indefinite {
		content := p.rest[h.size:][:h.argument]
		p.rest = p.rest[h.size+len(content):]
		return content, nil
	}
	if h.major == cborString {
		var joined string
		err := p.decode(&joined)
		return []byte(joined), err
	}
	var joined []byte
	err := p.decode(&joined)
	return joined, err
}

// longNumber appends a bignum or a decimal fraction, which keeps its digits.
func (p *cborParser) longNumber(h head, text []byte) ([]byte, error) {
	var number struct {
		_        struct{} `cbor:",toarray"`
		Exponent int16
		Mantissa big.Int
	}
	var err error
	if h.major == cborTag && h.argument == tagDecimal {
		err = p.decode(&number)
	} else {
		err = p.decode(&number.Mantissa)
	}
	if err == nil && number.Mantissa.BitLen() > 8*maxBignumBytes {
		err = fmt.Errorf("a number is over the limit of %d bytes", maxBignumBytes)
	}
	if err != nil {
		return text, err
	}
	text = number.Mantissa.Append(text, 10)
	if number.Exponent != 0 {
		text = strconv.AppendInt(append(text, 'e'), int64(number.Exponent), 10)
	}
	return text, nil
}
