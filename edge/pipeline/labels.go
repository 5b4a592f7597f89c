package pipeline

import (
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// labelTakers has, for each reader, the scales that take labels from it.
type labelTakers map[string][]*device

// set replaces the readers that a scale takes labels from.
func (t labelTakers) set(scale *device, readers []string) {
	for _, reader := range scale.readers {
		t[reader] = slices.DeleteFunc(t[reader], func(other *device) bool { return other == scale })
		if len(t[reader]) == 0 {
			delete(t, reader)
		}
	}
	scale.readers = readers
	for _, reader := range readers {
		if reader != scale.id {
			t[reader] = append(t[reader], scale)
		}
	}
}

// offer shows a sample that a device has just counted to the scales that take labels from it.
func (t labelTakers) offer(reader *device, sample *message.Sample, now message.Instant, changed func(*device)) {
	if len(t) == 0 {
		return
	}
	for _, scale := range t[reader.id] {
		if scale.reducer.OfferLabels(reader.id, reader.reducer, sample, now) {
			changed(scale)
		}
	}
}
