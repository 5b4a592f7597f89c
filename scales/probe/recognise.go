package probe

import (
	"math/bits"
	"slices"

	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/custom"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Finding is one way to read the scale.
type Finding struct {
	// Config has the protocol, variant and Modbus settings.
	Config   scales.Config
	Settings port.Settings
	// Frame is the last reading.
	Frame wire.Frame
	// Unsure is set if the protocol was named from lines alone that many makes send.
	Unsure bool
}

// plainLine is a number and its unit. It lets through a mark of motion, but does not rely on one.
var plainLine = scales.Config{Protocol: custom.Protocol.Name, Custom: &custom.Config{
	Pattern: `(?P<weight>[-+]? *[0-9][0-9.,]*) *(?P<unit>[A-Za-z]{1,3}) *\??`,
}}

// candidates lists the ways to read a capture: the strict formats, a plain line, and the loose formats.
func candidates() []scales.Config {
	configs := map[bool][]scales.Config{}
	for _, protocol := range scales.Protocols {
		if protocol.Quiet {
			continue // Any text passes for a reader's.
		}
		layouts := protocol.Layouts
		if layouts == nil {
			layouts = []string{""}
		}
		for _, variant := range layouts {
			configs[protocol.Loose] = append(configs[protocol.Loose], scales.Config{Protocol: protocol.Name, Variant: variant})
		}
	}
	return slices.Concat(configs[false], []scales.Config{plainLine}, configs[true])
}

// recognise gives the candidates that read the most weights from a capture, if that is enough.
func recognise(capture []byte, settings port.Settings, enough int) (found []Finding) {
	for _, config := range candidates() {
		last, count := read(capture, config)
		// A cut first frame may pass with a looser format, and gives it no lead.
		switch {
		case count < enough:
			continue
		case found != nil && count > enough+1:
			found = nil
		case found != nil && found[0].Config.Protocol == config.Protocol && found[0].Config.Variant == "":
			continue
		}
		if found == nil {
			enough = count
		}
		found = append(found, Finding{Config: config, Settings: withParity(settings, capture), Frame: last})
	}
	isPlain := slices.ContainsFunc(found, func(f Finding) bool { return f.Config.Custom != nil })
	for i := range found {
		protocol, _ := found[i].Config.NewProtocol()
		found[i].Unsure = found[i].Config.Custom == nil && (isPlain || protocol.Loose)
	}
	return found
}

func read(capture []byte, config scales.Config) (last wire.Frame, count int) {
	protocol, err := config.NewProtocol()
	if err != nil {
		return last, 0
	}
	wire.NewDecoder(protocol, func(_ []byte, frame wire.Frame) {
		// Error lines look alike in several protocols. A frame that needs a layout is left to those candidates.
		if (frame.Kind.Live() && frame.Kind != wire.Fault) || (frame.NeedsSetting && protocol.Layouts == nil) {
			last, count = frame, count+1
		}
	}).Feed(capture)
	return last, count
}

// withParity sees from the eighth bits whether a line read as 8N1 is really 7E1 or 7O1.
func withParity(settings port.Settings, capture []byte) port.Settings {
	var high, odd int
	for _, char := range capture {
		high += int(char >> 7)
		odd += bits.OnesCount8(char) & 1
	}
	// The allowance is for noise at the start.
	switch allowance := len(capture) / 20; {
	case settings.Parity != port.None || high <= allowance:
	case odd <= allowance:
		settings.DataBits, settings.Parity = 7, port.Even
	case odd >= len(capture)-allowance:
		settings.DataBits, settings.Parity = 7, port.Odd
	}
	return settings
}
