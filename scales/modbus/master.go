package modbus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/goburrow/modbus"
)

var (
	// ErrNoAnswer means that the unit sent no good reply in time, or that a gateway says so.
	ErrNoAnswer = errors.New("no answer")
	// ErrGarbled is an ErrNoAnswer where other bytes came.
	ErrGarbled = fmt.Errorf("%w among the bytes that came", ErrNoAnswer)
)

// Link is the line to the units.
type Link interface {
	// Send drops what is waiting to be read, and writes a request.
	Send(request []byte) error
	// Receive gives some bytes, or none by the deadline. It may return early with none.
	Receive(buffer []byte, deadline time.Time) (int, error)
}

// Master is our end of one connection. It joins the library's framing to our own ports, and has one
// request in flight. A library that opens its own port, as simonvetter/modbus does, could neither drop
// an adapter's echo nor keep a stale command from being written.
type Master struct {
	link Link
	tcp  bool
	// byteTime is how long the line takes for one byte.
	byteTime time.Duration
	// header and trailer are the bytes of a frame before its function code, and after its data.
	header, trailer int

	// echoes is set if the line returned the last read request, as some RS-485 adapters do.
	echoes bool
	// unanswered has, by unit id, the RTU read whose reply may still come, or severalReads.
	unanswered map[byte]string
	tcpFraming *modbus.TCPClientHandler
	buffer     [1024]byte
	// reply is the last good one, within buffer.
	reply []byte
}

// severalReads equals no request.
const severalReads = "several"

// NewMaster speaks Modbus TCP or RTU over the link.
func NewMaster(link Link, tcp bool, byteTime time.Duration) *Master {
	m := &Master{link: link, tcp: tcp, byteTime: byteTime, header: 1, trailer: 2, unanswered: map[byte]string{}}
	if tcp {
		m.header, m.trailer = 7, 0
		m.tcpFraming = modbus.NewTCPClientHandler("")
	}
	return m
}

// LastReply is good until the next request.
func (m *Master) LastReply() []byte { return m.reply }

// transport is the master as the library's client for one unit sees it.
type transport struct {
	modbus.Packager
	master   *Master
	unit     byte
	patience time.Duration
}

func (m *Master) transport(unit byte, patience time.Duration) *transport {
	t := &transport{Packager: m.tcpFraming, master: m, unit: unit, patience: patience}
	if !m.tcp {
		rtuFraming := modbus.NewRTUClientHandler("")
		rtuFraming.SlaveId = unit
		t.Packager = rtuFraming
	}
	return t
}

// Encode implements the library's Packager. All units share one framing on TCP, so that no two
// requests on the connection have the same transaction id.
func (t *transport) Encode(request *modbus.ProtocolDataUnit) ([]byte, error) {
	if t.master.tcp {
		t.master.tcpFraming.SlaveId = t.unit
	}
	return t.Packager.Encode(request)
}

// Send implements the library's Transporter. An RTU reply does not say which registers it holds. So
// after a read that timed out, the first reply to another read is not trusted: it may be the late one.
func (t *transport) Send(request []byte) ([]byte, error) {
	m := t.master
	reply, err := t.exchange(request)
	if m.tcp || !isRead(request[m.header]) {
		return reply, err
	}
	earlier := m.unanswered[t.unit]
	inDoubt := earlier != "" && earlier != string(request)
	switch {
	case err != nil && inDoubt:
		m.unanswered[t.unit] = severalReads
	case err != nil:
		m.unanswered[t.unit] = string(request)
	case inDoubt:
		// If that was the late reply, ours is still to come, and would pass for the next read's.
		if err := t.discardUntil(t.deadlineFor(request)); err != nil {
			return nil, err
		}
		delete(m.unanswered, t.unit)
		return t.Send(request)
	}
	return reply, err
}

func (t *transport) deadlineFor(request []byte) time.Time {
	size := len(request) + t.master.replyLength(request)
	return time.Now().Add(t.patience + time.Duration(size)*t.master.byteTime)
}

func (t *transport) discardUntil(deadline time.Time) (err error) {
	for err == nil && time.Now().Before(deadline) {
		_, err = t.master.link.Receive(t.master.buffer[:], deadline)
	}
	return err
}

func isRead(function byte) bool { return function <= modbus.FuncCodeReadInputRegisters }

func (t *transport) exchange(request []byte) ([]byte, error) {
	m := t.master
	if err := m.link.Send(request); err != nil {
		return nil, err
	}
	function, length := request[m.header], m.replyLength(request)
	deadline := t.deadlineFor(request)
	var received, afterEcho []byte
	for len(received) < len(m.buffer) && time.Now().Before(deadline) {
		count, err := m.link.Receive(m.buffer[len(received):], deadline)
		if err != nil {
			return nil, err
		}
		received = m.buffer[:len(received)+count]
		_, rest, echoed := bytes.Cut(received, request)
		afterEcho = received
		// An echo shows only where the reply cannot be a copy of the request, as that to a short write is.
		if isRead(function) && (length != len(request) || len(received) > length) {
			m.echoes = echoed
		}
		if m.echoes && echoed {
			afterEcho = rest
		}
		if reply := t.find(request, afterEcho, length); reply != nil {
			m.reply = reply
			return reply, nil
		}
	}
	if len(afterEcho) > 0 {
		return nil, ErrGarbled
	}
	return nil, ErrNoAnswer
}

func (m *Master) replyLength(request []byte) int {
	count := int(binary.BigEndian.Uint16(request[m.header+3:]))
	switch request[m.header] {
	case modbus.FuncCodeReadCoils, modbus.FuncCodeReadDiscreteInputs:
		return m.header + 2 + (count+7)/8 + m.trailer
	case modbus.FuncCodeReadHoldingRegisters, modbus.FuncCodeReadInputRegisters:
		return m.header + 2 + 2*count + m.trailer
	}
	return m.header + 5 + m.trailer
}

// find looks for the reply behind any noise, or a late reply to an earlier request.
func (t *transport) find(request, received []byte, goodLength int) []byte {
	const exception = 0x80
	header := t.master.header
	for ; len(received) >= header+2; received = received[1:] {
		length := goodLength
		switch received[header] {
		case request[header]:
		case request[header] | exception:
			length = header + 2 + t.master.trailer
		default:
			continue
		}
		if length > len(received) || t.Verify(request, received[:length]) != nil {
			continue
		}
		if _, err := t.Decode(received[:length]); err == nil {
			return received[:length]
		}
	}
	return nil
}
