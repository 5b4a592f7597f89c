package scales

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/scales/port"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 2 * time.Second
)

var errReconfigured = errors.New("its settings were changed or removed")

// line is one port and the scales on it: one, or several Modbus units. A single goroutine serves it.
type line struct {
	configs []Config
	scales  []*scale
	cancel  context.CancelCauseFunc
	done    chan struct{}
	open    atomic.Pointer[port.Port]
	// woken ends the wait for the next poll while the port is closed.
	woken chan struct{}
}

func newLine(configs []Config, handler Handler, log *slog.Logger) *line {
	l := &line{configs: configs, done: make(chan struct{}), woken: make(chan struct{}, 1)}
	for _, config := range configs {
		l.scales = append(l.scales, newScale(config, l, handler, log))
	}
	return l
}

func (l *line) start(ctx context.Context) {
	ctx, l.cancel = context.WithCancelCause(ctx)
	go l.run(ctx)
}

// wake makes the line's goroutine look for a command.
func (l *line) wake() {
	if open := l.open.Load(); open != nil {
		open.Interrupt()
	}
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *line) run(ctx context.Context) {
	defer close(l.done)
	for retry := firstRetry; ctx.Err() == nil; retry = min(2*retry, lastRetry) {
		began := time.Now()
		err := l.serve(ctx)
		if ctx.Err() != nil {
			break
		}
		if idle, isIdle := errors.AsType[idleHangUp](err); isIdle {
			select {
			case <-time.After(time.Until(idle.nextPoll)):
			case <-l.woken:
			case <-ctx.Done():
			}
			continue
		}
		for _, s := range l.scales {
			s.lost(err)
		}
		if time.Since(began) > lastRetry {
			retry = firstRetry
		}
		select {
		case <-time.After(retry):
		case <-ctx.Done():
		}
	}
	if errors.Is(context.Cause(ctx), errReconfigured) {
		for _, s := range l.scales {
			s.Disconnect(errReconfigured.Error())
		}
	}
}

// serve opens the port and uses it until it fails.
func (l *line) serve(ctx context.Context) error {
	first := &l.configs[0]
	open, err := port.Open(ctx, first.Port, first.settings())
	if err != nil {
		return err
	}
	defer open.Close()
	for _, s := range l.scales {
		s.opened(open.Mismatch())
	}
	l.open.Store(open)
	defer l.open.Store(nil)
	defer context.AfterFunc(ctx, open.Interrupt)()

	if first.Modbus != nil {
		return newBus(ctx, open, l.scales).run()
	}
	protocol, err := first.NewProtocol()
	if err != nil {
		return err
	}
	return newSession(open, l.scales[0], protocol).run(ctx)
}
