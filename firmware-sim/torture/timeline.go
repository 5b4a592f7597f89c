package torture

import (
	"errors"
	"log"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// part is what a fault occupies.
type part string

const (
	partAgent        part = "agent"
	partDiskSpace    part = "disk space"
	partDiskSpeed    part = "disk speed"
	partUplink       part = "uplink"
	partDeviceLinks  part = "device link"
	partSubscription part = "subscription"
	partSerialLines  part = "serial line"
	partModbus       part = "Modbus line"
	partOPCUA        part = "OPC UA link"
	partQueue        part = "queue"
	partSiteLink     part = "site link"
	partDatabase     part = "database"
	// partAnything is out of order from the start of a round until all flows again after its last fault.
	partAnything part = "anything"
)

// linkLag is how long after a link's fault its connections may still be coming to an end.
const linkLag = time.Second

// timeline keeps the faults that last while further ones come, and when each part was out of order.
type timeline struct {
	log     *log.Logger
	lasting []lastingFault
	outages map[part][]truth.Outage
}

type lastingFault struct {
	part        part
	from, until time.Time
	mend        func() error
}

func newTimeline(log *log.Logger) *timeline {
	return &timeline{log: log, outages: map[part][]truth.Outage{}}
}

// begin starts a lasting fault. It ends an earlier one of the same part first.
func (t *timeline) begin(p part, length time.Duration, fault, mend func() error) error {
	if err := t.mend(p); err != nil {
		return err
	}
	from := time.Now()
	err := fault()
	t.lasting = append(t.lasting, lastingFault{part: p, from: from, until: time.Now().Add(length), mend: mend})
	return err
}

func (t *timeline) isBroken(parts ...part) bool {
	return slices.ContainsFunc(t.lasting, func(f lastingFault) bool { return slices.Contains(parts, f.part) })
}

func (t *timeline) mend(p part) error {
	return t.mendAll(func(f lastingFault) bool { return f.part == p })
}

func (t *timeline) mendDue() error {
	return t.mendAll(func(f lastingFault) bool { return time.Now().After(f.until) })
}

func (t *timeline) mendAll(which func(lastingFault) bool) (err error) {
	var kept []lastingFault
	for _, fault := range t.lasting {
		if !which(fault) {
			kept = append(kept, fault)
			continue
		}
		err = errors.Join(err, fault.mend())
		t.log.Printf("the %s is back to normal", fault.part)
		t.noteOutage(fault.part, fault.from, time.Now().Add(linkLag))
	}
	t.lasting = kept
	return err
}

func (t *timeline) noteOutage(p part, from, until time.Time) {
	t.outages[p] = append(t.outages[p], truth.Outage{From: message.TimeOf(from), Until: message.TimeOf(until)})
}

// outagesOf gives a list that the caller owns.
func (t *timeline) outagesOf(parts ...part) (outages []truth.Outage) {
	for _, p := range parts {
		outages = append(outages, t.outages[p]...)
	}
	return outages
}
