package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
)

const (
	commandInterval = 300 * time.Millisecond
	commandLife     = 6 * time.Second
	commandsAtOnce  = 32
	// repeatReach is how many commands back a repeat may go. The gateway remembers far more.
	repeatReach = 30
	// reserveUsedUp is the one refusal that is not stored, and so is no command's result.
	reserveUsedUp = "the gateway's buffer is full"
	// copiesQueue gets a copy of each command that the broker takes, by way of passingQueue.
	passingQueue, copiesQueue = "commands.passing", "commands.copies"
)

// requests are what the backend asks for. The scales whose weighings are judged are never tared.
var requests = []consumer.Command{
	{Device: packingScale, Type: message.CommandPresetTare},
	{Device: packingScale, Type: message.CommandPresetTare},
	{Device: taredPrefix + "scale-1", Type: message.CommandTare},
	{Device: taredPrefix + "scale-2", Type: message.CommandClearTare},
	{Device: "qos1-scale-2", Type: message.CommandReadWeight},
	{Device: "qos2-scale-1", Type: message.CommandReset},
	{Device: "wide-sensor-1", Type: message.CommandZero}, // which a sensor refuses
}

// commands plays a backend that sends commands, a quarter of them with an id that it has sent before.
type commands struct {
	broker  *broker
	url     string
	sender  *consumer.Sender
	sending errgroup.Group
	stop    context.CancelFunc

	mu   sync.Mutex
	sent []judge.SentCommand
	// inDoubt has the ids that need no result though their copy is there: the broker had a fault
	// meanwhile, or the gateway had no room for them.
	inDoubt map[string]bool
}

func newCommands(broker *broker, url string) *commands {
	c := &commands{broker: broker, url: url, stop: func() {}, inDoubt: map[string]bool{}}
	c.sender = consumer.NewSender(link.Config{URLs: []settings.URL{settings.URL(url)}})
	c.sending.SetLimit(1 + commandsAtOnce)
	return c
}

// greet succeeds if the gateway runs a command.
func (c *commands) greet(ctx context.Context) error {
	result, err := c.sender.Send(ctx, consumer.Command{Gateway: gatewayName, Device: floorScale, Type: message.CommandReadState})
	if err == nil && result.Status != message.StatusDone {
		return fmt.Errorf("the gateway runs no command: %v", result)
	}
	return err
}

func (c *commands) start(ctx context.Context, seed uint64) error {
	err := withChannel(c.url, func(channel *amqp.Channel) error {
		// Commands expire, and lose their expiration on the way from the first queue to the second.
		onward := amqp.Table{"x-message-ttl": int32(0), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": copiesQueue}
		_, firstErr := channel.QueueDeclare(passingQueue, true, false, false, false, onward)
		_, secondErr := channel.QueueDeclare(copiesQueue, true, false, false, false, nil)
		return errors.Join(firstErr, secondErr, channel.QueueBind(passingQueue, "#", message.ExchangeCommands, false, nil))
	})
	if err != nil {
		return err
	}
	var going context.Context
	going, c.stop = context.WithCancel(ctx)
	c.sending.Go(func() error {
		chance := rand.New(rand.NewPCG(seed, 0))
		var composed []consumer.Command
		for pause(going, commandInterval) == nil {
			number := len(composed)
			if number > 0 && chance.IntN(4) == 0 {
				number -= 1 + chance.IntN(min(number, repeatReach))
			} else {
				composed = append(composed, c.compose(pick(chance, requests), number))
			}
			command := composed[number]
			c.sending.TryGo(infallible(func() { c.send(ctx, command, number) }))
		}
		return nil
	})
	return nil
}

func (c *commands) compose(command consumer.Command, number int) consumer.Command {
	tare := message.Decimal{Coef: int64(number + 1), Exp: -3}
	command.Gateway = gatewayName
	command.ID, command.Life = tare.String(), commandLife
	if command.Type == message.CommandPresetTare {
		command.Data = fmt.Appendf(nil, `{"tare":%v}`, tare)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent = append(c.sent, judge.SentCommand{Device: command.Device, ID: command.ID, Time: message.TimeOf(time.Now())})
	return command
}

func (c *commands) send(ctx context.Context, command consumer.Command, number int) {
	undisturbed := c.broker.watch()
	result, err := c.sender.Send(ctx, command)
	c.mu.Lock()
	defer c.mu.Unlock()
	sent := &c.sent[number]
	switch {
	case err == nil && result.Reason != reserveUsedUp:
		sent.Queued = true
		sent.Replies = append(sent.Replies, result.Status)
	case err == nil || !undisturbed():
		c.inDoubt[command.ID] = true
	}
}

// close waits for the commands under way.
func (c *commands) close() {
	c.stop()
	_ = c.sending.Wait() // none of them returns an error
	c.sender.Close()
}

// list gives all commands, after close. One that got no reply was queued if its copy is there.
func (c *commands) list() ([]judge.SentCommand, error) {
	copied := map[string]bool{}
	err := c.broker.whileSteady(func() error {
		return withChannel(c.url, func(channel *amqp.Channel) error {
			for {
				delivery, found, err := channel.Get(copiesQueue, true)
				if !found {
					return err
				}
				copied[delivery.MessageId] = true
			}
		})
	})
	for i, sent := range c.sent {
		c.sent[i].Queued = sent.Queued || (copied[sent.ID] && !c.inDoubt[sent.ID])
	}
	return c.sent, err
}

func withChannel(url string, work func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return work(channel)
}
