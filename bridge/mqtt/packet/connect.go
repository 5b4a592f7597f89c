package packet

import "encoding/binary"

const (
	connectReserved   = 0x01
	connectClean      = 0x02
	connectWill       = 0x04
	connectWillQoS    = 0x18
	connectWillRetain = 0x20
	connectPassword   = 0x40
	connectUser       = 0x80
)

// Connect opens a connection.
type Connect struct {
	Version    Version
	CleanStart bool
	// KeepAlive is in seconds.
	KeepAlive  uint16
	ClientID   string
	User       string
	Password   string
	Will       *Will
	Properties Properties
}

// Will is a message to publish if the connection is lost.
type Will struct {
	Topic      string
	Payload    []byte
	QoS        byte
	Retain     bool
	Properties Properties
}

// ParseConnect sets Version, also on an error, if the client can be answered in it.
func ParseConnect(frame Frame) (c Connect, err error) {
	r := open(frame, V311)
	name, version := r.text(), Version(r.uint8())
	r.require(name == "MQTT" || name == "MQIsdp", Malformed, "the protocol is not MQTT")
	if r.err != nil {
		return c, r.err
	}
	if version < V31 || version > V5 || (name == "MQIsdp" && version != V31) {
		return Connect{Version: V311}, &Error{UnsupportedVersion, "the protocol version is not 3.1, 3.1.1 or 5"}
	}
	flags := r.uint8()
	r.require(flags&connectReserved == 0, Malformed, "a reserved flag is set")
	c = Connect{Version: version, CleanStart: flags&connectClean != 0, KeepAlive: r.uint16()}
	c.Properties = r.properties(version, inConnect)
	c.ClientID = r.text()
	if flags&connectWill != 0 {
		c.Will = r.will(version, flags)
	} else {
		r.require(flags&(connectWillQoS|connectWillRetain) == 0 || version == V31, Malformed, "will flags are set without a will")
	}
	if flags&connectUser != 0 {
		c.User = r.text()
	}
	if flags&connectPassword != 0 {
		r.require(flags&connectUser != 0 || version == V5, Malformed, "there is a password but no user name")
		c.Password = string(r.binary())
	}
	return c, r.finish()
}

func (r *reader) will(version Version, flags byte) *Will {
	will := &Will{QoS: flags & connectWillQoS >> 3, Retain: flags&connectWillRetain != 0}
	r.require(will.QoS <= 2, Malformed, "the will's QoS is 3")
	will.Properties = r.properties(version, inWill)
	will.Topic, will.Payload = r.text(), r.binary()
	r.check(CheckTopic(will.Topic))
	return will
}

// Connack answers a Connect. Fields after SessionPresent are for MQTT 5, and are left out if zero.
type Connack struct {
	Reason         Reason
	SessionPresent bool

	AssignedClientID  string
	KeepAlive         uint16
	ReceiveMaximum    uint16
	TopicAliasMaximum uint16
	MaximumPacketSize uint32
}

// oldReturnCodes are all the refusals that 3.1 and 3.1.1 can express.
var oldReturnCodes = map[Reason]byte{
	Success: 0, UnsupportedVersion: 1, BadClientID: 2, QuotaExceeded: 3, BadLogin: 4, NotAuthorized: 5,
}

// Append encodes the packet. It adds nothing if the version has no code for the Reason.
func (c Connack) Append(out []byte, version Version) []byte {
	present := flagIf(c.SessionPresent && version != V31, 1)
	if version != V5 {
		if code, ok := oldReturnCodes[c.Reason]; ok {
			out = append(appendHeader(out, TypeConnack, 0, 2), present, code)
		}
		return out
	}
	properties := appendBinaryProperty(nil, propAssignedClientID, c.AssignedClientID)
	properties = appendUint16Property(properties, propServerKeepAlive, c.KeepAlive)
	properties = appendUint16Property(properties, propReceiveMaximum, c.ReceiveMaximum)
	properties = appendUint16Property(properties, propTopicAliasMaximum, c.TopicAliasMaximum)
	if c.MaximumPacketSize != 0 {
		properties = binary.BigEndian.AppendUint32(append(properties, propMaximumPacketSize), c.MaximumPacketSize)
	}
	out = appendHeader(out, TypeConnack, 0, 2+varintSize(len(properties))+len(properties))
	out = binary.AppendUvarint(append(out, present, byte(c.Reason)), uint64(len(properties)))
	return append(out, properties...)
}

// Disconnect ends a connection.
type Disconnect struct {
	Reason     Reason
	Properties Properties
}

// ParseDisconnect reads a client's DISCONNECT.
func ParseDisconnect(frame Frame, version Version) (d Disconnect, err error) {
	r := open(frame, version)
	d.Reason, d.Properties = r.outcome(version, inDisconnect)
	return d, r.finish()
}

// outcome reads the reason code and properties that MQTT 5 may leave off a packet's end.
func (r *reader) outcome(version Version, allowed propertySet) (reason Reason, properties Properties) {
	if version == V5 && len(r.data) > 0 {
		reason = Reason(r.uint8())
		if len(r.data) > 0 {
			properties = r.properties(version, allowed)
		}
	}
	return reason, properties
}

// AppendDisconnect tells a client why we close. Before MQTT 5 a server says nothing.
func AppendDisconnect(out []byte, version Version, reason Reason) []byte {
	if version != V5 {
		return out
	}
	return append(appendHeader(out, TypeDisconnect, 0, 2), byte(reason), 0)
}

// ParsePingreq checks a PINGREQ.
func ParsePingreq(frame Frame, version Version) error {
	r := open(frame, version)
	return r.finish()
}

// AppendPingreq encodes a PINGREQ.
func AppendPingreq(out []byte) []byte { return appendHeader(out, TypePingreq, 0, 0) }

// AppendPingresp encodes a PINGRESP.
func AppendPingresp(out []byte) []byte { return appendHeader(out, TypePingresp, 0, 0) }
