package weighing

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

type scriptTest struct {
	settings     Settings
	script, want string
}

func runScripts(t *testing.T, tests map[string]scriptTest, flags ...message.Stability) {
	for name, test := range tests {
		for _, flag := range flags {
			t.Run(fmt.Sprint(name, " ", flag), func(t *testing.T) {
				r := newRig(t, test.settings)
				r.flag = flag
				r.play(test.script)
				r.expect(test.want)
			})
		}
	}
}

func TestLoadsGiveTheRulesAnswer(t *testing.T) {
	runScripts(t, map[string]scriptTest{
		"digits are kept":        {script: "0.000kg, 12.340kg, 0.000kg", want: "12.340kg"},
		"axle by axle":           {script: "0, 7020, 43020, 36000, 0", want: "43020"},
		"not yet ended":          {script: "0, 7020"},
		"there at first sight":   {script: "5.00, 0.00, 3.00, 0.00", want: "missed: taken for zero|3.00"},
		"half on at first sight": {script: "5.00, 7.00, 0.00", want: "7.00 ?zero|missed: taken for zero"},
		"a set step":             {Settings{Step: dec("0.005")}, "0, 0.100, 0, 0.105, 0, 0.055 for 2s, 0, 0.050 for 2s, 0", "0.105|0.055"},
		"minimum load":           {Settings{MinLoad: dec("5")}, "0.00, 4.99, 0.00, 5.01, 4.90", "5.01"},
		"minimum load over dirt": {Settings{MinLoad: dec("5")}, "3.00, 5.50, 3.00", "5.50 ?zero"},
		"round loads":            {script: "0, 500, 0, 1000, 0, 500, 0", want: "500|1000|500"},
		"round decimals":         {script: "0.000, 10.000, 0.000, 0.050, 0.000", want: "10.000|0.050"},
		"a few round values":     {script: "0.0, 5.0, 10.0, 5.0, 0.0, 10.0, 0.0", want: "10.0|10.0"},
		"round ramps":            {script: "every 100ms, 0.0" + strings.Repeat(", 1.0 for 0s, 2.0 for 0s, 3.0 for 0s, 4.0 for 2s, 2.0 for 0s, 0.0", 2), want: "4.0|4.0"},
		"fifty again and again":  {script: "0, 50, 0, 50, 0, 50, 0, 50, 0", want: "50|50|50|50"},
		"ten whole steps":        {script: "0, 5, 10, 0"},
		"zeros dropped":          {script: "0, 12.5, 0, 12.34, 0", want: "12.5|12.34"},
		"float dust":             {script: "0, 0.30000000000000004, 1.2e-30, 12.340000152587891, 0", want: "12.340000152587891"},
		"one finer reading":      {script: "0.03, 0.0312 for 10ms, 0.03, 5.03, 0.03, 4.03, 0.03", want: "5.03 ?zero|4.03 ?zero"},
		"negative":               {script: "0.00, -5.00, 0.00"},
		"unit changed mid-load":  {script: "0.00kg, 10.00kg, 22.05lb, 0.00lb, 3.00lb, 0.00lb", want: "10.00kg|3.00lb"},
		"unit changed between":   {script: "0.000kg, 1.000kg, 0.000kg, 0g, 15g, 0g, 900g, 0g", want: "1.000kg|900g"},
		"missing mid-load":       {script: "0.00, 5.00, null, 5.00, 0.00", want: "5.00"},
		"net for weight":         {script: "none net=0.00 tare=1.00, none net=5.00 tare=1.00, none net=0.00 tare=1.00", want: "5.00"},
		"glitches":               {script: "0.00, 99.00 for 10ms, 0.00, 5.00, 0.00 for 10ms, 5.00, 0.00", want: "5.00"},
		"an impact":              {script: "0.00, 30.00 for 50ms, 1.00, 0.00", want: "1.00"},
		"a moment higher":        {script: "0.00, 5.00, 9.00 for 280ms, 0.00", want: "5.00"},
		"topped up":              {script: "0.00, 9.80 for 20s, 10.00 for 3s, 0.00", want: "10.00"},
		"mud":                    {script: "0, 38400, 460, 14660, 460, 0", want: "38400|14660 ?zero"},
		"a tote stays":           {script: "0.00, 5.00, 1.00 for 4s, 6.00, 1.00, 0.00", want: "5.00|6.00 ?zero"},
		"tailgating":             {script: "0, 38400, 9000, 8000, 7000, 14200, 0", want: "38400|14200 ?not emptied"},
		"ringing":                {script: "0.00, 20.00, 0.00 for 50ms, 1.50 for 100ms, 0.00", want: "20.00"},
		"drift":                  {script: "0, 4, 8, 12, 16, 20, 24, 28, 24, 20, 16, 12, 8, 4, 0"},
		"a trickle":              {script: "0, 4, 8, 12, 16, 20, 24, 28, 0", want: "28"},
		"first":                  {Settings{Rule: First}, "0.00, 2.00, 5.00, 0.00, 3.00", "2.00|3.00"},
		"last":                   {Settings{Rule: Last}, "0.00, 2.00, 5.00, 1.00 for 4s, 4.00 for 1s, 0.00", "4.00"},
		"last by a step":         {Settings{Rule: Last}, "0.00, 9.99 for 9s, 10.00 for 2s, 0.00", "10.00"},
		"none":                   {Settings{Rule: None}, "0.00, 2.00, 0.00", ""},
		"long settle":            {Settings{Settle: time.Second}, "0.00 for 2s, 2.00, 0.00", "missed: never stable"},
		"average":                {Settings{Rule: Average}, "0.0" + strings.Repeat(", 48.0 for 50ms, 50.0 for 50ms, 52.0 for 50ms", 20) + ", 0.0", "50.0 ?restless"},
		"litter stays":           {Settings{Rule: Average}, "0.0 for 2s" + strings.Repeat(", 48.0 for 50ms, 50.0 for 50ms, 52.0 for 50ms", 100) + ", 5.0 for 4s", "49.9"},
		"two items on a belt":    {Settings{Rule: Conveyor}, "0, 500, 0, 500 for 1s, 0, 500, 400, 0", "500|500 ?long|missed: never stable"},
		"a dusty belt":           {Settings{Rule: Conveyor}, "0.0, 5.0, 505.0, 5.0", "500.0 ?zero"},
		"silo":                   {Settings{Rule: Silo}, "9000, 9001, 7001, 7011, 9500", "9001 to 7001 by -2000|7011 to 9500 by 2489"},
		"a leaking silo":         {Settings{Rule: Silo}, "900, 892, 884, 876", "900 to 876 by -24 ?gradual"},
		"overload":               {script: "0, 7020, 99999 overload, 9040, 0, null overload, 0", want: "missed: overload|missed: overload"},
		"overload on impact":     {script: "0, null overload for 50ms, 5060, 0", want: "5060"},
		"underload":              {script: "0, 5060, null underload", want: "5060"},
		"fault":                  {script: "0, null fault, 0, 812, null fault, 0, 500, null fault, 500, 0", want: "missed: fault|500"},
		"on change":              {script: "every 5s, 0, 8.2, 0, 12.6, 0", want: "8.2|12.6"},
		"a slow gap":             {script: "every 1s, 0.0 for 5s, 8.2 for 4s, 0.0, 12.6 for 4s, 0.0 for 2s", want: "8.2|12.6"},
		"silence after the last": {script: "0.0, 8.2, every 5s, 0.0", want: "8.2"},
	}, message.Stable, message.StabilityUnknown)
}

func TestTheScalesFlagIsBelieved(t *testing.T) {
	runScripts(t, map[string]scriptTest{
		"never stable":         {script: "0.00, 7.00 moving for 3s, 0.00", want: "missed: never stable"},
		"unless ignored":       {Settings{IgnoreFlag: true}, "0.00, 7.00 moving for 3s, 0.00", "7.00"},
		"briefly stable":       {script: "0.00, 7.10 moving, 7.00 for 100ms, 6.00 moving, 0.00", want: "7.00 ?brief"},
		"brief, after a blow":  {script: "0.00, 12.00 moving for 200ms, 7.10 moving for 2s, 7.00 for 100ms, 0.00", want: "7.00 ?brief"},
		"a brief axle":         {script: "0, 38400 moving for 2s, 7200 for 100ms, 0", want: "missed: never stable"},
		"drift without a rest": {script: "0, 2 moving, 4 moving, 6 moving, 8 moving, 10 moving, 12 moving, 14 for 2s, 12, 9, 6, 3, 0"},
		"an axle at rest":      {script: "0, 7200, 38400 moving for 2s, 0", want: "missed: never stable"},
		"was higher":           {script: "0.0, 78.0 moving for 5s, 20.0, 0.0", want: "20.0"},
		"a slow scale":         {script: "every 2s, 0.0, 0.0, 31.0 moving, 25.5, null moving, 0.0", want: "25.5"},
		"slow, at once":        {Settings{Rule: First}, "every 500ms, 0.0, 0.0, 31.0 moving, 25.5", "25.5"},
		"a few steps up":       {script: "0.00, 12.34 for 2s, 12.39, 0.00", want: "12.39"},
	}, message.Stable)
}

func TestRestsWithoutAFlag(t *testing.T) {
	runScripts(t, map[string]scriptTest{
		"braking and pulling away": {script: "0.00, 49.38, 48.66 for 20s, 48.91, 0.00", want: "48.66 ?was higher"},
		"a push comes between":     {script: "0, 3406 for 1s, 14000 for 200ms, 3263 for 5s, 0", want: "3406"},
		"two slow readings":        {script: "every 2s, 0.0 for 20s, 8.2 for 4s, 0.0 for 4s", want: "8.2 ?brief"},
		"one slow reading":         {script: "every 2s, 0.0 for 60s, 8.2, 0.0 for 4s", want: "missed: never stable"},
		"never at rest":            {script: "every 100ms, 0.0 for 3s" + strings.Repeat(", 49.0 for 200ms, 50.0 for 200ms, 51.0 for 200ms", 5) + ", 0.0", want: "50.0 ?restless"},
	}, message.StabilityUnknown)
}

func TestTheStepIsProvedByFlicker(t *testing.T) {
	for _, step := range []string{"20", "20.000", "44.0925"} {
		r := newRig(t, Settings{})
		r.play("0" + strings.Repeat(", "+step+" for 10ms, 0", 3) + ", " + step + " for 5s, 0")
		r.expect("")
		if got := r.scale.Findings(&r.settings).Step; math.Abs(got-dec(step).Float()) > 1e-9 {
			t.Errorf("step %g, want %s", got, step)
		}
	}
}

// playNoisy sends each level for three seconds at 10 Hz, with noise.
func (r *rig) playNoisy(random *rand.Rand, format string, sigma float64, levels ...float64) {
	r.flag = message.StabilityUnknown
	for _, level := range levels {
		for range 30 {
			r.say(fmt.Sprintf(format, level+random.NormFloat64()*sigma))
			r.wait(100 * ms)
		}
	}
}

func (r *rig) expectWeights(tolerance float64, want ...float64) {
	r.Helper()
	got, missed := r.weights()
	isRight := len(got) == len(want) && missed == 0
	for i := 0; isRight && i < len(got); i++ {
		isRight = math.Abs(got[i]-want[i]) <= tolerance*margin
	}
	if !isRight {
		r.Errorf("weights %v and %d missed, want %v within %g", got, missed, want, tolerance)
	}
}

func TestBareLoadCells(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		for _, format := range []string{"%.2f", "%v"} {
			empty := newRig(t, Settings{})
			empty.playNoisy(random, format, 0.05, make([]float64, 200)...)
			empty.expectWeights(0)

			bench := newRig(t, Settings{})
			bench.playNoisy(random, format, 0.05, 0.3, 12.34, 0.3, 56.78, 0.3)
			bench.expectWeights(0.1, 12.34, 56.78)

			silo := newRig(t, Settings{Rule: Silo})
			silo.playNoisy(random, format, 1, 3147, 3147, 2980, 2800)
			silo.expectWeights(2, 2980, 2800)

			clamped := newRig(t, Settings{Rule: First})
			clamped.play("0.0 for 2s")
			clamped.playNoisy(random, format, 0.004, 12.34)
			clamped.expectWeights(0.01, 12.34)
		}
	}
}

func TestACoarseConvertersFlickerIsNoLoad(t *testing.T) {
	r, random := newRig(t, Settings{}), rand.New(rand.NewPCG(1, 1))
	r.flag = message.StabilityUnknown
	for i := range 9000 {
		counts := math.Round(float64(i/3000%2*238) + 0.4*random.NormFloat64())
		r.say(fmt.Sprintf("%.3f", counts*2.801+0.012*float64(random.IntN(50)/49)))
		r.wait(ms)
	}
	r.expectWeights(0.1, 238*2.801)
}

func TestWeighingCarriesItsDetails(t *testing.T) {
	r := newRig(t, Settings{})
	r.play(strings.ReplaceAll("0.000kg, 2.000kg truck:t for 10ms, 2.000kg lot:a, 12.340kg lot:b, 7.000kg, 0.000kg lot:c", "kg", "kg tare=1.200kg"))
	const want = `{"net":12.340,"gross":13.540,"tare":1.200,"unit":"kg","labels":{"lot":"b","truck":"t"},"firststable":2.000,"laststable":7.000}`
	outcome := r.outcomes[0]
	if got, _ := json.Marshal(outcome.Data); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if outcome.Began.Sub(noon) != 500*ms || outcome.Settled.Sub(noon) != 1300*ms || outcome.Time.Sub(noon) != 2000*ms {
		t.Errorf("began %s, settled %s and left %s", outcome.Began, outcome.Settled, outcome.Time)
	}
}

func TestResultsOfTheScaleItself(t *testing.T) {
	runScripts(t, map[string]scriptTest{
		"each":    {Settings{Rule: Each}, "every 1s, 2.50 for 2s, null overload, 0.00, 3.00 moving", "2.50|2.50|missed: overload|missed: never stable"},
		"minimum": {Settings{Rule: Each, MinLoad: dec("1")}, "every 1s, 0.02, 2.50", "2.50"},
		"copies":  {Settings{Rule: Each, Settle: time.Second}, "every 100ms, 2.50, every 3s, 2.50, 2.50, 2.60", "2.50|2.50|2.60"},
		"printed": {Settings{Rule: Each}, "every 1s, 2.50 printed, 2.60, 2.70 printed", "2.50|2.70"},
		"print":   {Settings{Rule: Print}, "0.00, 5.00, 5.00 printed for 10ms, 5.00, 0.00", "5.00"},
	}, message.Stable)
}

func TestProblemsNameWhatIsWrong(t *testing.T) {
	for name, test := range map[string]scriptTest{
		"working":           {script: "0.00" + strings.Repeat(", 5.00, 0.00", 9)},
		"a muddy scale":     {script: "460" + strings.Repeat(", 38460, 460", 9)},
		"results":           {script: "every 2s, 501, 499, 503, 500, 502", want: "never_empty"},
		"a vessel":          {script: "every 1s, 0, 0, 900 for 61m", want: "endless_load"},
		"minimum too high":  {Settings{MinLoad: dec("50")}, "0.00" + strings.Repeat(", 5.00, 0.00", 3), "no_weighings"},
		"wired backwards":   {script: "0.00" + strings.Repeat(", -5.00, 0.00", 3), want: "no_weighings"},
		"never flags":       {script: "0.00" + strings.Repeat(", 5.00 moving, 0.00", 3), want: "missed_weighings"},
		"mended":            {script: "0.00" + strings.Repeat(", 5.00 moving, 0.00", 3) + ", 5.00, 0.00"},
		"no weight":         {script: "none gross=5 tare=1", want: "no_weight"},
		"copies of results": {Settings{Rule: Each}, "every 100ms, 501 for 400ms, 499 for 400ms", "repeated_results"},
		"equal packs":       {Settings{Rule: Each}, "every 2s, 500 for 20s", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.settings)
			r.play(test.script + ", restart")
			r.expectProblems(strings.Fields(test.want)...)
		})
	}
}

func TestALoadAcrossTwoTimelinesIsReportedOnce(t *testing.T) {
	for name, test := range map[string]struct{ past, present, want string }{
		"ends in the present": {"0.00, 5.00", "7.00, 0.00", "7.00"},
		"rests in the past":   {"0.00, 7.00", "5.00, 0.00", "7.00"},
		"gone by now":         {"0.00, 7.00", "0.00, 3.00, 0.00", "3.00|7.00"},
		"began in between":    {"0.00", "5.00, 0.00", "5.00"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Settings{})
			r.play(test.past)
			r.scale.PresentArrived()
			r.play(test.present + ", restart")
			r.scale.EndPast(r.call())
			r.expect(test.want)
		})
	}
}

func TestAChangeOfRuleLosesNoLoad(t *testing.T) {
	r := newRig(t, Settings{})
	r.play("0.00, 5.00")
	r.settings.Rule = Silo
	r.play("5.00, 7.00")
	r.expect("5.00|5.00 to 7.00 by 2.00")
}

func TestFlushReportsTheLoadThatIsOn(t *testing.T) {
	r := newRig(t, Settings{})
	r.play("0.00, 5.00")
	if settled, ok := r.scale.Pending(); !ok || settled.Sub(noon) != 790*ms {
		t.Errorf("pending %t since %s", ok, settled)
	}
	r.scale.Flush(r.call())
	r.expect("5.00")
}
