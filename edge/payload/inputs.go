package payload

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// origin is what a sample's sender said about it, besides its content.
type origin struct {
	// device is "" if the sample names none.
	device string
	seq    tape.Value
	// clock is the time on the device's clock, believable or not. It is 0 if that is unknown.
	clock message.Time
}

// deliver adds the batch to the result, as one input for each device. sender is the one that the message as a whole names.
func (s *sampler) deliver(sender string, result *Result) error {
	samples, origins := s.out.samples, s.out.origins
	s.seqs = s.seqs[:0]
	if sender == "" {
		var err error
		if samples, origins, err = s.sortByDevice(); err != nil {
			return err
		}
	}
	for len(samples) > 0 {
		count := 1
		for count < len(origins) && origins[count].device == origins[0].device {
			count++
		}
		if count > 1 {
			keepSpacing(samples[:count], origins[:count], s.now)
		}
		first, last := origins[0].clock, origins[count-1].clock
		isAsSent := samples[0].OwnTime && samples[count-1].OwnTime && first != 0 && last != 0
		if isAsSent && len(samples) == len(s.out.samples) {
			result.First, result.Last = min(first, last), max(first, last)
		}
		added := result.add(input.KindSamples, origins[0].device, s.Profile)
		added.Samples, added.Seqs = samples[:count], s.readSeqs(origins[:count])
		samples, origins = samples[count:], origins[count:]
	}
	return nil
}

// sortByDevice brings each device's samples together. Those that name none belong to the only one that is named.
func (s *sampler) sortByDevice() ([]message.Sample, []origin, error) {
	origins := s.out.origins
	named := slices.IndexFunc(origins, func(o origin) bool { return o.device != "" })
	if named < 0 {
		return nil, nil, s.noDevice()
	}
	only := origins[named].device
	if !slices.ContainsFunc(origins, func(o origin) bool { return o.device != "" && o.device != only }) {
		for i := range origins {
			origins[i].device = only
		}
		return s.out.samples, origins, nil
	}
	order := make([]int, len(origins))
	for i := range order {
		if origins[i].device == "" {
			return nil, nil, errors.Join(errors.New("the message is about several devices, and one sample names none"), s.noDevice())
		}
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(origins[a].device, origins[b].device) })
	sortedSamples, sortedOrigins := make([]message.Sample, len(order)), make([]origin, len(order))
	for i, from := range order {
		sortedSamples[i], sortedOrigins[i] = s.out.samples[from], origins[from]
	}
	return sortedSamples, sortedOrigins, nil
}

// readSeqs lists the samples' numbers. One that several samples share is listed once.
func (s *sampler) readSeqs(origins []origin) []uint64 {
	start, previous := len(s.seqs), tape.None
	for i := range origins {
		if field := origins[i].seq; field != previous {
			s.seqs, previous = s.appendSeq(s.seqs, field), field
		}
	}
	return s.seqs[start:]
}

// longestSpacing is how far back a replaced time may be moved. A sample from further back has a clock of another kind.
const longestSpacing = 24 * time.Hour

// keepSpacing moves the replaced times of an array back from the time of receipt, so that they lie
// as far apart as the device's clock said. A weighing needs to see time pass.
func keepSpacing(samples []message.Sample, origins []origin, now message.Time) {
	var newest message.Time
	for i := range samples {
		if !samples[i].OwnTime {
			newest = max(newest, origins[i].clock)
		}
	}
	for i := range samples {
		age := newest.Sub(origins[i].clock)
		if !samples[i].OwnTime && origins[i].clock != 0 && age <= longestSpacing {
			samples[i].Time = max(now.Add(-age), 0)
		}
	}
}
