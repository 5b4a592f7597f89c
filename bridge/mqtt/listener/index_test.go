package listener

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

func TestTheIndexFindsJustTheFiltersThatMatch(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	path := func(choices ...string) string {
		levels := make([]string, 1+random.IntN(4))
		for i := range levels {
			levels[i] = choices[random.IntN(len(choices))]
		}
		return strings.Join(levels, "/")
	}
	var x index
	var all []*subscription
	for range 3000 {
		if filter := path("a", "ä", "", "$a", "+", "+", "#"); mqtt.ValidFilter(filter) {
			all = append(all, &subscription{topics: filter})
			x.add(all[len(all)-1])
		}
		if len(all) > 100 {
			x.remove(all[0])
			all = all[1:]
		}
		topic := path("a", "ä", "", "$a")
		found := x.appendMatches(nil, topic)
		want := slices.DeleteFunc(slices.Clone(all), func(sub *subscription) bool { return !mqtt.Match(sub.topics, topic) })
		if len(found) != len(want) || slices.ContainsFunc(want, func(sub *subscription) bool { return !slices.Contains(found, sub) }) {
			t.Fatalf("%q found %d subscriptions, want %d", topic, len(found), len(want))
		}
	}
	for _, sub := range all {
		x.remove(sub)
	}
	if len(x.byFilter)+len(x.shapes)+x.size > 0 {
		t.Errorf("it still has %v and %v", x.byFilter, x.shapes)
	}
}

func BenchmarkIndexWithAWildcardFilterForEachDevice(b *testing.B) {
	var x index
	for device := range 4000 {
		x.add(&subscription{topics: fmt.Sprintf("+/scale%d/cmd", device)})
	}
	for b.Loop() {
		x.appendMatches(nil, "devices/scale7/raw")
	}
}
