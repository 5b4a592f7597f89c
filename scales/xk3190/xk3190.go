// Package xk3190 reads Yaohua XK3190 indicators and their clones. They take no commands, and none
// of their formats marks stability.
package xk3190

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// The variants. Frames with a checksum are read without one; those with "=" are valid in
// both directions, and need Reversed or Forward. Command polls.
const (
	Reversed = "reversed"
	Forward  = "forward"
	Command  = "command"
)

const (
	equalsLength = 9
	// shortEqualsLength is that of the A9+, whose "=" follows its seven characters.
	shortEqualsLength = 8
	a12eLength        = 13
	// valueLength is a sign, six digits and the number of decimals.
	valueLength = 8
	hexDigits   = "0123456789ABCDEF"
)

// Protocol reads all the formats.
var Protocol = wire.Protocol{
	Name: "xk3190", ExchangeSize: 20,
	Variants: []string{"stx", Reversed, Forward, "a12e", Command}, Layouts: []string{"", Reversed, Forward},
	Address: "[A-Z]",
	Probes:  []wire.Probe{{Send: "\x02AB03\x03\r\n", Variant: Command}},
	Adapt: func(p *wire.Protocol, options wire.Options) {
		r := &reader{options: options}
		p.Framing = wire.Framing{Start: "\x02=", End: "\x03\r\n", Bare: true, Separator: '=', Complete: r.complete}
		p.Parse = r.parse
		p.Headless = options.Variant == Reversed || options.Variant == Forward
		if options.Variant == Command {
			request := cmp.Or(options.Address, "A") + "D"
			p.Polls = []string{fmt.Sprintf("\x02%s%02X\x03", request, xor([]byte(request)))}
		}
	},
}

func xor(text []byte) (sum byte) {
	for _, char := range text {
		sum ^= char
	}
	return sum
}

// verified takes the two check digits off the end, and gives nil if they are wrong.
func verified(text []byte) []byte {
	end := len(text) - 2
	if end < 0 {
		return nil
	}
	if sum := xor(text[:end]); text[end] != hexDigits[sum>>4] || text[end+1] != hexDigits[sum&15] {
		return nil
	}
	return text[:end]
}

type reader struct {
	options wire.Options
	// length is that of the scale's frames with "=", or 0. otherLengths counts those in a row of the other length.
	length, otherLengths int
}

// complete ends a nine-byte frame without waiting for the next.
func (r *reader) complete(sofar []byte) bool {
	return len(sofar) == equalsLength && sofar[0] == '=' && r.length != shortEqualsLength
}

// keepsLength drops a frame that lost or gained a byte, and so passes for one of the other layout.
func (r *reader) keepsLength(length int) bool {
	const framesToRelearn = 3
	r.otherLengths++
	if r.length == 0 || r.length == length || r.otherLengths == framesToRelearn {
		r.length, r.otherLengths = length, 0
	}
	return r.length == length
}

func (r *reader) parse(frame []byte) wire.Frame {
	switch {
	case bytes.HasSuffix(frame, []byte{'='}), r.complete(frame):
		body := bytes.Trim(frame, "=")
		if len(body) != equalsLength-1 && len(body) != shortEqualsLength-1 {
			return wire.Frame{}
		}
		decoded := parseEquals(body, r.options.Variant)
		if decoded.Kind == wire.Invalid || !r.keepsLength(len(body)+1) {
			return wire.Frame{}
		}
		return decoded
	case len(frame) > 0 && frame[0] == wire.STX:
		body := verified(frame[1:])
		if body == nil {
			return wire.Damaged("wrong checksum")
		}
		if len(body) == valueLength {
			return parseValue(body)
		}
		return parseReply(body, r.options.Address)
	case len(frame) > 0 && frame[0] == 'w':
		return parseA12(frame)
	case len(frame) == a12eLength:
		return parseA12E(verified(frame))
	}
	return wire.Frame{}
}

// parseA12 reads a line like "wn012.500kg", whose second letter says gross (w), net (n) or tare (t).
func parseA12(line []byte) wire.Frame {
	const shortest, longest = len("wn000146kg"), len("wn-001.500kg")
	if len(line) < shortest || len(line) > longest {
		return wire.Frame{}
	}
	end := len(line) - len("kg")
	frame := wire.Weighed(line[2:end], line[end:])
	switch {
	case frame.Unit == "":
	case line[1] == 'w', line[1] == 'n':
		return frame.With(message.StabilityUnknown, wire.NetIf(line[1] == 'n'))
	case line[1] == 't':
		return frame.AsTare()
	}
	return wire.Frame{}
}

func parseValue(text []byte) wire.Frame {
	if len(text) != valueLength || (text[0] != '+' && text[0] != '-') || !wire.Digits(text[1:]) || text[7] > '4' {
		return wire.Frame{}
	}
	frame := wire.Weighed(text[:7], nil)
	frame.Value.Exp = -int32(text[7] - '0')
	return frame
}

func parseReply(body []byte, address string) wire.Frame {
	if len(body) < 2 || body[0] < 'A' || body[0] > 'Z' || (address != "" && address[0] != body[0]) {
		return wire.Frame{}
	}
	switch value := parseValue(body[2:]); {
	case string(body[1:]) == "A":
		return wire.Frame{Kind: wire.Ack}
	case body[1] == 'C':
		return value.AsTare()
	case body[1] == 'B', body[1] == 'D':
		return value.With(message.StabilityUnknown, wire.NetIf(body[1] == 'D'))
	}
	return wire.Frame{}
}

func parseA12E(body []byte) wire.Frame {
	switch {
	case string(body) == "         OL":
		return wire.Frame{Kind: wire.Overload}
	case string(body) == "         LO":
		return wire.Frame{Kind: wire.Underload}
	case len(body) == 0 || body[0] != 'W' || (body[1] != 'G' && body[1] != 'N'):
		return wire.Frame{}
	}
	return wire.Weighed(body[2:9], body[9:]).With(message.StabilityUnknown, wire.NetIf(body[1] == 'N'))
}

func parseEquals(body []byte, variant string) wire.Frame {
	var room [equalsLength - 1]byte
	text := room[:copy(room[:], body)]
	forward := signFirst(text)
	slices.Reverse(text)
	reversed := signFirst(text)
	switch {
	case variant == Forward:
		return forward
	case variant == Reversed:
		return reversed
	case forward.Kind == wire.Invalid && reversed.Kind == wire.Invalid:
		return wire.Frame{}
	}
	return wire.Frame{Kind: wire.Fault, NeedsSetting: true,
		Text: "these frames can be read in both directions: set variant to reversed or forward, whichever matches the display"}
}

// signFirst reads a number. The longer layout begins with a column for the sign.
func signFirst(text []byte) wire.Frame {
	hasSignColumn := len(text) == equalsLength-1
	if hasSignColumn && text[0] != '0' && text[0] != '-' {
		return wire.Frame{}
	}
	return wire.Weighed(text, nil)
}
