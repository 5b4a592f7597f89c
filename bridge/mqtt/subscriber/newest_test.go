package subscriber

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestARepeatIsProvenOnlyUpToTheNewestStoredMessage(t *testing.T) {
	for name, c := range map[string]struct{ stored, again, want string }{
		"lost acknowledgements":        {"abc", "bc", "BC"},
		"and messages in flight":       {"abc", "cab", "Cab"},
		"the newest bytes once more":   {"abc", "cc", "Cc"},
		"a steady device":              {"aaa", "aaa", "Aaa"},
		"the newest has expired":       {"abc", "ab", "ab"},
		"and what follows it is fresh": {"abc", "a-c", "ac"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := newMemorySink()
				first := pipeTo(t, disk)
				first.deliver(c.stored, false)
				time.Sleep(time.Second)
				first.close()

				second := pipeTo(t, disk)
				repeats, fresh, _ := strings.Cut(c.again, "-")
				second.deliver(repeats, true)
				second.deliver(fresh, false)
				time.Sleep(quietTime + time.Second)
				second.close()
				for _, publish := range disk.all() {
					if publish.Dup && !publish.Redelivered {
						t.Errorf("%q has DUP under a new packet id", publish.Payload)
					}
				}
				got := spell(disk.all()[len(c.stored):])
				if got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestMessagesThatOvertookTheRepeatsAreTakenAfterThem(t *testing.T) {
	// a is stored and b in flight at the break. Connections end at a slash, and repeats are in brackets.
	for script, want := range map[string]string{
		"a/cd(ab)e":    "aAbcde",
		"a/cd(ab)":     "aAbcd",
		"a/cd/(abcd)e": "aabcde",
		"a/c(a)/(cab)": "aAccab",
		"a/c/d/(abcd)": "adabcd",
	} {
		synctest.Test(t, func(t *testing.T) {
			disk := newMemorySink()
			subscriber := restarted(t, disk)
			for connection := range strings.SplitSeq(script, "/") {
				p := pipeOf(t, subscriber)
				before, rest, _ := strings.Cut(connection, "(")
				repeats, after, _ := strings.Cut(rest, ")")
				p.deliver(before, false)
				p.deliver(repeats, true)
				p.deliver(after, false)
				time.Sleep(2 * requeueTime)
				p.close()
				if err := <-p.ended; errors.Is(err, errOvertaken) != (connection == "cd" || connection == "c") {
					t.Errorf("%s: %s ended with %v", script, connection, err)
				}
			}
			if got := spell(disk.all()); got != want {
				t.Errorf("%s: got %s, want %s", script, got, want)
			}
		})
	}
}

func TestAResumedSessionWaitsForRepeatsThatItCannotKnowOf(t *testing.T) {
	for repeats, want := range map[string]string{"ab": "abcd", "": "cd"} {
		synctest.Test(t, func(t *testing.T) {
			disk := newMemorySink()
			subscriber := restarted(t, disk)
			subscriber.filters = subscriber.config.Topics
			p := pipeOf(t, subscriber)
			defer p.close()
			p.deliver("c", false)
			time.Sleep(time.Second)
			p.deliver(repeats, true)
			time.Sleep(2 * requeueTime)
			p.deliver("d", false)
			if got := spell(disk.all()); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

// spell joins the payloads, with those that are proven to be resends in upper case.
func spell(taken []mqtt.Publish) (letters string) {
	for _, publish := range taken {
		if publish.Redelivered {
			publish.Payload = bytes.ToUpper(publish.Payload)
		}
		letters += string(publish.Payload)
	}
	return letters
}

func TestTheLastAcknowledgementWaitsForANewerMessageOrAnAnsweredPing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ping = "\xc0\x00"
		ack := func(id byte) string { return string([]byte{0x40, 2, 0, id}) }
		disk := newMemorySink()
		p := pipeTo(t, disk)
		defer p.close()
		p.deliver("a", false)
		p.expect(time.Second, "")
		p.expect(time.Minute, ping)
		p.pong()
		p.expect(time.Second, ack(1))
		if storedNewest(disk).exists() {
			t.Error("an acknowledged message is still expected")
		}

		// A broker that has never had two in flight is not made to wait again.
		p.deliver("b", false)
		p.expect(time.Second, ping)
		p.deliver("cd", false)
		p.pong()
		p.expect(time.Second, ack(2)+ack(3))
		p.expect(quietTime, ping)
	})
}

// pipe is an intake whose broker is the test.
type pipe struct {
	*intake
	net.Conn
	t       *testing.T
	lastID  uint16
	written chan []byte
	ended   chan error
	close   func()
}

func pipeTo(t *testing.T, disk *memorySink) *pipe { return pipeOf(t, restarted(t, disk)) }

func restarted(t *testing.T, disk *memorySink) *Subscriber {
	s, err := New(Config{URL: "mqtt://127.0.0.1"}, gateway, disk, slog.New(slog.DiscardHandler))
	servertest.Must(t, err)
	s.newest = storedNewest(disk)
	disk.OnDurable(s.nudge)
	return s
}

func pipeOf(t *testing.T, s *Subscriber) *pipe {
	p := &pipe{intake: newIntake(s, firstConnection), t: t, written: make(chan []byte, 100), ended: make(chan error, 1)}
	ctx, cancel := context.WithCancel(t.Context())
	go func() { p.ended <- p.acknowledge(ctx, &wire{Conn: p}) }()
	p.close = func() {
		cancel()
		synctest.Wait()
	}
	return p
}

func (p *pipe) Write(data []byte) (int, error) {
	p.written <- bytes.Clone(data)
	return len(data), nil
}

// deliver sends each letter as a message.
func (p *pipe) deliver(letters string, dup bool) {
	for _, letter := range []byte(letters) {
		p.lastID++
		p.take(p.t.Context(), []inbound{{Publish: mqtt.Publish{Topic: "t", Payload: []byte{letter}, QoS: 1, Dup: dup, PacketID: p.lastID}}})
	}
}

func (p *pipe) expect(within time.Duration, want string) {
	p.t.Helper()
	time.Sleep(within)
	synctest.Wait()
	got := ""
	for len(p.written) > 0 {
		got += string(<-p.written)
	}
	if got != want {
		p.t.Errorf("it wrote %x, want %x", got, want)
	}
}
