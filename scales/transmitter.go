package scales

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// transmitterRole is a Modbus unit that is a scale. Its weights prove its commands.
type transmitterRole struct {
	scale       *scale
	master      *modbus.Master
	transmitter *modbus.Transmitter
	// frame is the last reading, and shown the last weight.
	frame, shown wire.Frame
	effect       effect
}

func (t *transmitterRole) read() (err error) {
	t.frame, err = t.transmitter.Read()
	if err == nil {
		t.scale.heard(t.master.LastReply(), &t.frame)
	}
	return err
}

func (t *transmitterRole) deliver() {
	t.scale.fillUnit(&t.frame)
	if t.frame.Kind == wire.Weight {
		t.shown = t.frame
	}
	t.scale.deliver(&t.frame)
}

func (t *transmitterRole) serialNumber() string { return t.transmitter.SerialNumber() }

func (t *transmitterRole) prepare(r *request) ([]modbus.Write, error) {
	t.effect = effect{kind: r.kind, preset: r.preset.Tare, before: t.shown}
	if r.kind == message.CommandReadWeight {
		return nil, nil
	}
	preset, err := r.presetFor(t.shown, t.scale.unit, false)
	if err != nil {
		return nil, err
	}
	writes, err := t.transmitter.Command(r.kind, preset)
	if err == nil && len(writes) == 0 {
		err = lacks(&t.scale.config, r.kind)
	}
	return writes, err
}

// written leaves open a write with no reply: only the reply may have been lost, and the readings will tell.
func (t *transmitterRole) written(r *request, confirmed bool) message.CommandResult {
	if r.kind == message.CommandReset && confirmed {
		return done(nil)
	}
	return message.CommandResult{}
}

func (t *transmitterRole) observed(r *request, gotReading bool) message.CommandResult {
	switch {
	case !gotReading:
	case r.kind == message.CommandReadWeight:
		return done(readingOf(&t.frame))
	case t.transmitter.Refused():
		return message.Rejected("the scale refused: its command status reports an error")
	case t.effect.shownBy(&t.frame):
		return done(t.effect.reading(&t.frame))
	}
	return message.CommandResult{}
}
