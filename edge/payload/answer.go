package payload

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// awaitFor is a little longer than any command waits for its answer.
const awaitFor = 70 * time.Second

// awaited is the answer to one command that has been sent.
type awaited struct {
	device, id, topic string
	done, rejected    []wantedField
	reason            string
	since             message.Time
}

// wantedField is a field that an answer has. Only an id must have the same letter case.
type wantedField struct {
	path, text  string
	isAny, isID bool
}

// answers has what is awaited: one answer at most for each device, which gets one command at a time.
type answers struct {
	byTopic map[string][]*awaited
	topicOf map[string]string
	newest  message.Time
}

// Await watches for the answer to a publication, in place of the device's earlier one. Call it before publishing.
func (d *Decoder) Await(device string, sent Publication, now message.Time) {
	a := &d.memory.answers
	a.remove(device)
	if sent.answer == nil {
		return
	}
	if a.byTopic == nil {
		a.byTopic, a.topicOf = map[string][]*awaited{}, map[string]string{}
	}
	sent.answer.since, a.newest = now, now
	a.byTopic[sent.answer.topic] = append(a.byTopic[sent.answer.topic], sent.answer)
	a.topicOf[device] = sent.answer.topic
}

func (a *answers) remove(device string) {
	topic, ok := a.topicOf[device]
	if !ok {
		return
	}
	delete(a.topicOf, device)
	a.byTopic[topic] = slices.DeleteFunc(a.byTopic[topic], func(one *awaited) bool { return one.device == device })
	if len(a.byTopic[topic]) == 0 {
		delete(a.byTopic, topic)
	}
}

// findAnswer adds a reply to the result if the publish is an awaited answer, whatever its route makes of it.
func (d *Decoder) findAnswer(p *mqtt.Publish, now message.Time) {
	a := &d.memory.answers
	if now.Sub(a.newest).Abs() > awaitFor {
		*a = answers{}
	}
	candidates := a.byTopic[p.Topic]
	if candidates == nil {
		return
	}
	answer := scope{match: d.scope.match}
	if format.JSON.New().Parse(&format.Message{Payload: p.Payload, Options: &format.Options{}}, &answer.doc) != nil {
		return
	}
	for _, one := range candidates {
		reply := message.CommandResult{Command: one.id, Status: message.StatusDone}
		switch {
		case now.Sub(one.since).Abs() > awaitFor:
			continue
		case hasFields(&answer.doc.Doc, one.rejected):
			reply.Status, reply.Reason = message.StatusRejected, "the device refused it"
			if one.reason != "" {
				reply.Reason = cmp.Or(string(answer.doc.Text(answerField(&answer.doc.Doc, one.reason))), reply.Reason)
			}
		case !hasFields(&answer.doc.Doc, one.done):
			continue
		}
		reply.Data = answer.validJSON(tape.Root)
		at := slices.IndexFunc(d.result.Inputs, func(other input.Input) bool { return other.Kind == input.KindForward })
		if at < 0 {
			at = len(d.result.Inputs)
		}
		d.result.Inputs = slices.Insert(d.result.Inputs, at, input.Input{Kind: input.KindReply, Device: one.device, Reply: &reply})
		d.answered = one
		return
	}
}

func answerField(doc *tape.Doc, path string) tape.Value {
	if doc.IsScalar(tape.Root) && path == message.ChannelValue {
		return tape.Root
	}
	return doc.Find(tape.Root, path)
}

// hasFields is false if none are wanted.
func hasFields(doc *tape.Doc, wanted []wantedField) bool {
	for _, field := range wanted {
		found := answerField(doc, field.path)
		text := doc.Text(found)
		isEqual := string(text) == field.text || (!field.isID && bytes.EqualFold(text, []byte(field.text)))
		if found == tape.None || (!field.isAny && !isEqual) {
			return false
		}
	}
	return len(wanted) > 0
}
