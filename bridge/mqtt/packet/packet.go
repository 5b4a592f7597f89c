// Package packet reads and writes the packets of MQTT 3.1, 3.1.1 and 5, as a server sees them. A
// PUBLISH and its acknowledgements look the same to a client.
//
// Parsers check all that the standards require of one packet; what depends on earlier packets is
// the caller's. Byte slices in their results share the input. Every error is an *Error.
package packet

import (
	"encoding/binary"
	"math"
	"strings"
	"unicode/utf8"
)

// Version is a protocol level.
type Version byte

// The protocol levels.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// Type is the kind of a packet.
type Type byte

// The packet types.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
)

// Reason is an MQTT 5 reason code. Writers translate it for older versions.
type Reason byte

// The reason codes that we use.
const (
	Success               Reason = 0x00
	NoSubscriptionExisted Reason = 0x11
	Unspecified           Reason = 0x80
	Malformed             Reason = 0x81
	ProtocolError         Reason = 0x82
	UnsupportedVersion    Reason = 0x84
	BadClientID           Reason = 0x85
	BadLogin              Reason = 0x86
	NotAuthorized         Reason = 0x87
	ShuttingDown          Reason = 0x8B
	BadAuthMethod         Reason = 0x8C
	KeepAliveTimeout      Reason = 0x8D
	TakenOver             Reason = 0x8E
	BadFilter             Reason = 0x8F
	BadTopic              Reason = 0x90
	UnknownPacketID       Reason = 0x92
	ReceiveMaxExceeded    Reason = 0x93
	BadTopicAlias         Reason = 0x94
	TooLarge              Reason = 0x95
	QuotaExceeded         Reason = 0x97
)

// Failed reports whether r is an error code.
func (r Reason) Failed() bool { return r >= Unspecified }

// Error is a packet that must end its connection, with the code to tell the client.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

const (
	flagRetain = 0x01
	flagQoS1   = 0x02
	flagDup    = 0x08

	maxVarintSize = 4
)

// Frame is one packet, with its body not yet parsed.
type Frame struct {
	Type  Type
	Flags byte
	Body  []byte
}

// QoS is that of a PUBLISH.
func (f Frame) QoS() byte { return f.Flags >> 1 & 3 }

// Split finds the first packet in data. size is its whole length, or 0 if data ends within its
// header. If size is over len(data), the frame's Body is cut short.
func Split(data []byte) (frame Frame, size int, err error) {
	if len(data) < 2 {
		return Frame{}, 0, nil
	}
	frame = Frame{Type: Type(data[0] >> 4), Flags: data[0] & 0x0F}
	length, used := binary.Uvarint(data[1:min(len(data), 1+maxVarintSize)])
	if used == 0 {
		if len(data) > maxVarintSize {
			err = &Error{Malformed, "the packet's length has over four bytes"}
		}
		return frame, 0, err
	}
	size = 1 + used + int(length)
	end := min(size, len(data))
	frame.Body = data[1+used : end : end]
	return frame, size, nil
}

// CheckTopic refuses what cannot be the topic of a publish.
func CheckTopic(topic string) error {
	if topic == "" || len(topic) > math.MaxUint16 || !validText(topic) || strings.ContainsAny(topic, "+#") {
		return &Error{BadTopic, "a topic is empty or too long, is not UTF-8, or holds a wildcard or NUL"}
	}
	return nil
}

func validText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// reader takes fields from a body. The first error sticks, and later fields read as zero.
type reader struct {
	data []byte
	err  error
}

// open checks the flags that are fixed for the frame's type.
func open(frame Frame, version Version) reader {
	r := reader{data: frame.Body}
	flags, want := frame.Flags, byte(0)
	if frame.Type == TypePubrel || frame.Type == TypeSubscribe || frame.Type == TypeUnsubscribe {
		want = flagQoS1
		if version != V5 {
			flags &^= flagDup // 3.1 sets it on a resend, and some 3.1.1 firmware still does.
		}
	}
	r.require(flags == want, Malformed, "reserved flags are wrong")
	return r
}

func (r *reader) require(ok bool, reason Reason, text string) {
	if !ok {
		r.check(&Error{reason, text})
	}
}

func (r *reader) check(err error) {
	if err != nil && r.err == nil {
		r.data, r.err = nil, err
	}
}

func (r *reader) finish() error {
	r.require(len(r.data) == 0, Malformed, "the packet goes on after its last field")
	return r.err
}

func (r *reader) take(size int) []byte {
	if size > len(r.data) {
		r.check(&Error{Malformed, "the packet ends within a field"})
		return nil
	}
	field := r.data[:size:size]
	r.data = r.data[size:]
	return field
}

func (r *reader) number(size int) (value uint32) {
	for _, b := range r.take(size) {
		value = value<<8 | uint32(b)
	}
	return value
}

func (r *reader) uint8() uint8   { return uint8(r.number(1)) }
func (r *reader) uint16() uint16 { return uint16(r.number(2)) }
func (r *reader) uint32() uint32 { return r.number(4) }
func (r *reader) binary() []byte { return r.take(int(r.uint16())) }

func (r *reader) varint() uint32 {
	value, used := binary.Uvarint(r.data[:min(len(r.data), maxVarintSize)])
	r.require(used > 0, Malformed, "a variable-length number does not end")
	r.take(used)
	return uint32(value)
}

func (r *reader) text() string {
	text := string(r.binary())
	r.require(validText(text), Malformed, "a text is not UTF-8, or holds NUL")
	return text
}

func (r *reader) packetID() uint16 {
	id := r.uint16()
	r.require(id != 0, ProtocolError, "the packet id is 0")
	return id
}

func appendHeader(out []byte, kind Type, flags byte, bodySize int) []byte {
	return binary.AppendUvarint(append(out, byte(kind)<<4|flags), uint64(bodySize))
}

func appendBinary[T string | []byte](out []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint16(out, uint16(len(field))), field...)
}

func varintSize(value int) int {
	var scratch [binary.MaxVarintLen64]byte
	return binary.PutUvarint(scratch[:], uint64(value))
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}
