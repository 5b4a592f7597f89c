package packet

import "encoding/binary"

// Publish carries an application message.
type Publish struct {
	// Topic and Properties are raw, so that a reader can skip CheckTopic and ParseProperties for
	// bytes that it has seen before.
	Topic      []byte
	Properties []byte
	Payload    []byte
	ID         uint16
	QoS        byte
	Retain     bool
	Dup        bool
}

// Parse fills p from a PUBLISH, without allocating.
func (p *Publish) Parse(frame Frame, version Version) error {
	r := reader{data: frame.Body}
	*p = Publish{QoS: frame.QoS(), Retain: frame.Flags&flagRetain != 0, Dup: frame.Flags&flagDup != 0}
	r.require(p.QoS <= 2, Malformed, "the QoS is 3")
	r.require(p.QoS > 0 || !p.Dup, Malformed, "DUP is set at QoS 0")
	p.Topic = r.binary()
	if p.QoS > 0 {
		p.ID = r.packetID()
	}
	if version == V5 {
		p.Properties = r.take(int(r.varint()))
	}
	p.Payload = r.data
	return r.err
}

func (p *Publish) bodySize(version Version) int {
	size := 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > 0 {
		size += 2
	}
	if version == V5 {
		size += varintSize(len(p.Properties)) + len(p.Properties)
	}
	return size
}

// Size is how many bytes Append adds.
func (p *Publish) Size(version Version) int {
	body := p.bodySize(version)
	return 1 + varintSize(body) + body
}

// Append encodes the packet.
func (p *Publish) Append(out []byte, version Version) []byte {
	flags := p.QoS<<1 | flagIf(p.Retain, flagRetain) | flagIf(p.Dup, flagDup)
	out = appendBinary(appendHeader(out, TypePublish, flags, p.bodySize(version)), p.Topic)
	if p.QoS > 0 {
		out = binary.BigEndian.AppendUint16(out, p.ID)
	}
	if version == V5 {
		out = append(binary.AppendUvarint(out, uint64(len(p.Properties))), p.Properties...)
	}
	return append(out, p.Payload...)
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type   Type
	Reason Reason
	ID     uint16
}

// ParseAck reads any of the four.
func ParseAck(frame Frame, version Version) (Ack, error) {
	r := open(frame, version)
	ack := Ack{Type: frame.Type, ID: r.packetID()}
	ack.Reason, _ = r.outcome(version, inAck)
	return ack, r.finish()
}

// Append encodes the packet. Before MQTT 5 it has no Reason.
func (a Ack) Append(out []byte, version Version) []byte {
	first := byte(a.Type)<<4 | flagIf(a.Type == TypePubrel, flagQoS1)
	if version == V5 && a.Reason != Success {
		return append(out, first, 3, byte(a.ID>>8), byte(a.ID), byte(a.Reason))
	}
	return append(out, first, 2, byte(a.ID>>8), byte(a.ID))
}
