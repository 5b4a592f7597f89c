package weighing

import (
	"math"
	"slices"
	"time"
)

// A trace is saved with every commit, so the rules that need it only as a fallback keep less.
const (
	shortTrace = 32
	longTrace  = 128
)

// trace holds a load's readings. When it is full, neighbours are averaged.
type trace struct {
	cells []float32
	// start is the first reading.
	start  float64
	length time.Duration
	// Each cell stands for 2^halvings readings. sum and count are those of the next cell.
	halvings uint8
	sum      float64
	count    uint32
}

func (t *trace) add(value float64, limit int) { t.addMean(value, 1, limit) }

// addMean adds count readings at once, which must not be more than a cell stands for.
func (t *trace) addMean(mean float64, count uint32, limit int) {
	t.sum += mean * float64(count)
	t.count += count
	if t.count < 1<<t.halvings {
		return
	}
	t.cells = append(t.cells, float32(t.sum/float64(t.count)))
	t.sum, t.count = 0, 0
	if len(t.cells) >= limit {
		t.halve()
	}
}

func (t *trace) halve() {
	for i := range len(t.cells) / 2 {
		t.cells[i] = (t.cells[2*i] + t.cells[2*i+1]) / 2
	}
	t.cells = t.cells[:len(t.cells)/2]
	t.halvings++
}

// extend adds the readings of a trace that follows this one.
func (t *trace) extend(later *trace, limit int) {
	for t.halvings < later.halvings {
		t.halve()
	}
	for _, cell := range later.cells {
		t.addMean(float64(cell), 1<<later.halvings, limit)
	}
	t.length += later.length
}

// tightestHalf is the narrowest stretch that holds over half of the sorted values.
func tightestHalf(sorted []float32) []float32 {
	size, start := len(sorted)/2+1, 0
	for i := range len(sorted) - size + 1 {
		if sorted[i+size-1]-sorted[i] < sorted[start+size-1]-sorted[start] {
			start = i
		}
	}
	return sorted[start : start+size]
}

// usual gives the level about which the readings gather, and how far half of them lie from it.
// It starts from the densest readings, and moves to the mean of those around them, so that neither
// a spike nor the crests of a sway pull it aside.
func (t *trace) usual() (level, spread float64) {
	var scratch [longTrace]float32
	sorted := append(scratch[:0], t.cells...)
	slices.Sort(sorted)
	half := tightestHalf(sorted)
	width := float64(half[len(half)-1] - half[0])
	densest := tightestHalf(half)
	level = float64(densest[len(densest)/2])
	// On a coarse display the densest readings are all the same, but stand for a whole step.
	step := width
	for i := 1; i < len(half); i++ {
		if half[i] > half[i-1] {
			step = min(step, float64(half[i]-half[i-1]))
		}
	}
	reach := min(1.5*width, 6*max(float64(densest[len(densest)-1]-densest[0]), step))
	for range 5 {
		var sum, count float64
		for _, cell := range sorted {
			if math.Abs(float64(cell)-level) <= reach*margin {
				sum += float64(cell)
				count++
			}
		}
		level = sum / count
	}
	return level, width / 2
}

// pass gives the level of an item on a belt: the mean between its ramps, weighted toward the middle
// by a Hann window, which cancels the belt's vibration. tilt is how far its two halves differ, beyond
// what that vibration explains.
func (t *trace) pass(band float64) (level, spread, tilt float64) {
	middle := median(t.cells, func(cell float64) float64 { return cell })
	high := trim(t.cells, func(cell float64) bool { return cell < (1-apartShare)*middle })
	middle = median(high, func(cell float64) float64 { return cell })
	spread = median(high, func(cell float64) float64 { return math.Abs(cell - middle) })
	isOff := func(cell float64) bool { return math.Abs(cell-middle) > max(4*spread, band) }
	cells := trim(high, isOff)
	var sum, total float64
	for i, cell := range cells {
		value, sine := float64(cell), math.Sin(math.Pi*float64(i+1)/float64(len(cells)+1))
		if math.Abs(value-middle) > max(8*spread, 2*band) {
			value = middle // a spike
		}
		sum += sine * sine * value
		total += sine * sine
	}
	half := (len(high) + 1) / 2
	first := median(high[:half], func(cell float64) float64 { return cell })
	tilt = math.Abs(median(high[len(high)-half:], func(cell float64) float64 { return cell - first }))
	previous := middle
	shake := median(high, func(cell float64) float64 {
		change := math.Abs(cell - previous)
		previous = cell
		return change
	})
	return sum / total, spread, tilt - 2*shake
}

func median(cells []float32, of func(float64) float64) float64 {
	var scratch [longTrace]float64
	values := scratch[:0]
	for _, cell := range cells {
		values = append(values, of(float64(cell)))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// trim takes cells off both ends, and leaves at least one.
func trim(cells []float32, isOff func(float64) bool) []float32 {
	for len(cells) > 1 && isOff(float64(cells[0])) {
		cells = cells[1:]
	}
	for len(cells) > 1 && isOff(float64(cells[len(cells)-1])) {
		cells = cells[:len(cells)-1]
	}
	return cells
}
