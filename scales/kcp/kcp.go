// Package kcp speaks the Kern Communications Protocol, and the print line of older Kern scales.
package kcp

import (
	"bytes"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/mtsics"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// printLine is the variant for scales from before KCP.
const printLine = "kern-print"

// Protocol is KCP. On the wire that is MT-SICS, so only the print line can be recognised.
var Protocol = wire.Protocol{
	Name: "kcp", ExchangeSize: 23,
	Variants: []string{printLine}, Layouts: []string{printLine},
	Probes: []wire.Probe{{Send: "w\r\n"}},
	Adapt: func(p *wire.Protocol, options wire.Options) {
		if options.Variant == printLine {
			p.Framing, p.Parse = wire.Framing{End: "\r\n"}, parsePrintLine
			p.Polls = []string{"w"}
			p.Commands[message.CommandTare] = wire.Action{Send: "t"}
			return
		}
		*p = *mtsics.Protocol.For(options)
		p.Gap = 110 * time.Millisecond
	},
}

func parsePrintLine(line []byte) wire.Frame {
	const valueWidth, lineWidth = 12, 16
	switch string(bytes.Trim(line, " =")) {
	case "Error":
		return wire.Frame{Kind: wire.Fault}
	case "Overload":
		return wire.Frame{Kind: wire.Overload}
	case "Underload":
		return wire.Frame{Kind: wire.Underload}
	}
	body := bytes.TrimPrefix(line, []byte{'M'})
	end := wire.NumberEnd(body)
	frame := wire.Weighed(body[:end], body[end:])
	// Some models leave out the unit's columns while the load moves.
	width := len(line) - len(body) + end
	if width != valueWidth || len(line) > lineWidth || (len(line) < lineWidth && frame.Unit != "") {
		return wire.Frame{}
	}
	return frame.With(wire.StableIf(frame.Unit != ""), "")
}
