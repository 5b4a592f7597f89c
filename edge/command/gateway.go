package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

// runOnGateway carries out the commands that the device itself takes no part in.
func runOnGateway(tx *pipeline.Tx, id string, command message.Command) (result message.CommandResult, handled bool) {
	switch command.Type {
	case message.CommandReadState:
		result = unknownDevice(id)
		tx.Steer(id, func(device *aggregate.Device, _ aggregate.Emit) {
			result = message.CommandResult{Status: message.StatusDone, State: new(device.State(tx.Now()))}
		})
		return result, true
	case message.CommandStartOrder, message.CommandCompleteOrder:
		return runOrder(tx, id, command), true
	}
	return result, false
}

// runOrder starts or completes an order on all the devices that the command names, or on none.
func runOrder(tx *pipeline.Tx, id string, command message.Command) message.CommandResult {
	order, err := message.ParseOrder(command.Data)
	if err != nil {
		return message.Rejected(err.Error())
	}
	ids := order.Devices
	if id != message.GatewaySubject {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)

	switch {
	case len(ids) == 0:
		err = errors.New(`name the devices, as in {"order":"A-17","devices":["line1","line2"]}`)
	case command.Type == message.CommandStartOrder:
		err = startOrder(tx, ids, order, command.ID)
	default:
		err = completeOrder(tx, ids, order.Order, command.ID)
	}
	if err != nil {
		return message.Rejected(err.Error())
	}
	unheard := slices.DeleteFunc(ids, func(id string) bool { return isConnected(tx, id) })
	if len(unheard) > 0 && command.Type == message.CommandStartOrder {
		// A slip in an id would otherwise pass unnoticed.
		return message.CommandResult{Status: message.StatusDone, Reason: fmt.Sprintf("not connected yet: %q", unheard)}
	}
	return message.CommandResult{Status: message.StatusDone}
}

func startOrder(tx *pipeline.Tx, ids []string, order message.Order, commandID string) error {
	if err := order.Validate(); err != nil {
		return err
	}
	for _, id := range ids {
		if err := tx.Admit(id); err != nil {
			return err
		}
	}
	err := forEach(tx, ids, func(device *aggregate.Device, _ aggregate.Emit) error { return device.CheckOrder(order) })
	if err != nil {
		return err
	}
	return forEach(tx, ids, func(device *aggregate.Device, emit aggregate.Emit) error {
		return device.BeginOrder(order, commandID, tx.Now(), emit)
	})
}

func completeOrder(tx *pipeline.Tx, ids []string, name, commandID string) error {
	err := forEach(tx, ids, func(device *aggregate.Device, _ aggregate.Emit) error { return device.CheckCompletion(name) })
	if err != nil {
		return err
	}
	return forEach(tx, ids, func(device *aggregate.Device, emit aggregate.Emit) error {
		return device.CompleteOrder(name, commandID, tx.Now(), emit)
	})
}

// forEach stops at the first error. Among several devices, the error names the one that gave it.
func forEach(tx *pipeline.Tx, ids []string, act func(*aggregate.Device, aggregate.Emit) error) (err error) {
	for _, id := range ids {
		if !tx.Steer(id, func(device *aggregate.Device, emit aggregate.Emit) { err = act(device, emit) }) {
			return errors.New(unknownDevice(id).Reason)
		}
		if err != nil && len(ids) > 1 {
			return fmt.Errorf("%s: %w", id, err)
		}
	}
	return err
}

func isConnected(tx *pipeline.Tx, id string) (connected bool) {
	tx.Steer(id, func(device *aggregate.Device, _ aggregate.Emit) { connected = device.IsConnected() })
	return connected
}
