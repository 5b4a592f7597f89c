package main

import (
	"fmt"
	"time"
	_ "time/tzdata" // A container may have no zones.

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
)

// filterFlags pick devices and a span of time.
type filterFlags struct {
	device, from, to, zone string
}

func newFilterFlags(command *cobra.Command, zonePurpose string) *filterFlags {
	f, flags := &filterFlags{}, command.Flags()
	flags.StringVar(&f.device, "device", "", "only this `DEVICE`, or SITE/GATEWAY/DEVICE with * for any")
	flags.StringVar(&f.from, "from", "", "from this `time` on, such as 2027-01-02 or 2027-01-02T06:00")
	flags.StringVar(&f.to, "to", "", "up to, and not including, this `time`")
	flags.StringVar(&f.zone, "zone", "UTC", "the time `zone` "+zonePurpose+", such as Europe/Berlin or Local")
	return f
}

func (f *filterFlags) parse() (filter history.Filter, zone *time.Location, err error) {
	if zone, err = time.LoadLocation(f.zone); err != nil {
		return filter, nil, fmt.Errorf("--zone: %.60q is not a time zone such as Europe/Berlin, UTC or Local", f.zone)
	}
	if filter.Gateway, filter.Device, err = parseDevice(f.device); err != nil {
		return filter, nil, fmt.Errorf("--device: %w", err)
	}
	if f.from != "" {
		if filter.From, err = archive.ParseTimeIn(f.from, zone); err != nil {
			return filter, nil, fmt.Errorf("--from: %w", err)
		}
	}
	if f.to != "" {
		if filter.To, err = archive.ParseTimeIn(f.to, zone); err != nil {
			return filter, nil, fmt.Errorf("--to: %w", err)
		}
	}
	return filter, zone, filter.Validate()
}
