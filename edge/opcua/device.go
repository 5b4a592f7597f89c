package opcua

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales"
)

const (
	// A server is tried again after firstRetry, and then ever less often down to lastRetry. One that
	// refuses the login is asked more rarely, since it may lock the user out.
	firstRetry = 500 * time.Millisecond
	lastRetry  = 5 * time.Second
	loginRetry = time.Minute
	// nodeRetry is how often refused nodes are asked for again: a server that has just started may lack them.
	nodeRetry = 10 * time.Second
	// overflowMemory is how long an overflow stays a problem.
	overflowMemory = 5 * time.Minute
)

// device keeps one config's subscription alive. A single goroutine serves it.
type device struct {
	config  Config
	own     *OwnCertificate
	handler scales.Handler
	log     *slog.Logger
	watched atomic.Bool

	mu     sync.Mutex
	status Status
}

// Status is a snapshot of one device. Frames counts the changes received.
type Status struct {
	scales.Status
	// Overflows counts the times that the server dropped changes of a node. It does not say how many.
	Overflows uint64
}

func newDevice(config Config, own *OwnCertificate, handler scales.Handler, log *slog.Logger) *device {
	d := &device{config: config, own: own, handler: handler, log: log.With("device", config.ID)}
	d.status.Status = scales.Status{ID: config.ID, Port: config.Server.Endpoint, Protocol: "opcua", Kind: "device"}
	return d
}

func (d *device) snapshot() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status
}

func (d *device) update(change func(*Status)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.status)
}

func (d *device) run(ctx context.Context) {
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		began := time.Now()
		err := d.serve(ctx, func() bool { return true })
		if ctx.Err() != nil {
			return
		}
		problem := explain(&d.config.Server, d.own, err)
		// The agent's last run may have left the device connected, and no silence would ever end that.
		if !d.status.Connected && len(d.status.Problems) == 0 {
			d.handler.Disconnected(d.config.ID, problem.Text)
		}
		d.report(problem)
		d.disconnect(problem.Text)
		switch {
		case problem.Code == codeLogin:
			retry = loginRetry
		case time.Since(began) > lastRetry:
			retry = firstRetry
		}
		select {
		case <-time.After(retry):
		case <-ctx.Done():
			return
		}
	}
}

// serve uses one session until it fails, or until goOn, which it asks after each message, says no.
func (d *device) serve(ctx context.Context, goOn func() bool) error {
	s, err := connect(ctx, &d.config.Server, d.own)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	subscribed, err := subscribe(ctx, s, &d.config)
	if err != nil {
		return err
	}
	samples := newSampler(&d.config, func(sample *message.Sample) { d.handler.Sample(d.config.ID, sample) })
	var monitoredAt, overflowAt time.Time
	for goOn() {
		if time.Since(monitoredAt) > nodeRetry && slices.ContainsFunc(samples.items, func(i item) bool { return !i.monitored }) {
			if err := d.monitor(ctx, subscribed, samples.items); err != nil {
				return err
			}
			monitoredAt = time.Now()
		}
		changes, sent, err := subscribed.next(ctx)
		if err != nil && len(changes) == 0 {
			return err
		}
		d.show(changes, samples.items)
		samples.overflows = 0
		samples.take(changes, sent, message.TimeOf(time.Now()))
		d.update(func(status *Status) {
			status.Frames += uint64(len(changes))
			status.Overflows += samples.overflows
		})
		if err != nil {
			return err
		}
		if samples.overflows > 0 {
			overflowAt = time.Now()
		}
		var problems []message.Problem
		if problem := nodeProblem(samples.items); problem != nil {
			problems = append(problems, *problem)
		}
		if time.Since(overflowAt) < overflowMemory {
			problems = append(problems, overflowProblem(samples.overflowed))
		}
		d.report(problems...)
	}
	return nil
}

func (d *device) monitor(ctx context.Context, subscribed *subscription, items []item) error {
	namespaces, product, err := subscribed.session.describe(ctx)
	if err != nil {
		return err
	}
	if err := subscribed.monitor(ctx, namespaces, items); err != nil || d.status.Connected {
		return err
	}
	d.log.Info("device connected", "endpoint", d.config.Server.Endpoint, "model", product)
	d.update(func(status *Status) { status.Connected, status.Model = true, product })
	d.report()
	d.handler.Connected(d.config.ID, "", product)
	return nil
}

func (d *device) disconnect(reason string) {
	if d.status.Connected {
		d.update(func(status *Status) { status.Connected, status.Disconnects = false, status.Disconnects+1 })
		d.handler.Disconnected(d.config.ID, reason)
	}
}

// report sets the device's problems, and logs each once however long it lasts.
func (d *device) report(problems ...message.Problem) {
	for _, problem := range problems {
		if !slices.ContainsFunc(d.status.Problems, func(known message.Problem) bool { return known.Code == problem.Code }) {
			d.log.Warn(problem.Text, "endpoint", d.config.Server.Endpoint, "next_step", problem.NextStep)
		}
	}
	d.update(func(status *Status) { status.Problems = problems })
}

// show gives a watcher the newest changes, with the quality that a sample cannot tell.
func (d *device) show(changes []*ua.MonitoredItemNotification, items []item) {
	const mostShown = 50
	if !d.watched.Load() {
		return
	}
	for _, change := range changes[max(0, len(changes)-mostShown):] {
		if change.ClientHandle < uint32(len(items)) {
			changed := &items[change.ClientHandle]
			d.handler.Frame(d.config.ID, []byte(changed.Node), changed.name+" "+describeValue(change.Value))
		}
	}
}

// describeValue gives a value for people.
func describeValue(data *ua.DataValue) string {
	const mostQuoted = 40
	converted, supported := convert(data.Value)
	switch {
	case data.Status&notGoodBits != 0:
		return statusName(data.Status)
	case converted.isNumber:
		return converted.number.String()
	case converted.isText:
		return fmt.Sprintf("%.*q", mostQuoted, converted.text)
	case !supported:
		return "an array or a structure"
	}
	return "no value"
}
