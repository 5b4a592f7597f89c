package scales

import (
	"bytes"
	"time"
)

// widthCheck drops a weight whose layout differs from its neighbours'. A new layout counts from its second frame.
type widthCheck struct {
	usual int
	// other is a width that has been seen only once.
	other int
}

func (w *widthCheck) fits(width int) bool {
	if w.usual == 0 || width == w.usual || width == w.other {
		w.usual, w.other = width, -1
		return true
	}
	w.other = width
	return false
}

// unreadableRun tells a scale that sends something unknown from noise, which neither repeats itself nor lasts.
type unreadableRun struct {
	began          time.Time
	count, repeats int
	last           []byte
}

const (
	sameUnreadable    = 3
	lastingUnreadable = 5
	unreadableSpan    = time.Second
)

// add takes a frame that is no weight, and reports whether the run is now more than noise.
func (u *unreadableRun) add(raw []byte, now time.Time) bool {
	if u.count == 0 {
		u.began = now
	}
	if !bytes.Equal(raw, u.last) {
		u.last, u.repeats = append(u.last[:0], raw...), 0
	}
	u.count++
	u.repeats++
	return u.repeats >= sameUnreadable || (u.count >= lastingUnreadable && now.Sub(u.began) >= unreadableSpan)
}

func (u *unreadableRun) reset() { u.count, u.repeats = 0, 0 }
