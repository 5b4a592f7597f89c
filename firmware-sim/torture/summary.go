package torture

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
)

// Tally is what a round that passed has shown.
type Tally struct {
	// Samples were acknowledged. Copies are deliveries of a message after its first.
	Samples, Messages, Copies uint64
	// Readings were given out by meters with no acknowledgement, and Counted of them arrived.
	Readings, Counted uint64
	// Results counts commands, and Losses DATA_DROPPED messages.
	Results map[message.Status]uint64
	Losses  map[message.DropReason]uint64
}

func newTally() Tally {
	return Tally{Results: map[message.Status]uint64{}, Losses: map[message.DropReason]uint64{}}
}

// addMessages needs messages in which the judge has found nothing malformed.
func (t *Tally) addMessages(messages []judge.Message) {
	seen := map[string]bool{}
	for _, m := range messages {
		if seen[m.ID] {
			t.Copies++
			continue
		}
		seen[m.ID] = true
		t.Messages++
		switch m.Type {
		case message.TypeCommandResult:
			result, _ := judge.DataOf[message.CommandResult](m)
			t.Results[result.Status]++
		case message.TypeDataDropped:
			loss, _ := judge.DataOf[message.DataDropped](m)
			t.Losses[loss.Reason]++
		case message.TypeAggregate:
			t.Counted += meterStats(m).Count
		default:
		}
	}
}

func (t *Tally) add(other Tally) {
	t.Samples += other.Samples
	t.Messages += other.Messages
	t.Copies += other.Copies
	t.Readings += other.Readings
	t.Counted += other.Counted
	addCounts(t.Results, other.Results)
	addCounts(t.Losses, other.Losses)
}

func addCounts[Key comparable](total, more map[Key]uint64) {
	for key, count := range more {
		total[key] += count
	}
}

func (t Tally) String() string {
	return fmt.Sprintf("%d samples acknowledged, %d of %d unacknowledged readings counted, %d messages and %d copies; commands: %s; losses reported: %s",
		t.Samples, t.Counted, t.Readings, t.Messages, t.Copies, listCounts(t.Results), listCounts(t.Losses))
}

func listCounts[Key ~string](counts map[Key]uint64) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprint(counts[key], " ", key))
	}
	return cmp.Or(strings.Join(items, ", "), "none")
}

// summary prints each round as it ends, and adds up those that passed.
type summary struct {
	out   io.Writer
	began time.Time

	mu     sync.Mutex
	total  Tally
	passed []Round
	failed []int
}

func newSummary(out io.Writer) *summary {
	return &summary{out: out, began: time.Now(), total: newTally()}
}

func (s *summary) add(number int, round Round, tally Tally, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.failed = append(s.failed, number)
		fmt.Fprintf(s.out, "Round %d (%v) FAILED; its logs are in %s\n%v\n", number, round.Setup, round.Dir, err)
		return
	}
	fmt.Fprintf(s.out, "Round %d (%v) passed %d faults: %v\n", number, round.Setup, len(round.Faults), tally)
	s.passed = append(s.passed, round)
	s.total.add(tally)
}

func (s *summary) print() {
	byFault := map[Fault]int{}
	rounds := map[Feature]int{}
	faults := map[Feature]int{}
	all := 0
	for _, round := range s.passed {
		all += len(round.Faults)
		for _, fault := range round.Faults {
			byFault[fault]++
		}
		for _, feature := range round.Setup {
			rounds[feature]++
			faults[feature] += len(round.Faults)
		}
	}
	fmt.Fprintln(s.out, "\nROUNDS  FAULTS  WITH")
	for _, feature := range features() {
		fmt.Fprintf(s.out, "%6d  %6d  %s\n", rounds[feature], faults[feature], feature)
	}
	fmt.Fprintln(s.out)
	for _, fault := range slices.Sorted(maps.Keys(byFault)) {
		fmt.Fprintf(s.out, "%6d  %s\n", byFault[fault], fault)
	}
	fmt.Fprintf(s.out, "%6d  faults in the %d rounds that passed, in %v\n%v\n", all, len(s.passed), time.Since(s.began).Round(time.Second), s.total)
}
