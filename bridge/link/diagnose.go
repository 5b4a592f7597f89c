package link

import (
	"context"
	"errors"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const diagnoseTimeout = time.Minute

// Step is one result of Diagnose.
type Step struct {
	// URL is the node, without its password.
	URL   string `json:"url"`
	Stage Stage  `json:"stage"`
	// Subject is what was tried: a host, an exchange or a queue.
	Subject string `json:"subject"`
	// Problem is nil if the step worked.
	Problem *message.Problem `json:"problem,omitempty"`
}

// Diagnose tries, on each node, what the gateway needs, and stops where a connection fails.
// extra names the exchanges of the user's own routes. It sends and takes no message, but
// declares what is missing if the config lets the gateway do so.
func Diagnose(ctx context.Context, config Config, gateway message.Gateway, extra ...string) []Step {
	var steps []Step
	for _, address := range config.URLs {
		d := diagnosis{config: config, gateway: gateway, address: address}
		d.run(ctx, slices.Concat(topology.GatewayExchanges, []string{message.ExchangeReplies}, extra))
		steps = append(steps, d.steps...)
	}
	return steps
}

// Prepare declares the plan if the config allows that. A refused declare is no error if all that
// the plan names exists anyway.
func (c Config) Prepare(conn *Conn, plan topology.Plan) error {
	if !c.Declares() {
		return plan.Check(conn)
	}
	err := plan.Declare(conn)
	if Refusal(err) != nil && plan.Check(conn) == nil {
		return nil
	}
	return err
}

type diagnosis struct {
	config  Config
	gateway message.Gateway
	address settings.URL
	conn    *Conn
	steps   []Step
}

func (d *diagnosis) run(ctx context.Context, exchanges []string) {
	if !d.connect(ctx) {
		return
	}
	defer func() { _ = d.conn.Close() }()
	ctx, cancel := context.WithTimeoutCause(ctx, diagnoseTimeout, ErrSilent)
	defer cancel()
	defer context.AfterFunc(ctx, func() { d.conn.Abort(context.Cause(ctx)) })()

	for _, queue := range d.present(topology.ForCommands(d.gateway), message.ExchangeCommands,
		topology.CommandQueue(d.gateway), topology.ExpiredQueue(d.gateway)) {
		d.try("read "+queue, func(channel *amqp.Channel) error { return mayRead(channel, queue) })
	}
	var writable []string
	for _, exchange := range exchanges {
		writable = append(writable, d.present(topology.ForExchange(exchange), exchange, exchange)...)
	}
	for _, exchange := range writable {
		d.try("write "+exchange, func(channel *amqp.Channel) error {
			return mayWrite(channel, exchange, d.gateway.Key(message.GatewaySubject))
		})
	}
}

func (d *diagnosis) connect(ctx context.Context) bool {
	node, err := d.config.node(d.address)
	if err != nil {
		return d.record(StageLookup, d.address.String(), err)
	}
	d.conn, err = dialOne(ctx, d.config, d.address, "weighbridge check "+d.gateway.Source())
	var failed Stage
	if dial, ok := errors.AsType[*DialError](err); ok {
		failed = dial.Stage
	}
	if isAlert(err) {
		failed = StageTLS
	}
	for _, stage := range []Stage{StageLookup, StageTCP, StageTLS, StageLogin} {
		switch {
		case stage == StageTLS && node.TLS == nil:
		case stage == failed:
			return d.record(stage, node.Address(), err)
		default:
			d.record(stage, node.Address(), nil)
		}
	}
	return true
}

// present returns names if the plan exists, so that their rights can be tried.
func (d *diagnosis) present(plan topology.Plan, subject string, names ...string) []string {
	if d.conn.Err() != nil || !d.record(StageExchanges, subject, d.config.Prepare(d.conn, plan)) {
		return nil
	}
	return names
}

func (d *diagnosis) try(subject string, right func(*amqp.Channel) error) {
	if d.conn.Err() != nil {
		return
	}
	channel, err := d.conn.Channel()
	if err == nil {
		closed := channel.NotifyClose(make(chan *amqp.Error, 1))
		err = right(channel)
		_ = channel.Close() // A refusal has closed it already.
		if reason := <-closed; err != nil && reason != nil {
			err = reason
		}
	}
	d.record(StageRights, subject, err)
}

func (d *diagnosis) record(stage Stage, subject string, err error) (worked bool) {
	step := Step{URL: d.address.String(), Stage: stage, Subject: subject}
	if err != nil {
		step.Problem = new(Explain(err))
		if d.conn != nil {
			if reason, blocked := d.conn.Blocked(); blocked {
				step.Problem = new(BlockedProblem(reason))
			}
		}
	}
	d.steps = append(d.steps, step)
	return err == nil
}

// BlockedProblem explains what Conn.Blocked reports.
func BlockedProblem(reason string) message.Problem {
	return problem("uplink_blocked", "RabbitMQ blocks all publishers: "+reason,
		"Free memory or disk on the broker; rabbitmq-diagnostics alarms names the node. Messages wait in the buffer meanwhile.")
}

// mayWrite publishes in a transaction and takes it back. The broker checks rights on publishing.
func mayWrite(channel *amqp.Channel, exchange, key string) error {
	if err := channel.Tx(); err != nil {
		return err
	}
	if err := channel.Publish(exchange, key, false, false, amqp.Publishing{}); err != nil {
		return err
	}
	return channel.TxRollback()
}

// mayRead asks to consume with an argument that the broker turns down, which it does only after
// checking the right. So no command is taken from a running gateway.
func mayRead(channel *amqp.Channel, queue string) error {
	_, err := channel.Consume(queue, "", false, false, false, false, amqp.Table{"x-priority": "none"})
	if refusal := Refusal(err); refusal != nil && refusal.Code == amqp.PreconditionFailed {
		return nil
	}
	return err
}
