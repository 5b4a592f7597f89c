package history

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestEachWeightIsInItsBin(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		step, exponent := []int64{1, 2, 5, 20}[chance.IntN(4)], -chance.Int32N(5)
		start, spread := chance.Int64N(10_000)-100, 1+chance.Int64N(1+chance.Int64N(3000))
		tallies := make([]tally, 1+chance.IntN(200))
		for i := range tallies {
			tallies[i] = tally{weight: message.Decimal{Coef: step * (start + chance.Int64N(spread)), Exp: exponent}, count: 1}
		}
		bins := histogramOf(tallies).Bins
		for _, bin := range bins {
			var want int64
			for _, one := range tallies {
				if one.weight.Cmp(bin.From) >= 0 && one.weight.Cmp(bin.To) < 0 {
					want++
				}
			}
			isWholeSteps := len(bins) == 1 || (bin.To.Coef-bin.From.Coef)%step == 0
			if bin.Count != want || !isWholeSteps || len(bins) > maxBins {
				t.Fatalf("with a step of %d, one of %d bins is %+v, and should count %d", step, len(bins), bin, want)
			}
		}
	}
}

func TestExtremeWeightsStillGetBins(t *testing.T) {
	for _, texts := range [][]string{{"0"}, {"0", "0.000"}, {"1e-30", "1e30"}, {"-5", "0.1234567890123456", "999999999999999999"}} {
		var tallies []tally
		for _, text := range texts {
			tallies = append(tallies, tally{weight: message.MustDecimal(text), count: 1})
		}
		var count int
		for _, bin := range histogramOf(tallies).Bins {
			count += int(bin.Count)
		}
		if count != len(texts) {
			t.Errorf("the bins of %v count %d", texts, count)
		}
	}
}

func TestTermsAreDrawnOnlyIfAllRunsAgree(t *testing.T) {
	run := func(target, unit string) Run {
		return Run{OrderTerms: message.OrderTerms{Target: new(message.MustDecimal(target)), Unit: unit}}
	}
	agreed, mixed := Distribution{Total: Total{Unit: "kg"}}, Distribution{Total: Total{Unit: "kg"}}
	agreed.takeTerms([]Run{run("500", "g"), run("0.5", "kg")})
	mixed.takeTerms([]Run{run("500", "g"), run("500", "kg")})
	if got := fmt.Sprint(agreed.Terms.Target.Float(), agreed.MixedTerms, mixed.Terms, mixed.MixedTerms); got != "0.5 false <nil> true" {
		t.Errorf("got %s", got)
	}
}
