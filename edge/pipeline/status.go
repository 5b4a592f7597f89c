package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// stuckCommit is how long a commit may take before that is reported as a problem.
const stuckCommit = 5 * time.Second

// problemsOfOneCode is how many devices are named for one kind of problem.
const problemsOfOneCode = 5

// copiedFolderShown is for how long a copied folder is a problem.
const copiedFolderShown = 24 * time.Hour

var copiedFolder = message.Problem{
	Code: "data_dir_copied",
	Text: "The data folder is a copy. If it is older than what this gateway last sent, some minutes and meter readings count twice.",
	NextStep: "If you only moved the folder, nothing is wrong. If you restored a backup or an image, run " +
		"`weighbridge-backend history verify`, which names what was sent twice. A restart clears this notice.",
}

// Counters count from the start of the process.
type Counters struct {
	Samples   uint64 `json:"samples"`
	Events    uint64 `json:"events"`
	Forwarded uint64 `json:"forwarded"`
	Invalid   uint64 `json:"invalid"`
	// Resends were recognised and not counted again.
	Resends uint64 `json:"resends"`
	// Stalls counts the times that a publish had to wait for room.
	Stalls uint64 `json:"stalls"`
	// Unstorable counts what was dropped for lack of room, and reported in DATA_DROPPED.
	Unstorable uint64 `json:"unstorable"`
	// Missing counts the numbers in devices' seq that never arrived, as reported in DATA_DROPPED.
	Missing uint64 `json:"missing"`
	// UnmatchedReplies answered no command that was still waiting.
	UnmatchedReplies uint64 `json:"unmatched_replies"`
}

// Status is a snapshot of the pipeline.
type Status struct {
	Counters
	Devices int `json:"devices"`
	// DiskWait is how long the commit now under way has been in one call to the disk.
	DiskWait time.Duration     `json:"disk_wait"`
	Problems []message.Problem `json:"problems"`
}

// Status takes some tens of nanoseconds for each device.
func (p *Pipeline) Status() (status Status) {
	p.update(func() {
		now := p.parts.schedule.now
		status = Status{Counters: p.parts.counters, Devices: p.parts.devices.count()}
		if p.commitErr == nil {
			status.DiskWait = max(now.Mono-p.busySince, 0)
		}
		status.Problems = p.problemsLocked(now, status.DiskWait)
	})
	return status
}

func (p *Pipeline) problemsLocked(now message.Instant, diskWait time.Duration) (problems []message.Problem) {
	if p.commitErr != nil {
		problems = append(problems, message.Problem{
			Code:     "buffer_unwritable",
			Text:     fmt.Sprintf("Nothing can be stored, so nothing is acknowledged: %v.", p.commitErr),
			NextStep: "Free some space on the disk of data_dir, or check it for faults. Work resumes by itself.",
		})
	}
	if diskWait > stuckCommit {
		problems = append(problems, message.Problem{
			Code:     "disk_stuck",
			Text:     fmt.Sprintf("The disk has not finished a write for %s.", diskWait.Round(time.Second)),
			NextStep: "Look for storage errors in dmesg, and replace the card or drive if there are any.",
		})
	}
	if !now.Wall.Believable() {
		problems = append(problems, message.Problem{
			Code:     "clock_unset",
			Text:     fmt.Sprintf("The gateway's clock shows %s, so the times that it gives are flagged.", now.Wall),
			NextStep: "Set the clock, and turn on time synchronisation with: timedatectl set-ntp true",
		})
	}
	problems = append(problems, p.parts.devices.problems()...)
	if p.copied && now.Mono < copiedFolderShown {
		problems = append(problems, copiedFolder)
	}
	return problems
}

// problems lists what the reducers find wrong, by device. Of each code it names only the first few.
func (d *devices) problems() (listed []message.Problem) {
	type found struct {
		device string
		message.Problem
	}
	byCode := map[string][]found{}
	for _, each := range d.byID {
		for _, problem := range each.reducer.Problems(d.schedule.now) {
			byCode[problem.Code] = append(byCode[problem.Code], found{each.id, problem})
		}
	}
	for _, code := range slices.Sorted(maps.Keys(byCode)) {
		all := byCode[code]
		slices.SortStableFunc(all, func(a, b found) int { return cmp.Compare(a.device, b.device) })
		for _, each := range all[:min(len(all), problemsOfOneCode)] {
			each.Text = "Device " + each.device + ": " + each.Text
			listed = append(listed, each.Problem)
		}
		if len(all) > problemsOfOneCode {
			listed[len(listed)-1].Text += fmt.Sprintf(" There are %d more of this kind.", len(all)-problemsOfOneCode)
		}
	}
	return listed
}

// DeviceStatus is a snapshot of one device. Its counters count from the start of the process.
type DeviceStatus struct {
	ID string `json:"id"`
	message.DeviceState
	// Scale is set for a device that the gateway reads itself.
	Scale bool `json:"scale"`
	// Rate is its usual number of samples a second.
	Rate     float64           `json:"rate"`
	Samples  uint64            `json:"samples"`
	Invalid  uint64            `json:"invalid"`
	Problems []message.Problem `json:"problems,omitempty"`
	// Gone is why it was last disconnected, at GoneAt.
	Gone   string       `json:"gone,omitempty"`
	GoneAt message.Time `json:"goneat,omitempty"`
	// LastInvalid is why its last unreadable message was so, and InvalidAt when that came.
	LastInvalid string       `json:"lastinvalid,omitempty"`
	InvalidAt   message.Time `json:"invalidat,omitempty"`
	// Weigher and Rule are set only by Watch, and only for a scale.
	Weigher *weighing.Findings `json:"-"`
	Rule    weighing.Rule      `json:"-"`
}

// Devices lists every device that was heard or that the config names, by id.
func (p *Pipeline) Devices() (all []DeviceStatus) {
	p.update(func() {
		devices := p.parts.devices
		all = make([]DeviceStatus, 0, devices.count())
		for _, each := range devices.byID {
			if each != devices.self {
				all = append(all, each.status(p.parts.schedule.now))
			}
		}
	})
	slices.SortFunc(all, func(a, b DeviceStatus) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (d *device) status(now message.Instant) DeviceStatus {
	return DeviceStatus{
		ID:          d.id,
		DeviceState: d.reducer.State(now),
		Scale:       d.owner != "",
		Rate:        d.reducer.Rate(),
		Samples:     d.samples,
		Invalid:     d.invalid,
		Problems:    d.reducer.Problems(now),
		Gone:        d.gone,
		GoneAt:      d.goneAt,
		LastInvalid: d.lastInvalid,
		InvalidAt:   d.invalidAt,
	}
}

// Watch turns on or off the Observer's view of a device's samples and payloads, and gives its status.
func (p *Pipeline) Watch(id string, on bool) (status DeviceStatus, known bool) {
	p.Update(func(tx *Tx) {
		known = tx.Knows(id)
		if !known {
			return
		}
		watched := p.parts.devices.byID[id]
		watched.watched = on
		status = watched.status(tx.Now())
		if findings, isScale := watched.reducer.Weighing(); isScale {
			status.Weigher = &findings
			status.Rule = p.parts.devices.plan.Settings(id, watched.profile).Weighing.Rule
		}
	})
	return status, known
}
