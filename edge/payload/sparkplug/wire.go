package sparkplug

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Field numbers of the specification's protobuf messages.
const (
	payloadTime, payloadMetric, payloadSeq, payloadUUID, payloadBody = 1, 2, 3, 4, 5

	metricName, metricAlias, metricTime, metricType, metricHistorical = 1, 2, 3, 4, 5
	metricNull, metricProperties, metricValue                         = 7, 9, 10

	propertyKey, propertyEntry, propertyValue = 1, 2, 3

	templateMetric, templateParameter, templateIsDefinition = 2, 3, 5
	parameterName, parameterType, parameterValue            = 1, 2, 3

	dataSetColumn, dataSetType, dataSetRow, rowCell, cellValue = 2, 3, 4, 1, 1
)

// field is one field of a protobuf message: a number of any width, or bytes.
type field struct {
	id     protowire.Number
	wire   protowire.Type
	number uint64
	bytes  []byte
}

// cursor steps through the fields of a protobuf message. Check err after the last.
type cursor struct {
	field
	rest []byte
	err  error
}

func (c *cursor) next() bool {
	if len(c.rest) == 0 {
		return false
	}
	// Nearly all tags, lengths and small numbers take one byte, which is read here without a call.
	size := 1
	if first := c.rest[0]; first >= 1<<3 && first < 0x80 {
		c.id, c.wire = protowire.Number(first>>3), protowire.Type(first&7)
	} else {
		c.id, c.wire, size = protowire.ConsumeTag(c.rest)
	}
	if size < 0 || size == len(c.rest) {
		c.err = errNotProtobuf
		return false
	}
	rest := c.rest[size:]
	c.number, c.bytes = 0, nil
	switch {
	case c.wire == protowire.VarintType && rest[0] < 0x80:
		c.number, size = uint64(rest[0]), 1
	case c.wire == protowire.VarintType:
		c.number, size = protowire.ConsumeVarint(rest)
	case c.wire == protowire.BytesType:
		c.bytes, size = protowire.ConsumeBytes(rest)
	case c.wire == protowire.Fixed64Type:
		c.number, size = protowire.ConsumeFixed64(rest)
	case c.wire == protowire.Fixed32Type:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(rest)
		c.number = uint64(bits)
	default:
		size = -1
	}
	if size < 0 {
		c.err = errNotProtobuf
		return false
	}
	c.rest = rest[size:]
	return true
}

var errNotProtobuf = errors.New("the payload is cut short, or is not Sparkplug B's protobuf")

// expect fails the cursor unless the field has that wire type.
func (c *cursor) expect(wire protowire.Type) {
	if c.wire != wire {
		c.err, c.rest = errNotProtobuf, nil
	}
}

func (c *cursor) varint() uint64 {
	c.expect(protowire.VarintType)
	return c.number
}

func (c *cursor) content() []byte {
	c.expect(protowire.BytesType)
	return c.bytes
}

// form is which of a value's fields is set. They come in this order in every message that has a value.
type form uint8

const (
	noValue form = iota
	intValue
	longValue
	floatValue
	doubleValue
	booleanValue
	stringValue
	// Only a metric has the forms from here on.
	bytesValue
	dataSetValue
	templateValue
	extensionValue
)

var wireTypes = [...]protowire.Type{
	intValue: protowire.VarintType, longValue: protowire.VarintType, booleanValue: protowire.VarintType,
	floatValue: protowire.Fixed32Type, doubleValue: protowire.Fixed64Type,
	stringValue: protowire.BytesType, bytesValue: protowire.BytesType, dataSetValue: protowire.BytesType,
	templateValue: protowire.BytesType, extensionValue: protowire.BytesType,
}

// value is a value as it is on the wire. Its data type says what that means.
type value struct {
	form   form
	number uint64
	bytes  []byte
}

// value fills v if the field is one of a value, whose fields start at first and end with the form last.
func (c *cursor) value(v *value, first protowire.Number, last form) {
	if c.id >= first && c.id < first+protowire.Number(last) {
		v.form = intValue + form(c.id-first)
		v.number, v.bytes = c.number, c.bytes
		c.expect(wireTypes[v.form])
	}
}

// header is a payload without its metrics, which are still in data.
type header struct {
	data []byte
	// millis is 0 if the payload has no time.
	millis uint64
	seq    uint8
	hasSeq bool
}

// MaxInflatedBytes is the limit on a compressed payload's real size.
const MaxInflatedBytes = 4 << 20

// readHeader reads a payload, or the one that it holds compressed.
func readHeader(data []byte) (header, error) {
	outer, packed, err := scanHeader(data)
	if err != nil || packed == nil {
		return outer, err
	}
	if data, err = inflate(packed); err != nil {
		return header{}, fmt.Errorf("the compressed payload: %w", err)
	}
	inner, packed, err := scanHeader(data)
	if packed != nil {
		return header{}, errors.New("the payload is compressed twice")
	}
	if !inner.hasSeq {
		inner.seq, inner.hasSeq = outer.seq, outer.hasSeq
	}
	return inner, err
}

func scanHeader(data []byte) (h header, packed []byte, err error) {
	h.data = data
	var uuid, body []byte
	hasMetrics := false
	c := cursor{rest: data}
	for c.next() {
		switch c.id {
		case payloadTime:
			h.millis = c.varint()
		case payloadMetric:
			c.expect(protowire.BytesType)
			hasMetrics = true
		case payloadSeq:
			h.seq, h.hasSeq = uint8(c.varint()), true
		case payloadUUID:
			uuid = c.content()
		case payloadBody:
			body = c.content()
		}
	}
	switch {
	case c.err != nil:
		return h, nil, c.err
	case string(uuid) == "SPBV1.0_COMPRESSED" && body != nil:
		return h, body, nil
	case len(body) > 0 && !hasMetrics:
		return h, nil, errors.New("the payload has a body of its own kind and no metrics: to pass it on unread, give its topic a route with `as: forward`")
	}
	return h, nil, nil
}

// inflate undoes GZIP or DEFLATE, which Sparkplug's libraries write with zlib's header.
func inflate(packed []byte) (data []byte, err error) {
	var reader io.Reader
	if bytes.HasPrefix(packed, []byte("\x1f\x8b")) {
		reader, err = gzip.NewReader(bytes.NewReader(packed))
	} else {
		reader, err = zlib.NewReader(bytes.NewReader(packed))
	}
	if err != nil {
		return nil, err
	}
	data, err = io.ReadAll(io.LimitReader(reader, MaxInflatedBytes+1))
	if len(data) > MaxInflatedBytes {
		return nil, fmt.Errorf("is over the limit of %d bytes", MaxInflatedBytes)
	}
	return data, err
}

// metric is one metric as it is on the wire.
type metric struct {
	name, properties []byte
	alias, millis    uint64
	datatype         datatype
	value            value

	hasAlias, isHistorical bool
}

func (m *metric) read(data []byte) error {
	isNull := false
	c := cursor{rest: data}
	for c.next() {
		switch c.id {
		case metricName:
			m.name = c.content()
		case metricAlias:
			m.alias, m.hasAlias = c.varint(), true
		case metricTime:
			m.millis = c.varint()
		case metricType:
			m.datatype = datatype(c.varint())
		case metricHistorical:
			m.isHistorical = c.varint() != 0
		case metricNull:
			isNull = c.varint() != 0
		case metricProperties:
			m.properties = c.content()
		default:
			c.value(&m.value, metricValue, extensionValue)
		}
	}
	if isNull {
		m.value = value{}
	}
	return c.err
}

// readParameter reads a template's parameter as a metric.
func (m *metric) readParameter(data []byte) error {
	c := cursor{rest: data}
	for c.next() {
		switch c.id {
		case parameterName:
			m.name = c.content()
		case parameterType:
			m.datatype = datatype(c.varint())
		default:
			c.value(&m.value, parameterValue, stringValue)
		}
	}
	return c.err
}

// scalarIn finds the value of a property or of a data set's cell, whose fields start at first.
func scalarIn(data []byte, first protowire.Number) (v value, err error) {
	c := cursor{rest: data}
	for c.next() {
		c.value(&v, first, stringValue)
	}
	return v, c.err
}

// seek steps to the next field with that number.
func (c *cursor) seek(id protowire.Number) bool {
	for c.next() {
		if c.id == id {
			return true
		}
	}
	return false
}

// readProperties gives the two properties that matter here: the engineering unit, and whether the quality is good.
func readProperties(data []byte) (unit []byte, good bool, err error) {
	const goodQuality = 192
	good = true
	keys, entries := cursor{rest: data}, cursor{rest: data}
	for keys.seek(propertyKey) && entries.seek(propertyEntry) {
		v, err := scalarIn(entries.content(), propertyValue)
		switch key := keys.content(); {
		case err != nil:
			return nil, false, err
		case bytes.EqualFold(key, []byte("engUnit")):
			unit = v.bytes
		case bytes.EqualFold(key, []byte("Quality")) && (v.form == intValue || v.form == longValue):
			good = v.number == goodQuality
		}
	}
	return unit, good, errors.Join(keys.err, entries.err)
}

func appendVarint(out []byte, id protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, id, protowire.VarintType), number)
}

func appendBytes(out []byte, id protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(out, id, protowire.BytesType), content)
}

// rebirthRequest is the payload of an NCMD that asks a node to send its births again.
func rebirthRequest(now message.Time) []byte {
	millis := uint64(now / 1e6)
	request := appendBytes(nil, metricName, []byte("Node Control/Rebirth"))
	request = appendVarint(request, metricTime, millis)
	request = appendVarint(request, metricType, uint64(typeBoolean))
	request = appendVarint(request, metricValue+protowire.Number(booleanValue-intValue), 1)
	return appendBytes(appendVarint(nil, payloadTime, millis), payloadMetric, request)
}
