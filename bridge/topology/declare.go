package topology

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Connection opens channels. A refusal closes the channel that it came on, so this package uses
// channels of its own and leaves the caller's alone. Closing the connection ends any call.
type Connection interface {
	Channel() (*amqp.Channel, error)
}

// Declare creates what is missing of the plan. What exists is left as it is, so an operator's
// own retention or limits never make it fail. The error names the first thing that was refused,
// and wraps the broker's *amqp.Error.
func (p Plan) Declare(conn Connection) error {
	broker := session{conn: conn}
	defer broker.close()
	if err := p.checkExact(&broker); err != nil {
		return err
	}
	allExisted := true
	var created []string
	for _, thing := range p.things() {
		err := broker.do(thing.find)
		if hasCode(err, amqp.NotFound) || hasCode(err, amqp.AccessRefused) {
			allExisted = false
			if exchange, isExchange := thing.(Exchange); isExchange {
				created = append(created, exchange.Name)
			}
			// A difference here means that someone else has just declared it.
			err = broker.do(thing.declare)
			if hasCode(err, amqp.PreconditionFailed) && broker.do(thing.find) == nil {
				err = nil
			}
		}
		if err != nil {
			return fmt.Errorf("declare %s: %w", thing, err)
		}
	}
	return p.bindAll(&broker, created, func(binding Binding) error {
		err := broker.do(binding.declare)
		// A user who may not bind is still served by a topology that someone else has set up.
		if err != nil && (!allExisted || !hasCode(err, amqp.AccessRefused)) {
			return fmt.Errorf("declare %s: %w", binding, err)
		}
		return nil
	})
}

// ErrRepartitioned means that a group exists with another number of partitions.
var ErrRepartitioned = errors.New("the group exists with another number of partitions, and a change would " +
	"reorder its messages: keep that number, or use a new group name")

func (p Plan) checkExact(broker *session) error {
	for _, exchange := range p.Exchanges {
		if exchange.exact && broker.do(exchange.find) == nil && hasCode(broker.do(exchange.declare), amqp.PreconditionFailed) {
			return fmt.Errorf("%s: %w", exchange, ErrRepartitioned)
		}
	}
	return nil
}

// Difference is an exchange or queue that is not as planned.
type Difference struct {
	// Thing is its kind and name, such as "queue weighbridge.archive".
	Thing string
	// Detail is the broker's account of the argument that differs. It is empty for a missing thing.
	Detail string
}

// Compare changes nothing, and lists the exchanges and queues that are missing or have other
// arguments. The user needs the right to configure them.
func (p Plan) Compare(conn Connection) ([]Difference, error) {
	broker := session{conn: conn}
	defer broker.close()
	var differences []Difference
	for _, thing := range p.things() {
		err := broker.do(thing.find)
		if err == nil {
			err = broker.do(thing.declare)
		}
		switch refusal, _ := errors.AsType[*amqp.Error](err); {
		case hasCode(err, amqp.NotFound):
			differences = append(differences, Difference{Thing: thing.String()})
		case hasCode(err, amqp.PreconditionFailed):
			differences = append(differences, Difference{Thing: thing.String(), Detail: refusal.Reason})
		case err != nil:
			return nil, fmt.Errorf("compare %s: %w", thing, err)
		}
	}
	return differences, nil
}

// Check changes nothing, and fails if an exchange or queue of the plan is missing. It passes over
// those that the user may not ask about, and over bindings, which AMQP cannot list.
func (p Plan) Check(conn Connection) error {
	broker := session{conn: conn}
	defer broker.close()
	for _, thing := range p.things() {
		switch err := broker.do(thing.find); {
		case hasCode(err, amqp.NotFound):
			return fmt.Errorf("%s is missing; run `weighbridge-backend topology apply`: %w", thing, err)
		case err != nil && !hasCode(err, amqp.AccessRefused):
			return fmt.Errorf("look for %s: %w", thing, err)
		}
	}
	return nil
}

// thing is an Exchange or a Queue.
type thing interface {
	fmt.Stringer
	find(*amqp.Channel) error
	declare(*amqp.Channel) error
}

func (p Plan) things() []thing {
	things := make([]thing, 0, len(p.Exchanges)+len(p.Queues))
	for _, exchange := range p.Exchanges {
		things = append(things, exchange)
	}
	for _, queue := range p.Queues {
		things = append(things, queue)
	}
	return things
}

func (e Exchange) String() string { return "exchange " + e.Name }

func (e Exchange) find(ch *amqp.Channel) error {
	return ch.ExchangeDeclarePassive(e.Name, e.Kind, true, false, false, false, nil)
}

func (e Exchange) declare(ch *amqp.Channel) error {
	return ch.ExchangeDeclare(e.Name, e.Kind, true, false, false, false, e.Arguments)
}

func (q Queue) String() string { return "queue " + q.Name }

func (q Queue) find(ch *amqp.Channel) error {
	_, err := ch.QueueDeclarePassive(q.Name, true, false, false, false, nil)
	return err
}

func (q Queue) declare(ch *amqp.Channel) error {
	_, err := ch.QueueDeclare(q.Name, true, false, false, false, q.Arguments)
	return err
}

func (b Binding) String() string {
	if partition, ok := b.Arguments[message.HeaderPartition]; ok {
		return fmt.Sprintf("binding %s -> %s (partition %v)", b.Source, b.Destination, partition)
	}
	return fmt.Sprintf("binding %s -> %s (%s)", b.Source, b.Destination, b.Key)
}

func (b Binding) declare(ch *amqp.Channel) error {
	if b.ToExchange {
		return ch.ExchangeBind(b.Destination, b.Key, b.Source, false, b.Arguments)
	}
	return ch.QueueBind(b.Destination, b.Key, b.Source, false, b.Arguments)
}

// Remove deletes the binding.
func (b Binding) Remove(conn Connection) error {
	broker := session{conn: conn}
	defer broker.close()
	return broker.do(func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeUnbind(b.Destination, b.Key, b.Source, false, b.Arguments)
		}
		return ch.QueueUnbind(b.Destination, b.Key, b.Source, b.Arguments)
	})
}

// session runs steps on one channel, and opens the next when a refusal has closed it.
type session struct {
	conn    Connection
	channel *amqp.Channel
}

func (s *session) do(step func(*amqp.Channel) error) (err error) {
	if s.channel == nil {
		if s.channel, err = s.conn.Channel(); err != nil {
			return err
		}
	}
	if err = step(s.channel); err != nil {
		s.close()
	}
	return err
}

func (s *session) close() {
	if s.channel != nil {
		_ = s.channel.Close() // Every step was answered, so nothing is in flight.
		s.channel = nil
	}
}

func hasCode(err error, code int) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == code
}
