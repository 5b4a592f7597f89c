package mqttsim

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	shortestPause = 50 * time.Millisecond
	longestPause  = time.Second
)

// errFinished ends a connection that has nothing left to send.
var errFinished = errors.New("finished")

// errAsleep ends the connection of a device that connects anew for each sample.
var errAsleep = errors.New("asleep")

// run connects, and reconnects, until the device is done or ctx ends.
func (d *device) run(ctx context.Context) {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		acked := d.snapshot().Acked
		err := d.connect(ctx)
		if errors.Is(err, errFinished) || ctx.Err() != nil {
			d.disconnected(nil)
			return
		}
		d.disconnected(err)
		if d.done() {
			return
		}
		if d.snapshot().Acked > acked {
			pause = shortestPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

// connection is one TCP connection of a device. Its sender and its reader both write whole packets.
type connection struct {
	*device
	conn   net.Conn
	reader *bufio.Reader
}

func (d *device) connect(ctx context.Context) error {
	conn, err := d.config.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // frees a blocked read or write
	c := connection{device: d, conn: conn, reader: bufio.NewReaderSize(conn, 1024)}
	group.Go(func() error {
		window, err := c.logIn()
		if err != nil {
			return err
		}
		group.Go(c.listen)
		return c.send(ctx, window)
	})
	return group.Wait()
}

// logIn returns how many messages may be unacknowledged.
func (c connection) logIn() (window int, err error) {
	status := "devices/" + c.id + "/status"
	err = c.write(c.dialect.connect(login{
		clientID: c.id, username: withID(c.config.Username, c.id), password: withID(c.config.Password, c.id),
		keepAlive: uint16(c.config.KeepAlive / time.Second), willTopic: status, will: "offline",
	}))
	if err != nil {
		return 0, err
	}
	answer, err := c.read()
	if err != nil {
		return 0, fmt.Errorf("no answer to CONNECT: %w", err)
	}
	if answer.kind != typeConnack || answer.refusal != 0 {
		return 0, fmt.Errorf("the broker refused the connection with code %#x", answer.refusal)
	}
	c.connected()
	if err := c.write(c.dialect.subscribe("devices/" + c.id + "/cmd")); err != nil {
		return 0, err
	}
	err = c.write(c.dialect.appendPublish(nil, &publish{topic: status, payload: []byte("online")}))
	return min(c.config.InFlight, cmp.Or(int(answer.receiveMaximum), maxInFlight)), err
}

func (c connection) send(ctx context.Context, window int) error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var buffer []byte
	nextPing := time.Now().Add(c.config.KeepAlive / 2)
	ackedBefore := c.snapshot().Acked
	for {
		if c.wantsSleep(ackedBefore) && !c.done() {
			_ = c.logOut(ctx) // It connects again whatever came of that.
			return errAsleep
		}
		now := time.Now()
		if now.After(nextPing) {
			nextPing = now.Add(c.config.KeepAlive / 2)
			if err := c.write([]byte{typePingreq << 4, 0}, nil); err != nil {
				return err
			}
		}
		due, idle, err := c.next(buffer[:0], now, window)
		if len(due) > 0 || err != nil {
			if err := c.write(due, err); err != nil {
				return err
			}
			buffer = due
			if c.config.QoS == QoS0 {
				c.settle(packet{})
			}
			continue
		}
		if c.done() {
			return c.logOut(ctx)
		}
		timer.Reset(min(idle, nextPing.Sub(now)))
		select {
		case <-timer.C:
		case <-c.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// logOut waits for the broker to hang up. Closing first, with an answer unread, would reset the
// connection and could lose the last QoS 0 messages.
func (c connection) logOut(ctx context.Context) error {
	if err := c.write([]byte{typeDisconnect << 4, 0}, nil); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(5 * time.Second):
	}
	return errFinished
}

func (c connection) listen() error {
	for {
		incoming, err := c.read()
		if err != nil && c.done() {
			return errFinished
		}
		if err == nil {
			err = c.handle(incoming)
		}
		if err != nil {
			return err
		}
	}
}

func (c connection) handle(incoming packet) error {
	switch incoming.kind {
	case typePuback, typePubrec, typePubcomp:
		if c.settle(incoming) {
			return c.write(appendAck(nil, typePubrel, incoming.id), nil)
		}
	case typeSuback:
		c.subscribed()
	case typePublish:
		c.receive(incoming.payload)
		if incoming.id != 0 {
			return c.write(appendAck(nil, typePuback, incoming.id), nil)
		}
	case typeDisconnect:
		return fmt.Errorf("the broker disconnected with code %#x", incoming.refusal)
	}
	return nil
}

func (c connection) read() (packet, error) {
	if c.reader.Buffered() == 0 {
		if err := c.conn.SetReadDeadline(time.Now().Add(c.config.KeepAlive * 3 / 2)); err != nil {
			return packet{}, err
		}
	}
	return c.dialect.read(c.reader)
}

// write sends what an encoder returned, in one write.
func (c connection) write(encoded []byte, err error) error {
	if err == nil {
		_, err = c.conn.Write(encoded)
	}
	return err
}
