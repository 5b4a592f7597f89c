package serialsim

import (
	"errors"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"
)

const (
	maxRequest = 256
	maxHeard   = 1 << 16
)

// Line plays scales on one port: one scale, or several Modbus units. It is safe for concurrent use.
type Line struct {
	scales []*Scale

	// plugging guards the port and what runs while it is plugged in.
	plugging sync.Mutex
	port     string
	socket   socket
	stop     chan struct{}
	running  sync.WaitGroup

	mu     sync.Mutex
	cable  cable
	faults Faults
	chance *rand.Rand
	heard  []byte
	sent   uint64
}

// Open starts to play on "tcp://host:port", where port 0 picks a free one, or else on a new
// pseudo-terminal with a symbolic link at that path. Unplug ends it.
func Open(port string, scales ...*Scale) (*Line, error) {
	if len(scales) == 0 {
		return nil, errors.New("a line needs a scale")
	}
	l := &Line{scales: scales, port: port, chance: rand.New(rand.NewPCG(1, 1))}
	return l, l.Plug()
}

// Port is the name to put in the agent's config.
func (l *Line) Port() string {
	l.plugging.Lock()
	defer l.plugging.Unlock()
	return l.port
}

// Plug brings the port back after Unplug.
func (l *Line) Plug() error {
	l.plugging.Lock()
	defer l.plugging.Unlock()
	if l.socket != nil {
		return nil
	}
	opened, err := l.openSocket()
	if err != nil {
		return err
	}
	stop := make(chan struct{})
	l.socket, l.stop = opened, stop
	l.running.Go(func() { l.serve(opened, stop) })
	l.running.Go(func() { l.stream(stop) })
	return nil
}

func (l *Line) openSocket() (socket, error) {
	address, isTCP := strings.CutPrefix(l.port, "tcp://")
	if !isTCP {
		return openPTY(l.port)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l.port = "tcp://" + listener.Addr().String()
	return tcpSocket{listener.(*net.TCPListener)}, nil
}

// Unplug takes the port away, and waits for the line's goroutines.
func (l *Line) Unplug() error {
	l.plugging.Lock()
	defer l.plugging.Unlock()
	if l.socket == nil {
		return nil
	}
	close(l.stop)
	err := l.socket.Close()
	l.attach(nil)
	l.running.Wait()
	l.socket = nil
	return err
}

// SetFaults changes how the line misbehaves.
func (l *Line) SetFaults(faults Faults) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults = faults
}

// Heard is the last bytes that the host sent, up to 64 KiB.
func (l *Line) Heard() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.heard)
}

// Sent counts the frames and replies put on the line.
func (l *Line) Sent() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sent
}

// attach makes next the one cable, as a device server does with a new client.
func (l *Line) attach(next cable) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cable != nil {
		_ = l.cable.Close() // Losing what was in flight is the point.
	}
	l.cable = next
}

func (l *Line) serve(from socket, stop <-chan struct{}) {
	for {
		next, err := from.accept()
		if err != nil {
			return
		}
		l.attach(next)
		l.running.Go(func() { l.listen(next) })
		select {
		case <-stop:
			l.attach(nil)
		default:
		}
	}
}

func (l *Line) listen(from cable) {
	var buffer [maxRequest]byte
	var input string
	for {
		count, err := from.Read(buffer[:])
		if err != nil {
			return
		}
		if l.hear(buffer[:count]) {
			input = l.answerAll(input[max(0, len(input)-maxRequest):] + string(buffer[:count]))
		}
	}
}

// hear reports whether the bytes reach the scales.
func (l *Line) hear(data []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = append(l.heard[max(0, len(l.heard)-maxHeard):], data...)
	if l.faults.Echo && l.cable != nil {
		sendOrDrop(l.cable, data)
	}
	return !l.faults.Silent
}

// answerAll gives back the start of a request that is not yet whole.
func (l *Line) answerAll(input string) (rest string) {
	for {
		var request string
		request, input = l.scales[0].dialect.nextRequest(input)
		if request == "" {
			return input
		}
		for _, s := range l.scales {
			s.locked(func() { l.Send(s.answer(request)) })
		}
	}
}

func (l *Line) stream(stop <-chan struct{}) {
	s := l.scales[0]
	ticker := time.NewTicker(time.Duration(float64(time.Second) / max(s.config.Rate, 0.001)))
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			s.locked(func() { l.Send(s.tick()) })
		}
	}
}

// Send puts bytes on the line, such as a reader's code.
func (l *Line) Send(frame string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if frame == "" || l.cable == nil || l.faults.Silent {
		return
	}
	l.sent++
	data := l.faults.spoil(frame, l.chance)
	for step := pick(l.faults.Split, 1, len(data)); len(data) > 0; data = data[step:] {
		sendOrDrop(l.cable, data[:step])
	}
}
