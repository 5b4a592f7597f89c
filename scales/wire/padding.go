package wire

// padding tells the NULs that some scales send ahead of each line from a NUL that stands for the
// line's damaged first byte. Without its sign or first digit, a line may still read as a weight.
type padding struct {
	// nuls counts those directly ahead of the line that is being read.
	nuls int
	// usualNULs and usualWidth describe the last weight that was trusted, if there was one.
	known                 bool
	usualNULs, usualWidth int
	// doubted counts the lines dropped since then.
	doubted int
	scratch []byte
}

// habitLength is how many lines in a row show that NULs are padding, where nothing else can.
const habitLength = 3

func (p *padding) skip(noise byte) {
	if noise == 0 {
		p.nuls++
	} else {
		p.nuls = 0
	}
}

// hidesAByte judges a line that reads as a weight. Width is 0 if the protocol's lines have none.
func (p *padding) hidesAByte(protocol *Protocol, line []byte, width int) bool {
	var damaged bool
	switch {
	case p.nuls == 0 || !p.hasRoomAhead(protocol, line):
	case !p.known:
		damaged = width < protocol.LeastWidth
	case p.nuls <= p.usualNULs:
	case width > 0:
		damaged = width < p.usualWidth
	default:
		damaged = p.doubted < habitLength
	}
	if damaged {
		p.doubted++
		return true
	}
	p.known, p.doubted = true, 0
	p.usualNULs, p.usualWidth = p.nuls, width
	return false
}

// hasRoomAhead reports whether the line would also be a weight behind a sign or a digit.
func (p *padding) hasRoomAhead(protocol *Protocol, line []byte) bool {
	for _, first := range []byte("-1") {
		p.scratch = append(append(p.scratch[:0], first), line...)
		if protocol.Parse(p.scratch).Kind == Weight {
			return true
		}
	}
	return false
}
