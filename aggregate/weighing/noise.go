package weighing

import (
	"math"
	"slices"
	"time"
)

const (
	// pickSpacing is the least time between two readings from which the noise is measured. It is
	// out of step with mains hum.
	pickSpacing = 64 * time.Millisecond
	// noisePeriod is how many readings give one measurement of the noise.
	noisePeriod = 15
)

// noise measures how far readings lie from the midpoint of their neighbours, so that a ramp
// counts for nothing. Its levels are three times the median of that, or about 2.5 sigma.
type noise struct {
	// level is the noise at rest, and recent that of the last period, loaded or not.
	level, recent float64
	isMeasured    bool
	// picks are the last two readings used. They are spaced, so that the rate does not matter.
	picks     [2]float64
	picked    uint8
	sincePick time.Duration
	// distances are the upper halves of float32s. That is exact enough, and they sort alike.
	distances []uint16
	// height is the greatest height above zero in this period.
	height float64
}

// wantsReading spaces the picks, once there are enough for a first guess.
func (n *noise) wantsReading(settle time.Duration) bool {
	return n.sincePick >= min(settle/4, pickSpacing) || (!n.isMeasured && len(n.distances) < 3)
}

// learn takes a pick. height is its height above the zero, and isJittery says that the readings jump to and fro.
func (n *noise) learn(value, height, step float64, isJittery bool) {
	before, middle := n.picks[0], n.picks[1]
	n.picks, n.sincePick = [2]float64{middle, value}, 0
	if n.picked < 2 {
		n.picked++
		return
	}
	if !n.isMeasured && len(n.distances) >= 5 && n.level > step && height > 4*loadDivisions*n.level {
		n.isMeasured = true // the first load has come, and is no part of the noise
	}
	n.height = max(n.height, height)
	into, outOf := math.Abs(middle-before), math.Abs(value-middle)
	if !isJittery && max(into, outOf) > 10*(min(into, outOf)+step) {
		return // the edge of a load
	}
	n.distances = append(n.distances, uint16(math.Float32bits(float32(math.Abs(middle-(before+value)/2)))>>16))
	if len(n.distances) < 3 || (n.isMeasured && len(n.distances) < noisePeriod) {
		return
	}
	slices.Sort(n.distances)
	scaled := func(index int) float64 { return 3 * float64(math.Float32frombits(uint32(n.distances[index])<<16)) }
	n.recent = scaled((len(n.distances) - 1) / 2)
	// A coarse converter repeats itself so often that the median may miss its flicker.
	flicker := scaled(len(n.distances) - 1)
	if isJittery && flicker > 30*n.recent && n.height < flicker && (!n.isMeasured || flicker < 4*n.level) {
		n.recent = flicker / 2
	}
	n.followRecent(step)
	if len(n.distances) >= noisePeriod {
		n.distances, n.height = n.distances[:0], 0
		n.isMeasured = true
	}
}

// followRecent lets the level fall quickly and rise slowly, and never because of a load.
func (n *noise) followRecent(step float64) {
	switch {
	case !n.isMeasured:
		n.level = n.recent
	case n.recent < n.level:
		n.level = min(n.level+(n.recent-n.level)/4, 4*max(n.recent, step))
	case n.height > max(loadDivisions*n.level, 3*n.recent):
	case n.level <= 4*step:
		n.level += (n.recent - n.level) / 10
	default:
		n.level += min(n.recent-n.level, n.level) / 10
	}
}
