package topology

import (
	"crypto/rand"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

// bindAll declares the plan's bindings, the ways out of the gateways' exchanges last.
//
// A gateway with a backlog sends it the moment that a new exchange routes anywhere, and whatever is
// bound a moment later misses it. So such an exchange is first joined to all its destinations in one
// step, through an exchange that exists only until the planned bindings do.
func (p Plan) bindAll(broker *session, created []string, bind func(Binding) error) error {
	fromGateways := map[string][]Binding{}
	for _, binding := range p.Bindings {
		if slices.Contains(GatewayExchanges, binding.Source) {
			fromGateways[binding.Source] = append(fromGateways[binding.Source], binding)
		} else if err := bind(binding); err != nil {
			return err
		}
	}
	for source, bindings := range fromGateways {
		if len(bindings) > 1 && slices.Contains(created, source) {
			defer stage(broker, source, bindings)()
		}
		for _, binding := range bindings {
			if err := bind(binding); err != nil {
				return err
			}
		}
	}
	return nil
}

// stage does nothing for a user who may not make the exchange. A queue that is reached both ways
// gets a message once.
func stage(broker *session, source string, bindings []Binding) (remove func()) {
	name := "weighbridge.staging." + rand.Text()
	_ = broker.do(func(ch *amqp.Channel) error {
		if err := ch.ExchangeDeclare(name, amqp.ExchangeTopic, false, true, false, false, nil); err != nil {
			return err
		}
		for _, binding := range bindings {
			binding.Source = name
			if err := binding.declare(ch); err != nil {
				return err
			}
		}
		return ch.ExchangeBind(name, "#", source, false, nil)
	})
	return func() {
		// If it stays, it routes only what the planned bindings do.
		_ = broker.do(func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
	}
}
