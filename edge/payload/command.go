package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
)

// Command says how a command of one type becomes a publish. Its texts are patterns: they may have
// the route's {names}, {device}, and the command's {id}, {data} and {data.PATH}.
type Command struct {
	Topic   string `yaml:"topic"`
	Payload string `yaml:"payload"`
	// Answer is nil for a device that gives none.
	Answer *Answer `yaml:"answer"`
}

// Answer says by which message the device answers. It is JSON or a bare value, whose path is "value".
type Answer struct {
	Topic string `yaml:"topic"`
	// Done and Rejected each list the fields that such an answer has, with their values or "*" for any.
	Done     map[string]string `yaml:"done"`
	Rejected map[string]string `yaml:"rejected"`
	// Reason is the path of the text that says why a command was rejected.
	Reason string `yaml:"reason"`
}

func (r *route) checkCommands() error {
	if r.Commands != nil && (r.unread() || r.format.NamesDevices) {
		return errors.New("commands: belong on a route that reads samples, events or a status in JSON or CBOR, and so knows its devices")
	}
	for _, kind := range slices.Sorted(maps.Keys(r.Commands)) {
		if err := r.checkCommand(message.Type(kind), r.Commands[kind]); err != nil {
			return fmt.Errorf("commands.%s%w", kind, err)
		}
	}
	return nil
}

// checkCommand tries the command with made-up values. Its error starts with the rest of the key at fault.
func (r *route) checkCommand(kind message.Type, command Command) error {
	gateways := []message.Type{message.CommandStartOrder, message.CommandCompleteOrder, message.CommandReadState}
	switch answer := command.Answer; {
	case slices.Contains(gateways, kind):
		return errors.New(": is answered by the gateway, and never reaches a device")
	case string(kind) != strings.ToUpper(string(kind)):
		return errors.New(": write a command's type in capitals, such as SWITCH_ON")
	case r.filter.has("id") || r.filter.has("data"):
		return errors.New(": {id} and {data} are the command's own; give the topic's level another name")
	case answer != nil && len(answer.Done) == 0:
		return errors.New(`.answer: needs ` + "`done:`" + ` with the fields of a good answer, such as {POWER: "ON"}, or {value: "on"} for a bare value`)
	}
	trial := filler{levels: map[string]string{}, device: "1", isTrial: true}
	for _, name := range r.filter.names {
		trial.levels[name] = "1"
	}
	_, err := trial.publication(command)
	return err
}

// Publication is a command as it goes to a device.
type Publication struct {
	Topic   string
	Payload []byte
	// Unanswered is set if the device will not answer.
	Unanswered bool
	// answer is nil unless the route describes one.
	answer *awaited
}

// publication fills in a command's patterns. Its error starts with the rest of the key at fault.
func (f *filler) publication(command Command) (out Publication, err error) {
	if out.Topic, err = f.topic(command.Topic); err != nil {
		return out, fmt.Errorf(".topic: %w", err)
	}
	if out.Payload, err = f.payload(command.Payload); err != nil {
		return out, fmt.Errorf(".payload: %w", err)
	}
	answer := command.Answer
	if answer == nil {
		out.Unanswered = true
		return out, nil
	}
	out.answer = &awaited{device: f.device, id: f.id, reason: answer.Reason}
	if out.answer.topic, err = f.topic(answer.Topic); err != nil {
		return out, fmt.Errorf(".answer.topic: %w", err)
	}
	if out.answer.done, err = f.fields(answer.Done); err != nil {
		return out, fmt.Errorf(".answer.done: %w", err)
	}
	if out.answer.rejected, err = f.fields(answer.Rejected); err != nil {
		return out, fmt.Errorf(".answer.rejected: %w", err)
	}
	return out, nil
}

// usualCommand is what a device receives on devices/<id>/cmd.
type usualCommand struct {
	ID         string          `json:"id"`
	Type       message.Type    `json:"type"`
	Data       json.RawMessage `json:"data"`
	ExpiryTime message.Time    `json:"expirytime"`
}

// Publications gives the ways in which a command may reach a device, to be tried until somebody
// listens. The error is the reason to reject it.
//
// A device that was heard on a route with commands has that route's. Any other has the usual topic,
// and then the routes that need only its id.
func (d *Decoder) Publications(device string, command message.Command) ([]Publication, error) {
	if len(command.Data) == 0 {
		command.Data = json.RawMessage("{}")
	}
	if command.ExpiryTime == 0 {
		command.ExpiryTime = command.Time.Add(message.DefaultCommandLife)
	}
	usual, err := json.Marshal(usualCommand{command.ID, command.Type, command.Data, command.ExpiryTime})
	if err != nil {
		return nil, errors.New("its data is not JSON")
	}
	fill := filler{device: device, id: command.ID, data: command.Data}
	var kinds []string
	for _, topic := range d.memory.heard[device] {
		m := d.match(topic)
		if described, ok := m.Commands[string(command.Type)]; ok {
			fill.levels = m.filter.namedLevels(topic)
			out, err := fill.publication(described)
			if err != nil {
				return nil, fmt.Errorf("the route's %s%w", command.Type, err)
			}
			return []Publication{out}, nil
		}
		kinds = slices.AppendSeq(kinds, maps.Keys(m.Commands))
	}
	if kinds != nil {
		slices.Sort(kinds)
		return nil, fmt.Errorf("the device's route has no command %.64q, only %s", command.Type, strings.Join(kinds, ", "))
	}
	all := []Publication{{Topic: mqtt.CommandTopic(device), Payload: usual}}
	for _, r := range d.routes {
		if described, ok := r.Commands[string(command.Type)]; ok && r.Device == "{device}" {
			if out, err := fill.publication(described); err == nil {
				all = append(all, out)
			}
		}
	}
	return all, nil
}

// heardOn has, for each device, a topic of each route with commands on which it was heard.
type heardOn map[string][]string

const (
	// A device's topics are stored under heardKey and its id, with NULs between them.
	heardKey = "commands/"
	// maxHeard bounds the devices. One that is forgotten is learnt again from its next message.
	maxHeard = 10_000
)

func (h heardOn) restore(stored map[string][]byte) {
	for key, value := range stored {
		if device, ok := strings.CutPrefix(key, heardKey); ok {
			h[device] = strings.Split(string(value), "\x00")
		}
	}
}

// noteCommandRoute remembers the last message's topic for its devices, unless an earlier one gives the same commands.
func (d *Decoder) noteCommandRoute(store format.Store) {
	current, heard := d.scope.match, d.memory.heard
	isSame := func(topic string) bool {
		earlier := d.match(topic)
		return earlier.route == current.route && earlier.commandLevels == current.commandLevels
	}
	isOutdated := func(topic string) bool {
		earlier := d.match(topic)
		return earlier.route == current.route || earlier.Commands == nil
	}
	for i := range d.result.Inputs {
		device, kind := d.result.Inputs[i].Device, d.result.Inputs[i].Kind
		if device == "" || kind == input.KindInvalid || kind == input.KindReply || slices.ContainsFunc(heard[device], isSame) {
			continue
		}
		for other := range heard {
			if len(heard) < maxHeard {
				break
			}
			delete(heard, other)
			store.Delete(heardKey + other)
		}
		heard[device] = append(slices.DeleteFunc(heard[device], isOutdated), d.message.Topic)
		store.Put(heardKey+device, []byte(strings.Join(heard[device], "\x00")))
	}
}

// levelsInCommands joins those levels of a topic that the route's commands mention.
func (r *route) levelsInCommands(levels []string) string {
	patterns, _ := json.Marshal(r.Commands) // Texts always marshal.
	var used []string
	for name, level := range r.filter.namedLevels(strings.Join(levels, "/")) {
		if strings.Contains(string(patterns), "{"+name+"}") {
			used = append(used, name+"="+level)
		}
	}
	slices.Sort(used)
	return strings.Join(used, "/")
}
