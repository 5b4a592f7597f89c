package wire

import "strings"

// MaxFrame is the length beyond which a frame is given up as invalid.
const MaxFrame = 256

const parityError = "a byte was damaged: noise, or the wrong parity or baud rate"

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
	// Separator, if set, is a byte of Start that also closes the frame before it. Both frames keep it.
	Separator byte
	// Text holds the control bytes that belong to a frame. Others are noise ahead of one.
	Text string
	// EightBit is set if the top bit of a byte is data, and not parity.
	EightBit bool
	// Unterminated is set if a frame may end with a pause alone.
	Unterminated bool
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
	// classDamage is NUL, which is how Linux and device servers deliver a byte with a parity error.
	classDamage
)

// Decoder turns a byte stream into frames. It looks at one byte at a time, so how the stream is
// split into reads makes no difference.
type Decoder struct {
	protocol *Protocol
	emit     func(raw []byte, frame Frame)
	classes  [256]byteClass
	// dataBits clears the parity bit.
	dataBits byte

	// text is the frame so far with parity bits cleared, and raw the same as it came.
	text, raw []byte
	// intactFrom is the place in text after the last damaged byte.
	intactFrom int
	padding    padding
	wantCheck  bool
	echo       string
	echoed     bool
}

// NewDecoder calls emit for each frame. Emit must not keep raw.
func NewDecoder(protocol *Protocol, emit func(raw []byte, frame Frame)) *Decoder {
	d := &Decoder{protocol: protocol, emit: emit, dataBits: 0x7F}
	if protocol.Framing.EightBit {
		d.dataBits = 0xFF
	}
	for char := range d.classes {
		d.classes[char] = protocol.Framing.classOf(byte(char) & d.dataBits)
	}
	return d
}

func (f *Framing) classOf(char byte) byteClass {
	switch {
	case strings.IndexByte(f.Start, char) >= 0:
		return classStart
	case strings.IndexByte(f.End, char) >= 0:
		return classEnd | classNoise
	case strings.IndexByte(f.Text, char) >= 0:
		return 0
	case char == 0:
		return classDamage | classNoise
	case char < ' ', char == 0x7F:
		return classNoise
	}
	return 0
}

// Feed decodes the next bytes of the stream.
func (d *Decoder) Feed(data []byte) {
	for _, raw := range data {
		d.take(raw)
	}
}

func (d *Decoder) take(raw byte) {
	framing := &d.protocol.Framing
	char, class := raw&d.dataBits, d.classes[raw]
	switch {
	case d.wantCheck:
		d.add(raw, raw)
		d.finish()
		// If the check byte was missing, this one opens the next frame.
		if class != classStart {
			return
		}
	case framing.Binary != nil && framing.Binary(d.text):
		class = 0
	case class == classStart && char == framing.Separator && len(d.text) > 1:
		d.text = append(d.text, char)
		d.finish()
	case class == classStart:
		d.cut()
	case len(d.text) == 0 && class&classNoise != 0:
		d.padding.skip(raw)
		return
	}

	d.add(char, raw)
	if class&classDamage != 0 {
		d.intactFrom = len(d.text)
	}
	switch {
	case string(d.text) == d.echo:
		d.echo, d.echoed = "", true
		d.reset()
	case class&classEnd != 0 && d.isOpened():
		d.text = d.text[:len(d.text)-1]
		d.wantCheck = framing.Check != nil && framing.Check()
		if !d.wantCheck {
			d.finish()
		}
	case framing.Complete != nil && framing.Complete(d.text):
		d.finish()
	case len(d.text) > MaxFrame:
		d.cut()
		// The rest of the line must not pass for a frame of its own.
		d.text, d.intactFrom = append(d.text, 0), 1
	}
}

func (d *Decoder) add(char, raw byte) { d.text, d.raw = append(d.text, char), append(d.raw, raw) }

// isOpened reports whether the text began as a frame must.
func (d *Decoder) isOpened() bool {
	return d.protocol.Framing.Start == "" || d.protocol.Framing.Bare || d.classes[d.text[0]] == classStart
}

func (d *Decoder) finish() {
	frame := Damaged(parityError)
	if d.intactFrom == 0 {
		frame = d.protocol.Parse(d.text)
	}
	switch {
	case frame.Kind == Invalid && d.protocol.Framing.Header:
		d.findWeightBehindNoise(&frame)
	case frame.Kind == Weight && d.protocol.Headless && d.padding.hidesAByte(d.protocol, d.text, frame.Width):
		frame = Damaged(parityError)
	}
	if frame.Kind == Invalid && frame.Text == "" {
		frame.Text = "not in this protocol's format"
	}
	d.emit(d.raw, frame)
	d.reset()
}

func (d *Decoder) findWeightBehindNoise(frame *Frame) {
	const longestWeight = 32
	for from := max(1, d.intactFrom, len(d.text)-longestWeight); from < len(d.text); from++ {
		if found := d.protocol.Parse(d.text[from:]); found.Kind == Weight {
			*frame = found
			return
		}
	}
}

// cut gives up the frame so far. A start byte alone is not worth a report.
func (d *Decoder) cut() {
	switch {
	case len(d.raw) == 0, len(d.raw) == 1 && d.classes[d.raw[0]] == classStart:
	case len(d.text) > MaxFrame:
		d.emit(d.raw, Damaged("too long, or the line end is missing"))
	default:
		d.emit(d.raw, Damaged("cut off"))
	}
	d.reset()
}

func (d *Decoder) reset() {
	d.text, d.raw = d.text[:0], d.raw[:0]
	d.wantCheck = false
	d.intactFrom, d.padding.nuls = 0, 0
}

// AwaitsPause reports whether the frame so far is whole if nothing follows: it lacks only a check
// byte that may never come, or it needs no end.
func (d *Decoder) AwaitsPause() bool {
	return d.wantCheck || (d.protocol.Framing.Unterminated && len(d.text) > 0)
}

// Flush ends the stream, and reports what is left of it.
func (d *Decoder) Flush() {
	if d.AwaitsPause() {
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
