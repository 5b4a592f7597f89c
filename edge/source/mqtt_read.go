package source

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// publishReader turns a publish into a delivery, which is valid until the next.
type publishReader struct {
	decoder *payload.Decoder

	delivery input.Delivery
	proof    input.Proof
	seqs     [1]uint64
}

func (r *publishReader) read(publish *mqtt.Publish, now message.Time) *input.Delivery {
	result := r.decoder.Decode(publish, now)
	r.delivery = input.Delivery{
		Inputs: r.appendInputs(r.delivery.Inputs[:0], result), Topic: publish.Topic, Payload: publish.Payload, Route: result.Route,
		Connection: publish.Connection, Relayed: publish.Relayed, Acknowledged: publish.QoS > 0 && !publish.Will, OnBehalf: publish.Will,
	}
	// QoS 0 is never sent again, and QoS 2 has a rule of its own, in the listener.
	if publish.QoS == 1 && !publish.Will {
		r.proof = input.Proof{Sender: publish.Client, Number: publish.PacketID, Repeat: publish.Dup}
		r.proof.First, r.proof.Last = ownTimes(result)
		r.delivery.Proof = &r.proof
	}
	return &r.delivery
}

func (r *publishReader) appendInputs(inputs []input.Input, result *payload.Result) []input.Input {
	read := input.Input{Device: result.Device, Profile: result.Profile}
	if result.Mark.HasSeq && len(result.Samples) <= 1 {
		r.seqs[0] = result.Mark.Seq
		read.Seqs = r.seqs[:]
	}
	switch result.Kind {
	case payload.KindSamples:
		read.Kind, read.Samples = input.KindSamples, result.Samples
	case payload.KindEvent:
		read.Kind, read.Event = input.KindEvent, result.Event
	case payload.KindStatus:
		read.Kind, read.Reason = input.KindOffline, "it reported offline"
		if result.Online {
			read.Kind = input.KindOnline
		}
	case payload.KindReply:
		read.Kind, read.Reply = input.KindReply, &result.Reply
	case payload.KindInvalid:
		read.Kind, read.Reason = input.KindInvalid, result.Reason
	case payload.KindNone:
	}
	if result.Kind != payload.KindNone {
		inputs = append(inputs, read)
	}
	if result.Forward != nil {
		inputs = append(inputs, input.Input{Kind: input.KindForward, Forward: result.Forward})
	}
	return inputs
}

// ownTimes gives the device's times of the first and last reading, or zeros unless both are believable.
func ownTimes(result *payload.Result) (first, last message.Time) {
	switch {
	case result.Kind == payload.KindEvent && result.Mark.HasTime && result.Mark.Time == result.Event.Time:
		return result.Event.Time, result.Event.Time
	case result.Kind != payload.KindSamples || len(result.Samples) == 0:
		return 0, 0
	}
	head, tail := &result.Samples[0], &result.Samples[len(result.Samples)-1]
	if !head.OwnTime || !tail.OwnTime {
		return 0, 0
	}
	return min(head.Time, tail.Time), max(head.Time, tail.Time)
}
