package subscriber

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

const (
	readBytes = 128 << 10
	// readPause lets a busy stream gather, as a read for each message would cost more than all else.
	readPause = 10 * time.Millisecond
	// longestPrefix holds a publish's header, topic and packet id.
	longestPrefix = 5 + 2 + 65535 + 2
)

var errMalformed = errors.New("the broker sent a malformed packet")

// receiver takes the publishes that a wire finds.
type receiver interface {
	// take gets a run of messages, whose slices are valid only during the call. It may wait for
	// room, until ctx ends.
	take(ctx context.Context, batch []inbound)
	// hurried reports whether the broker waits for our acknowledgements after every few messages.
	hurried() bool
	// pong reports the answer to a ping.
	pong()
}

// inbound is a publish as it was read.
type inbound struct {
	mqtt.Publish
	// unreadSize is the size of a packet over the limit, of which only the topic and id were read.
	unreadSize int
	// badProperties is why only some of its properties could be read.
	badProperties error
}

// wire is the connection as paho sees it, with the publishes taken out. paho would allocate any
// length that a packet claims, pass each message through two goroutines, and acknowledge only on a
// ticker. Here they are bounded, and handed over in batches straight from the read buffer.
type wire struct {
	net.Conn
	// Mutex keeps packets whole. paho takes it for each one that it writes.
	sync.Mutex

	// open ends with Close, which paho calls before it waits for its reader.
	open     context.Context
	closed   context.CancelFunc
	reader   *bufio.Reader
	receiver receiver
	limit    int

	topics packet.Topics
	batch  []inbound
	// forPaho is the unread rest of a packet that is not a publish.
	forPaho []byte
	// busy is set if the last read hardly had to wait, and left nothing behind.
	busy bool
	// takenOver is set if the broker gave that as its reason to disconnect. paho reports it on a
	// goroutine that nobody can wait for.
	takenOver atomic.Bool
}

func newWire(life context.Context, conn net.Conn, receiver receiver, limit int) *wire {
	w := &wire{Conn: conn, receiver: receiver, limit: limit}
	w.open, w.closed = context.WithCancel(life)
	w.reader = bufio.NewReaderSize(readerFunc(w.fill), readBytes)
	return w
}

// Close also frees a Read that waits for the receiver.
func (w *wire) Close() error {
	w.closed()
	return w.Conn.Close()
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(into []byte) (int, error) { return read(into) }

// fill reads all that has come. If that comes thick and fast, it first lets more gather.
func (w *wire) fill(into []byte) (int, error) {
	if w.busy && !w.receiver.hurried() {
		time.Sleep(readPause)
	}
	began := time.Now()
	count, err := w.Conn.Read(into)
	soon := time.Since(began) < readPause/2
	if secured, ok := w.Conn.(*tls.Conn); ok && err == nil {
		count += readWaitingRecords(secured, into[count:])
	}
	w.busy = soon && count < len(into)
	return count, err
}

// readWaitingRecords makes up for TLS giving one record a read. It reads for a moment at most,
// and leaves any error for the next read to find.
func readWaitingRecords(conn *tls.Conn, into []byte) (total int) {
	_ = conn.SetReadDeadline(time.Now().Add(readPause / 10))
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	for total < len(into) {
		count, err := conn.Read(into[total:])
		total += count
		if err != nil {
			break
		}
	}
	return total
}

// Read gives paho its next packet, and deals with all publishes before it.
func (w *wire) Read(into []byte) (int, error) {
	for len(w.forPaho) == 0 {
		if err := w.readPacket(); err != nil {
			w.handOver()
			return 0, err
		}
	}
	count := copy(into, w.forPaho)
	w.forPaho = w.forPaho[count:]
	return count, nil
}

func (w *wire) readPacket() error {
	kind, size, err := w.peekHeader()
	if err != nil {
		return err
	}
	if kind != packet.TypePublish {
		if size > readBytes {
			return errMalformed
		}
		w.handOver()
		w.forPaho, err = w.next(size)
		if err == nil && kind == packet.TypePingresp {
			w.receiver.pong()
		}
		if err == nil && kind == packet.TypeDisconnect {
			frame, _, _ := packet.Split(w.forPaho)
			w.takenOver.Store(len(frame.Body) > 0 && packet.Reason(frame.Body[0]) == packet.TakenOver)
		}
		return err
	}
	var publish inbound
	wanted := size
	if size > w.limit {
		publish.unreadSize, wanted = size, min(size, longestPrefix)
	}
	data, err := w.next(wanted)
	if err != nil {
		return err
	}
	if err := w.parse(data, &publish); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	w.batch = append(w.batch, publish)
	if wanted < size {
		w.handOver()
		_, err = w.reader.Discard(size - wanted)
	}
	return err
}

// peekHeader gives the next packet's type and whole size.
func (w *wire) peekHeader() (packet.Type, int, error) {
	for known := max(w.reader.Buffered(), 2); ; known++ {
		data, err := w.peek(known)
		if err != nil {
			return 0, 0, err
		}
		if frame, size, err := packet.Split(data); size > 0 || err != nil {
			return frame.Type, size, err
		}
	}
}

// peek hands the batch over before a read can overwrite what it points to.
func (w *wire) peek(size int) ([]byte, error) {
	if w.reader.Buffered() < size {
		w.handOver()
	}
	return w.reader.Peek(size)
}

func (w *wire) next(size int) ([]byte, error) {
	if size > readBytes {
		w.handOver()
		data := make([]byte, size)
		_, err := io.ReadFull(w.reader, data)
		return data, err
	}
	data, err := w.peek(size)
	if err == nil {
		_, err = w.reader.Discard(size)
	}
	return data, err
}

func (w *wire) handOver() {
	if len(w.batch) > 0 {
		w.receiver.take(w.open, w.batch)
		clear(w.batch)
		w.batch = w.batch[:0]
	}
}

// parse reads a PUBLISH. We ask for neither QoS 2 nor topic aliases. A topic or property that MQTT
// forbids is no error, as the broker would send that message again on every connection.
func (w *wire) parse(data []byte, into *inbound) error {
	version := packet.V5
	if into.unreadSize > 0 {
		version = packet.V311 // That stops before the properties, which may be cut off.
	}
	var publish packet.Publish
	frame, _, _ := packet.Split(data)
	if frame.QoS() == 0 {
		frame.Flags &= 1 // Only the retain flag means anything, whatever else a broker passes on.
	}
	if err := publish.Parse(frame, version); err != nil {
		return err
	}
	if publish.QoS > 1 || len(publish.Topic) == 0 {
		return errors.New("a publish has QoS 2 or no topic")
	}
	into.Publish = mqtt.Publish{Payload: publish.Payload, QoS: publish.QoS, Retain: publish.Retain, Dup: publish.Dup, PacketID: publish.ID}
	into.Topic, _ = w.topics.Parse(publish.Topic)
	if len(publish.Properties) > 0 {
		var properties packet.Properties
		properties, into.badProperties = packet.ParseProperties(publish.Properties)
		properties.CopyTo(&into.Publish)
	}
	return nil
}
