package bench

import (
	"crypto/rand"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// publishBare sends count messages like the agent's with the library alone, and waits for their confirms.
// Like the agent's they come in runs of one routing key, which RabbitMQ takes a fifth more cheaply.
func (t *trial) publishBare(count int) error {
	conn, err := amqp.Dial(t.vhost.URL())
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err == nil {
		err = channel.Confirm(false)
	}
	if err != nil {
		return err
	}
	window, run := make([]*amqp.DeferredConfirmation, 2000), rand.Text()[:16]
	for n := range count + len(window) {
		slot := &window[n%len(window)]
		if *slot != nil {
			if confirmed, err := (*slot).WaitContext(t.ctx); !confirmed {
				return fmt.Errorf("the bare publisher lost a confirm: %w", err)
			}
		}
		if n >= count {
			continue
		}
		device := fmt.Sprint("scale-", n/mainLoad.InFlight%mainLoad.Scales)
		*slot, err = channel.PublishWithDeferredConfirm(message.ExchangeMQTT, "bench.gw1.factory."+device+".log", true, false, amqp.Publishing{
			DeliveryMode: amqp.Persistent, MessageId: fmt.Sprint(run, "-", n),
			Headers: amqp.Table{message.HeaderTopic: "factory/" + device + "/log", message.HeaderPartition: message.PartitionOf(device)},
			Body:    fmt.Appendf(nil, `{"ts":%d,"seq":%d,"weight":12.340,"unit":"kg","stable":true}`, time.Now().UnixMilli(), n),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// bareRate is the most that RabbitMQ takes from one publisher into a quorum queue, or through it if
// consumed is set.
func (t *trial) bareRate(count int, consumed bool) (rate float64, err error) {
	err = t.nested(func(t *trial) error {
		out, err := t.queue("out", "#", message.ExchangeMQTT)
		if err == nil && consumed {
			err = out.consume(nil)
		}
		if err != nil {
			return err
		}
		start := time.Now()
		if err = t.publishBare(count); err == nil && consumed {
			err = t.until("all messages", func() bool { return out.consumed.Load() >= uint64(count) })
		}
		rate = float64(count) / time.Since(start).Seconds()
		return err
	})
	return rate, err
}
