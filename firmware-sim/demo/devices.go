package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
)

// devices is the simulated plant.
type devices struct {
	plant *mqttsim.Plant
	// packing is on a pseudo-terminal, and is loaded by pack. The floor scale is behind a TCP port.
	packing                *serialsim.Scale
	packingLine, floorLine *serialsim.Line
}

func newDevices(mqttAddr, ttyPath string) (*devices, error) {
	plant, plantErr := mqttsim.New(mqttsim.Config{Addr: mqttAddr, Scales: 2, Sensors: 1, Version: mqttsim.Mixed})
	packing, packingErr := serialsim.New(serialsim.Config{Protocol: "mt-sics"})
	floor, floorErr := serialsim.New(serialsim.Config{Protocol: "toledo-continuous", Physics: new(physics.Platform(7))})
	err := errors.Join(plantErr, packingErr, floorErr)
	if err != nil {
		return nil, err
	}
	d := &devices{plant: plant, packing: packing}
	if d.packingLine, err = serialsim.Open(ttyPath, packing); err != nil {
		return nil, err
	}
	if d.floorLine, err = serialsim.Open("tcp://127.0.0.1:0", floor); err != nil {
		return nil, errors.Join(err, d.packingLine.Unplug())
	}
	return d, nil
}

func (d *devices) unplug() error { return errors.Join(d.packingLine.Unplug(), d.floorLine.Unplug()) }

// startOrder tries until the gateway has connected, and knows the scale.
func startOrder(ctx context.Context, sender *consumer.Sender) error {
	const order = `{"order":"A-1001","target":10,"unit":"kg","limits":{"under":9.92,"over":10.08}}`
	for {
		result, err := sender.Send(ctx, consumer.Command{Gateway: gateway, Device: "packing", Type: message.CommandStartOrder, Data: []byte(order)})
		if err != nil && !errors.Is(err, consumer.ErrUnknownGateway) {
			return err
		}
		if result.Status == message.StatusDone {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// pack plays a packer and the backend: a crate is put on the scale, tared over AMQP, filled and
// taken off, again and again until ctx ends.
func (d *devices) pack(ctx context.Context, amqp link.Config) error {
	sender := consumer.NewSender(amqp)
	defer sender.Close()
	const crateGrams = 1200
	if err := startOrder(ctx, sender); err != nil {
		return fmt.Errorf("start the order: %w", err)
	}
	for {
		for _, step := range []struct {
			grams int64
			then  message.Type
		}{
			{0, ""},
			{crateGrams, message.CommandTare},
			{crateGrams + 9900 + rand.Int64N(200), ""},
			{0, message.CommandClearTare},
		} {
			d.packing.Set(message.Decimal{Coef: step.grams, Exp: -3}, message.Stable)
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(2500 * time.Millisecond):
			}
			if step.then == "" {
				continue
			}
			// The result also arrives as an event, and is printed as one.
			if _, err := sender.Send(ctx, consumer.Command{Gateway: gateway, Device: "packing", Type: step.then}); err != nil {
				return fmt.Errorf("send %s: %w", step.then, err)
			}
		}
	}
}
