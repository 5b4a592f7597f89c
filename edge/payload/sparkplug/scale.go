package sparkplug

import (
	"bytes"
	"slices"

	"github.com/weighbridge-io/weighbridge/edge/payload/format"
)

// scaleState has the last values of the metrics that make a weighing. A node sends only what
// changed, so without it a weight would come without its flag, and the flag without a weight.
type scaleState struct {
	last []lastReading
	// at is the time of the sample being built, and weighs is set once that has a weight or a flag.
	at     format.Group
	weighs bool
}

type lastReading struct {
	reading
	// inSample is set if the sample being built has this metric.
	inSample bool
}

func isSameName[Name string | []byte](name []byte, other Name) bool {
	return len(name) == len(other) && (string(name) == string(other) || bytes.EqualFold(name, []byte(other)))
}

func isListed(name []byte, names []string) bool {
	for _, listed := range names {
		if isSameName(name, listed) {
			return true
		}
	}
	return false
}

func (s *scaleState) begin() {
	s.weighs = false
	for i := range s.last {
		s.last[i].inSample = false
	}
}

func (s *scaleState) index(name []byte) int {
	for i := range s.last {
		if isSameName(name, s.last[i].name) {
			return i
		}
	}
	return -1
}

// note is called before a reading is added at that time.
func (s *scaleState) note(next *reading, at format.Group, out *format.Parsed, options *format.Options) error {
	weighs := isListed(next.name, options.Weighing)
	var last *lastReading
	if weighs || isListed(next.name, options.Context) {
		i := s.index(next.name)
		if i < 0 {
			i = len(s.last)
			s.last = append(s.last, lastReading{reading: reading{name: bytes.Clone(next.name)}})
		}
		last = &s.last[i]
	}
	if at.Seconds != s.at.Seconds || (last != nil && last.inSample) {
		if err := s.complete(out, options); err != nil {
			return err
		}
	}
	s.at, s.weighs = at, s.weighs || weighs
	if last != nil {
		// A longer text is refused as a label, and must not spoil later samples.
		if len(next.text) > format.MaxTextBytes {
			s.forget(next.name)
			return nil
		}
		last.text = append(last.text[:0], next.text...)
		last.unit = append(last.unit[:0], next.unit...)
		last.kind, last.inSample = next.kind, true
	}
	return nil
}

// forget is for a text or a flag that has become null.
func (s *scaleState) forget(name []byte) {
	if i := s.index(name); i >= 0 {
		s.last = slices.Delete(s.last, i, i+1)
	}
}

// complete ends the sample being built. If that has a weight or a flag, it gets the metrics that it lacks.
func (s *scaleState) complete(out *format.Parsed, options *format.Options) error {
	for i := 0; s.weighs && i < len(s.last); i++ {
		last := &s.last[i]
		if last.inSample || (!isListed(last.name, options.Weighing) && !isListed(last.name, options.Context)) {
			continue
		}
		if err := last.addTo(out, s.at); err != nil {
			return err
		}
	}
	s.begin()
	return nil
}
