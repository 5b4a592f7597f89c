package packet

import "encoding/binary"

// MaxFilters is the most that one SUBSCRIBE or UNSUBSCRIBE may hold.
const MaxFilters = 4096

// Options is a subscription's options byte.
type Options byte

// QoS is the highest that the client wants.
func (o Options) QoS() byte { return byte(o & 0x03) }

// NoLocal leaves out the client's own messages.
func (o Options) NoLocal() bool { return o&0x04 != 0 }

// RetainAsPublished keeps the retain flag on messages that pass through.
func (o Options) RetainAsPublished() bool { return o&0x08 != 0 }

// WantsRetained reports whether retained messages are to be sent now.
func (o Options) WantsRetained(isNew bool) bool { return o>>4 == 0 || (o>>4 == 1 && isNew) }

// Subscription is one entry of a SUBSCRIBE, or without Options of an UNSUBSCRIBE.
type Subscription struct {
	// Filter is text, but its wildcards are not yet checked.
	Filter  string
	Options Options
}

// Subscribe is a SUBSCRIBE or an UNSUBSCRIBE.
type Subscribe struct {
	ID             uint16
	SubscriptionID uint32
	Subscriptions  []Subscription
}

// ParseSubscribe reads either.
func ParseSubscribe(frame Frame, version Version) (Subscribe, error) {
	r := open(frame, version)
	allowed, highest := inUnsubscribe, Options(0x02)
	if frame.Type == TypeSubscribe {
		allowed = inSubscribe
	}
	if version == V5 {
		highest = 0x2E
	}
	s := Subscribe{ID: r.packetID(), SubscriptionID: r.properties(version, allowed).SubscriptionID}
	r.require(len(r.data) > 0, ProtocolError, "there is no topic filter")
	for len(r.data) > 0 {
		entry := Subscription{Filter: r.text()}
		if frame.Type == TypeSubscribe {
			entry.Options = Options(r.uint8())
			r.require(entry.Options <= highest && entry.Options.QoS() <= 2, Malformed, "a subscription's options are reserved")
		}
		s.Subscriptions = append(s.Subscriptions, entry)
		r.require(len(s.Subscriptions) <= MaxFilters, QuotaExceeded, "there are too many topic filters")
	}
	return s, r.err
}

// AppendSuback encodes a SUBACK or an UNSUBACK. A granted QoS is its own Reason.
func AppendSuback(out []byte, version Version, kind Type, id uint16, reasons []Reason) []byte {
	if version == V5 {
		out = append(binary.BigEndian.AppendUint16(appendHeader(out, kind, 0, 3+len(reasons)), id), 0)
	} else {
		if kind == TypeUnsuback {
			reasons = nil
		}
		out = binary.BigEndian.AppendUint16(appendHeader(out, kind, 0, 2+len(reasons)), id)
	}
	for _, reason := range reasons {
		if version != V5 && reason.Failed() {
			reason = Unspecified
		}
		out = append(out, byte(reason))
	}
	return out
}
