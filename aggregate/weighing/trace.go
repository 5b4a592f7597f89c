package weighing

import (
	"math"
	"slices"
)

// A trace is saved with every commit, so the rules that need it only as a fallback keep less.
const (
	shortTrace = 32
	longTrace  = 128
)

// trace holds a load's readings. When it is full, neighbours are averaged.
type trace struct {
	cells []float32
	// Each cell stands for 2^halvings readings. sum and count are those of the next cell.
	halvings uint8
	sum      float64
	count    uint32
}

func (t *trace) add(value float64, limit int) {
	t.sum += value
	t.count++
	if t.count < 1<<t.halvings {
		return
	}
	t.cells = append(t.cells, float32(t.sum/float64(t.count)))
	t.sum, t.count = 0, 0
	if len(t.cells) >= limit {
		for i := range len(t.cells) / 2 {
			t.cells[i] = (t.cells[2*i] + t.cells[2*i+1]) / 2
		}
		t.cells = t.cells[:len(t.cells)/2]
		t.halvings++
	}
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
	reach := min(1.5*width, 6*float64(densest[len(densest)-1]-densest[0]))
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
// by a Hann window, which cancels the belt's vibration. tilt is how far the two halves differ.
func (t *trace) pass(band float64) (level, spread, tilt float64) {
	middle, spread := t.usual()
	isRamp := func(cell float32) bool { return math.Abs(float64(cell)-middle) > max(4*spread, band) }
	cells := t.cells
	for len(cells) > 1 && isRamp(cells[0]) {
		cells = cells[1:]
	}
	for len(cells) > 1 && isRamp(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	half := (len(cells) + 1) / 2
	return hannMean(cells), spread, math.Abs(hannMean(cells[:half]) - hannMean(cells[len(cells)-half:]))
}

func hannMean(cells []float32) float64 {
	var sum, total float64
	for i, cell := range cells {
		sine := math.Sin(math.Pi * float64(i+1) / float64(len(cells)+1))
		sum += sine * sine * float64(cell)
		total += sine * sine
	}
	return sum / total
}
