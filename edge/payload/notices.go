package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

func (s *scope) readEvent(device string, result *Result) error {
	name, err := s.readEventType()
	if err != nil {
		return err
	}
	timeField := s.doc.Member(tape.Root, timeKeys...)
	if s.Time != "" {
		timeField = s.doc.Find(tape.Root, s.Time)
	}
	if s.Time == noTime || s.doc.Kind(timeField) == tape.Null || !s.doc.IsScalar(timeField) {
		timeField = tape.None
	}
	var timed message.Sample
	clock, err := s.readTime(timeField, &timed)
	if err != nil {
		return err
	}
	if timed.OwnTime {
		result.First, result.Last = clock, clock
	}
	fields := s.validJSON(tape.Root)
	if s.doc.Kind(tape.Root) != tape.Object {
		fields = fmt.Appendf(nil, `{"value":%s}`, fields)
	}
	added := result.add(input.KindEvent, device, s.Profile)
	added.Seqs = s.appendSeq(nil, s.doc.Member(tape.Root, "seq"))
	added.Event = message.Fact{
		Time: timed.Time, TimeQuality: timed.TimeQuality,
		Data: message.DeviceEvent{Name: message.Type(name), Fields: fields},
	}
	return nil
}

func (s *scope) readEventType() (string, error) {
	var text []byte
	if s.eventType != nil {
		var absent string
		text, absent = s.eventType.expand(nil, &s.doc.Doc, tape.Root, nil)
		if absent != "" {
			return "", absentField("type", absent)
		}
	} else if field := s.doc.Member(tape.Root, "type"); field != tape.None && s.doc.IsScalar(field) {
		text = s.doc.Text(field)
	} else {
		return "", errors.New(`an event is a JSON object with a "type"; for another shape, give its topic a route with a type: setting`)
	}
	name := s.texts.text(bytes.TrimSpace(text))
	return name, checkEventType(name)
}

func checkEventType(name string) error {
	if message.Type(strings.ToUpper(name)).IsAgents() {
		return fmt.Errorf("the event type %s is the agent's own; choose another", name)
	}
	return input.CheckKeyLevel("event type", name, message.MaxTypeBytes)
}

// validJSON copies v. What is no number becomes null, and one that cannot be read becomes a string.
func (s *scope) validJSON(v tape.Value) json.RawMessage {
	return s.doc.AppendJSON(nil, v, func(out, loose []byte) []byte {
		switch number, err := s.readNumber(loose); {
		case err != nil || number.isText:
			return fmt.Appendf(out, `"%s"`, loose)
		case number.missing:
			return append(out, "null"...)
		default:
			return append(out, number.value.String()...)
		}
	})
}

const reportedOffline = "it reported offline"

func (s *scope) readStatus(device string, result *Result) error {
	field := tape.Root
	if s.doc.Kind(field) == tape.Object {
		field = s.doc.Member(field, "status", "state", "online", "connected")
	}
	text := bytes.TrimSpace(s.doc.Text(field))
	switch {
	case isAnyOf(text, "online", "connected", "true", "1"):
		result.add(input.KindOnline, device, s.Profile)
	case isAnyOf(text, "offline", "disconnected", "lost", "false", "0"):
		result.add(input.KindOffline, device, s.Profile).Reason = reportedOffline
	default:
		return fmt.Errorf("the status %.40q is neither online nor offline", s.doc.Text(tape.Root))
	}
	return nil
}

func (s *scope) readReply(device string, result *Result) error {
	id := s.doc.Member(tape.Root, "id")
	if !s.doc.IsScalar(id) || len(s.doc.Text(id)) == 0 {
		return errors.New(`a reply is a JSON object with the command's "id"`)
	}
	reply := message.CommandResult{
		Command: string(s.doc.Text(id)),
		Reason:  string(s.doc.Text(s.doc.Member(tape.Root, "reason", "error"))),
	}
	switch status := bytes.TrimSpace(s.doc.Text(s.doc.Member(tape.Root, "status"))); {
	case isAnyOf(status, "done", "ok", "success", "succeeded", "successful", "completed", "complete", "true"):
		reply.Status = message.StatusDone
	case isAnyOf(status, "rejected", "refused", "denied", "error", "failed", "failure", "fail", "nok", "unsupported", "false"):
		reply.Status = message.StatusRejected
	case isAnyOf(status, "expired"):
		reply.Status = message.StatusRejected
		if reply.Reason == "" {
			reply.Reason = "the device found the command expired"
		}
	default:
		return fmt.Errorf(`a reply's "status" is done or rejected, not %.40q`, status)
	}
	if data := s.doc.Member(tape.Root, "data"); data != tape.None {
		reply.Data = s.validJSON(data)
	}
	result.add(input.KindReply, device, s.Profile).Reply = &reply
	return nil
}
