package opcua

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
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
	*scales.Tracker
	config  Config
	own     *OwnCertificate
	handler scales.Handler
}

func newDevice(config Config, own *OwnCertificate, handler scales.Handler, log *slog.Logger) *device {
	status := scales.Status{ID: config.ID, Port: config.Server.Endpoint, Protocol: "opcua", Kind: "device"}
	return &device{Tracker: scales.NewTracker(status, handler, log), config: config, own: own, handler: handler}
}

func (d *device) run(ctx context.Context) {
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		began := time.Now()
		err := d.serve(ctx, func() bool { return true })
		if ctx.Err() != nil {
			return
		}
		problem := explain(&d.config.Server, d.own, err)
		d.LoseQuiet(problem)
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
		d.Frames.Add(uint64(len(changes)))
		d.Overflows.Add(samples.overflows)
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
		d.Report(problems...)
	}
	return nil
}

func (d *device) monitor(ctx context.Context, subscribed *subscription, items []item) error {
	namespaces, product, err := subscribed.session.describe(ctx)
	if err != nil {
		return err
	}
	if err := subscribed.monitor(ctx, namespaces, items); err != nil {
		return err
	}
	d.Connect("", product)
	return nil
}

// show gives a watcher the newest changes, with the quality that a sample cannot tell.
func (d *device) show(changes []*ua.MonitoredItemNotification, items []item) {
	const mostShown = 50
	if !d.Watched.Load() {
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
