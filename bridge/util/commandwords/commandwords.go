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
  start-order ORDER
  complete-order [ORDER]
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
		if kind = message.Type(word); len(arguments) > 1 || len(arguments) == 1 && !json.Valid([]byte(arguments[0])) {
			err = fmt.Errorf(`%s takes at most one argument, in JSON, such as '{"seconds":5}'`, kind)
		} else if len(arguments) == 1 {
			data = json.RawMessage(arguments[0])
		}
	case kind == message.CommandPresetTare:
		data, err = presetFromWords(arguments)
	case kind == message.CommandStartOrder && len(arguments) != 1:
		err = errors.New("start-order takes one argument, the order")
	case len(arguments) == 1 && (kind == message.CommandStartOrder || kind == message.CommandCompleteOrder):
		data, err = json.Marshal(message.OrderRef{Order: arguments[0]})
	case len(arguments) > 0:
		err = fmt.Errorf("%s was given too many arguments", word)
	}
	return kind, data, err
}

func presetFromWords(arguments []string) (json.RawMessage, error) {
	text := strings.TrimSpace(strings.Join(arguments, " "))
	number := strings.TrimRight(text, " abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
	tare, err := message.ParseDecimal(number)
	if err != nil || len(arguments) > 2 {
		return nil, errors.New("preset-tare takes a weight with a decimal point, and an optional unit, such as 1.200 kg")
	}
	return json.Marshal(message.PresetTare{Tare: tare, Unit: strings.TrimSpace(text[len(number):])})
}
