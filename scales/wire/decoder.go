package wire

import "strings"

// MaxFrame is the length at which a frame with no end is given up as invalid.
const MaxFrame = 256

// Framing says where a protocol's frames begin and end.
type Framing struct {
	// Start holds the bytes that open a frame and so cut short the one before. They are kept.
	Start string
	// End holds the bytes that close a frame. They are left out.
	End string
	// Bare is set if, although there is a Start, some frames come without it.
	Bare bool
	// Header is set if a weight's own first letters prove where it begins, so that it can be
	// found behind noise on the same line.
	Header bool
	// Binary, if set, reports whether the byte after these may have any value.
	Binary func(sofar []byte) bool
	// Complete, if set, reports whether these bytes are a frame that needs no End.
	Complete func(sofar []byte) bool
	// Check, if set, reports whether a check byte follows End. It is added to the frame with all
	// its eight bits.
	Check func() bool
}

type byteClass uint8

const (
	classStart byteClass = 1 << iota
	classEnd
	classNoise
)

// Decoder turns a byte stream into frames. It looks at one byte at a time, so how the stream is
// split into reads makes no difference.
type Decoder struct {
	protocol *Protocol
	emit     func(raw []byte, frame Frame)
	classes  [128]byteClass

	// text is the frame so far with parity bits cleared, and raw the same as it came.
	text, raw []byte
	wantCheck bool
	echo      string
	echoed    bool
}

// NewDecoder calls emit for each frame. Emit must not keep raw.
func NewDecoder(protocol *Protocol, emit func(raw []byte, frame Frame)) *Decoder {
	d := &Decoder{protocol: protocol, emit: emit}
	for char := range byte(len(d.classes)) {
		switch {
		case strings.IndexByte(protocol.Framing.Start, char) >= 0:
			d.classes[char] = classStart
		case strings.IndexByte(protocol.Framing.End, char) >= 0:
			d.classes[char] = classEnd | classNoise
		case char == 0x7F, char < ' ' && char != ACK && (char != '\n' || protocol.Framing.Start != ""):
			d.classes[char] = classNoise
		}
	}
	return d
}

// Feed decodes the next bytes of the stream.
func (d *Decoder) Feed(data []byte) {
	for _, raw := range data {
		d.take(raw)
	}
}

func (d *Decoder) take(raw byte) {
	framing := &d.protocol.Framing
	char := raw & 0x7F
	class := d.classes[char]
	switch {
	case d.wantCheck:
		d.text, d.raw = append(d.text, raw), append(d.raw, raw)
		d.finish()
		// If the check byte was missing, this one opens the next frame.
		if class != classStart {
			return
		}
	case framing.Binary != nil && framing.Binary(d.text):
		class = 0
	case class == classStart:
		d.cut()
	case len(d.text) == 0 && class&classNoise != 0:
		return
	}

	d.text, d.raw = append(d.text, char), append(d.raw, raw)
	switch {
	case string(d.text) == d.echo:
		d.echo, d.echoed = "", true
		d.reset()
	case class&classEnd != 0 && (framing.Start == "" || framing.Bare || d.classes[d.text[0]] == classStart):
		d.text = d.text[:len(d.text)-1]
		if d.wantCheck = framing.Check != nil && framing.Check(); !d.wantCheck {
			d.finish()
		}
	case framing.Complete != nil && framing.Complete(d.text):
		d.finish()
	case len(d.text) >= MaxFrame:
		d.cut()
		// The rest of the line must not pass for a frame of its own.
		d.text = append(d.text, 0)
	}
}

func (d *Decoder) finish() {
	frame := d.protocol.Parse(d.text)
	if frame.Kind == Invalid && d.protocol.Framing.Header {
		frame = d.weightBehindNoise()
	}
	d.emit(d.raw, frame)
	d.reset()
}

func (d *Decoder) weightBehindNoise() Frame {
	const longestWeight = 32
	for from := max(1, len(d.text)-longestWeight); from < len(d.text); from++ {
		if frame := d.protocol.Parse(d.text[from:]); frame.Kind == Weight {
			return frame
		}
	}
	return Frame{}
}

// cut gives up the frame so far. A start byte alone is not worth a report.
func (d *Decoder) cut() {
	if len(d.raw) > 1 || len(d.raw) == 1 && d.classes[d.raw[0]&0x7F] != classStart {
		d.emit(d.raw, Frame{})
	}
	d.reset()
}

func (d *Decoder) reset() { d.text, d.raw, d.wantCheck = d.text[:0], d.raw[:0], false }

// AwaitsCheck reports whether a frame has ended but for a check byte, which may never come.
func (d *Decoder) AwaitsCheck() bool { return d.wantCheck }

// Flush ends the stream, and reports what is left of it.
func (d *Decoder) Flush() {
	if d.wantCheck {
		d.finish()
	}
	d.cut()
}

// IgnoreEcho drops the request once if it comes back, as it does through some RS-485 adapters.
// An empty request ends that.
func (d *Decoder) IgnoreEcho(request string) {
	request = strings.TrimLeftFunc(request, func(char rune) bool { return d.classes[char&0x7F]&classNoise != 0 })
	if end := strings.IndexAny(request, d.protocol.Framing.End); end >= 0 {
		request = request[:end+1]
	} else if d.protocol.Headless {
		// It could as well be the start of the reply.
		request = ""
	}
	d.echo = request
}

// Echoed reports whether a request has ever come back.
func (d *Decoder) Echoed() bool { return d.echoed }
