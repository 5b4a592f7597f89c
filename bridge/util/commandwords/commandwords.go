// Package commandwords reads commands as people type them.
package commandwords

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Usage lists the words that Parse reads, for a program's help.
const Usage = `  tare                      take the present weight as the tare
  preset-tare WEIGHT [UNIT] set a known tare
  clear-tare
  zero
  read-weight               ask the device
  read-state                last values, alarms and order, without asking the device
  reset
  start-order ORDER [TARGET [UNIT]]
  start-order JSON          such as '{"order":"A","target":500,"unit":"g","devices":["line2"]}'
  complete-order [ORDER | JSON]
  TYPE [JSON]               any other type, in capitals, for an MQTT device`

// Names lists the first words of Usage, for shell completion.
var Names = []string{"tare", "preset-tare", "clear-tare", "zero", "read-weight", "read-state", "reset", "start-order", "complete-order"}

var commandsByWord = map[string]message.Type{
	"TARE": message.CommandTare, "TARE_SCALE": message.CommandTare, "PRESET_TARE": message.CommandPresetTare, "CLEAR_TARE": message.CommandClearTare,
	"ZERO": message.CommandZero, "ZERO_SCALE": message.CommandZero, "READ": message.CommandReadWeight, "READ_WEIGHT": message.CommandReadWeight,
	"STATE": message.CommandReadState, "READ_STATE": message.CommandReadState, "RESET": message.CommandReset, "RESET_DEVICE": message.CommandReset,
	"START_ORDER": message.CommandStartOrder, "COMPLETE_ORDER": message.CommandCompleteOrder,
}

// Parse reads a command as a person types it, such as "preset-tare 1.200 kg". A word
// in small letters that it does not know is refused, so that a slip never reaches a device.
func Parse(word string, arguments ...string) (kind message.Type, data json.RawMessage, err error) {
	kind, known := commandsByWord[strings.ReplaceAll(strings.ToUpper(word), "-", "_")]
	switch {
	case !known && (word == "" || word != strings.ToUpper(word)):
		err = fmt.Errorf("%.64q is not one of %s; write a device's own type in capitals", word, strings.Join(Names, ", "))
	case !known:
		kind = message.Type(word)
		data, err = ownData(kind, arguments)
	case kind == message.CommandPresetTare:
		data, err = presetData(arguments)
	case kind == message.CommandStartOrder:
		data, err = startData(arguments)
	case kind == message.CommandCompleteOrder && len(arguments) == 1:
		data, err = completeData(arguments[0])
	case len(arguments) > 0:
		err = fmt.Errorf("%s was given too many arguments", word)
	}
	return kind, data, err
}

func ownData(kind message.Type, arguments []string) (data json.RawMessage, err error) {
	if len(arguments) > 0 {
		data = json.RawMessage(arguments[0])
	}
	if len(arguments) > 1 || (len(arguments) == 1 && !json.Valid(data)) {
		return nil, fmt.Errorf(`%s takes at most one argument, in JSON, such as '{"seconds":5}'`, kind)
	}
	return data, nil
}

func presetData(arguments []string) (json.RawMessage, error) {
	text := strings.TrimSpace(strings.Join(arguments, " "))
	number := strings.TrimRight(text, " abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
	tare, err := message.ParseDecimal(number)
	if err != nil || len(arguments) > 2 {
		return nil, errors.New("preset-tare takes a weight with a decimal point, and an optional unit, such as 1.200 kg")
	}
	return json.Marshal(message.PresetTare{Tare: tare, Unit: strings.TrimSpace(text[len(number):])})
}

func startData(arguments []string) (json.RawMessage, error) {
	if len(arguments) == 0 {
		return nil, errors.New("start-order takes the order's name and perhaps its target, such as A-17 500 g, or JSON")
	}
	order, err := orderOf(arguments[0])
	if err != nil {
		return nil, err
	}
	if len(arguments) > 1 {
		var target message.Quantity
		if err := target.UnmarshalText([]byte(strings.Join(arguments[1:], " "))); err != nil {
			return nil, fmt.Errorf("the target after the order's name: %w", err)
		}
		order.Target, order.Unit = &target.Value, target.Unit
	}
	if err := order.Validate(); err != nil {
		return nil, err
	}
	return json.Marshal(order)
}

func completeData(argument string) (json.RawMessage, error) {
	order, err := orderOf(argument)
	if err != nil {
		return nil, err
	}
	return json.Marshal(order)
}

// orderOf reads an order's name, or JSON if the argument starts with a brace.
func orderOf(argument string) (message.Order, error) {
	if strings.HasPrefix(strings.TrimSpace(argument), "{") {
		return message.ParseOrder(json.RawMessage(argument))
	}
	return message.Order{Order: argument}, nil
}
