package recording

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

// samplesIn gives each sample as its time after the first, and its fields.
func samplesIn(text string, format Format) (string, error) {
	var found []string
	var start message.Time
	_, err := read(strings.NewReader(text), format, func(s *message.Sample) {
		if found == nil {
			start = s.Time
		}
		found = append(found, fmt.Sprint(s.Time.Sub(start), " ", s))
	})
	return strings.Join(found, "|"), err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain, inKg = "0s weight 0.0|500ms weight 1234.5", "0s weight 0.0 kg|500ms weight 1234.5 kg"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("time\tweight\r\n0\t0.0\r\n0.5\t1234.5\r\n")
	for name, test := range map[string]struct {
		text, want string
		format     Format
	}{
		"plain":            {text: "seconds,value\n0,0.0\n0.5,1234.5\n", want: plain},
		"no headings":      {text: "1574411531.25,0.0\n1574411531.75,1234.5", want: plain},
		"spaces":           {text: "  0   0.0\r  0.5 1234.5\r", want: plain},
		"UTF-16":           {text: utf16, want: plain},
		"titles":           {text: "\ufeffLine 3 log\n\n# a note\nTime (ms),Net weight [kg]\n0,0.0\n,\n\nTime (ms),Net weight [kg]\n500,1234.5\n", want: inKg},
		"German":           {text: "Datum;Uhrzeit;Gewicht (kg)\r\n31.12.2026;23:59:59,75;0,0\r\n01.01.2027;00:00:00,25;1.234,5\r\n", want: inKg},
		"American":         {text: "Weight,Timestamp\n0.0 kg,1/2/2027 11:59:59.5 AM\n\"1,234.5 kg\",1/2/2027 12:00:00 PM\n", want: inKg},
		"zones":            {text: "ts,temp,weight,unit\n2027-01-02T04:38:00Z,20,0.0,kg\n2027-01-02 05:38:00.5+01:00,20,1234.5,kg\n", want: inKg},
		"past midnight":    {text: "23:59:59.5,0.0\n00:00:00,1234.5\n", want: plain},
		"minutes only":     {text: "59:59.5,0.0\n00:00.0,1234.5\n", want: plain},
		"spreadsheet date": {text: "time,weight\n46389.5,0.0\n46389.500005787,1234.5\n", want: plain},
		"no times":         {text: "0,0\n1234,5\n", format: Format{Rate: 2, Decimal: ','}, want: plain},
		"chosen columns":   {text: "n,a,b,c\n7,0,9,0.0\n8,500,9,1234.5\n", format: Format{Column: "C", TimeColumn: "2", TimeUnit: time.Millisecond, Unit: "kg"}, want: inKg},
		"error first":      {text: "weight\n#N/A\n# a note\n1234.5\n", format: Format{Rate: 2}, want: "0s weight missing|500ms weight 1234.5"},
		"flags and gaps": {
			text: "t,weight,tare,stable\n0,−1.20,1.20,TRUE\n1,NaN,1.20,0\n2,OL,,\n",
			want: "0s weight -1.20, tare 1.20, stable|1s weight missing, tare 1.20, moving|2s weight missing, tare missing, overload",
		},
		"watch": {
			text: `{"unit":"kg","times":[],"values":[]}` + "\n" + `{"unit":"kg","times":[1798864680000,1798864680500],"values":[1.20,null],"stable":[true,null],"conditions":["","overload"]}`,
			want: "0s weight 1.20 kg, stable|500ms weight missing, overload",
		},
	} {
		got, err := samplesIn(test.text, test.format)
		if got != test.want || err != nil {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, test.want)
		}
	}
}

func TestWhatIsUnreadableOrAmbiguousIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "no rows of numbers",
		"PK\x03\x04\x00":                       "not text",
		"t,weight\n0,1\n1,abc\n":               `line 3: "abc" is not a weight`,
		"t,weight\nnever,1\n1,2\n":             "line 2: the time",
		"t,weight\n0,1\n1\n2,3\n":              "line 3: \"1\" has too few cells",
		"t,weight\n0,1\n1,2,5\n":               "line 3: \"1,2,5\" has too many cells",
		"t,weight\n0,1\n#DIV/0!,2\n":           "line 3: the time",
		"t,weight\n9,1\n3,2\n":                 "line 3: the time \"3\" is before",
		"t;weight\n0;0\n1;38.400\n":            "line 3: \"38.400\" may have decimals or thousands",
		"t;weight\n0;0,5\n1;38.4\n":            "line 3: \"38.4\" is not a number such as 12,5",
		"time,weight\n0,1\n100,2\n200,3\n":     "--time-unit",
		"weight\n1\n2\n":                       "--rate",
		"time,a,b\n0,1,2\n":                    `--column and one of "time", "a", "b"`,
		"time,weight\n14:30,1\n":               "has no seconds",
		"t,weight,stable\n0,1,perhaps\n":       "line 2: \"perhaps\" is not a stable flag",
		`{"times":[1],"values":[1]}` + "\n{\n": "line 2: it is not a line of",
	} {
		_, err := samplesIn(text, Format{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestAColumnWithoutWeightsIsNamed(t *testing.T) {
	_, err := Weigh(strings.NewReader("t,weight\n0,\n1,\n"), Format{}, aggregate.Weighing{})
	if err == nil || !strings.Contains(err.Error(), `weights in column "weight"`) {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("Datum;Uhrzeit;Gewicht (kg)\n31.12.2026;23:59:59,75;\"0,0\"\n")
	f.Add("t,weight,tare,stable\n0,0,0,1\n1,50,0,1\n2,0,0,1\n")
	f.Add(`{"times":[1,2],"values":[1,null],"tares":[1]}`)
	f.Fuzz(func(t *testing.T, text string) {
		result, err := Weigh(strings.NewReader(text), Format{}, aggregate.Weighing{})
		if err == nil {
			err = errors.Join(result.Print(io.Discard), result.WriteSVG(io.Discard, ""))
			if err != nil {
				t.Fatal(err)
			}
		}
	})
}

// record gives five loads of a simulated scale as CSV.
func record(scale physics.Scale, interval time.Duration, row func(physics.Reading) string) *bytes.Reader {
	text := bytes.NewBufferString("seconds,weight (" + scale.Unit + "),stable\n")
	for at := time.Duration(0); at < scale.IdleAfter(5*scale.Cycle); at += interval {
		fmt.Fprintf(text, "%.3f,%s\n", at.Seconds(), row(scale.At(at)))
	}
	return bytes.NewReader(text.Bytes())
}

func unflagged(r physics.Reading) string { return r.Net.String() + "," }

func TestTheReportAndDrawingShowEachLoad(t *testing.T) {
	scale := physics.Truck(1)
	result, err := Weigh(record(scale, 10*time.Millisecond, unflagged), Format{}, aggregate.Weighing{})
	if err != nil {
		t.Fatal(err)
	}
	var report, drawing strings.Builder
	err = errors.Join(result.Print(&report), result.WriteSVG(&drawing, "<a&b>\x1b"), xml.Unmarshal([]byte(drawing.String()), new(struct{})))
	if err != nil {
		t.Fatal(err)
	}
	for _, load := range scale.Loads(scale.IdleAfter(5 * scale.Cycle)) {
		if !strings.Contains(report.String(), "weighed  "+load.Weight.String()+" kg") || !strings.Contains(drawing.String(), ">"+load.Weight.String()+"<") {
			t.Errorf("%s is missing from the drawing, or from\n%s", load.Weight, &report)
		}
	}
	if !strings.Contains(report.String(), "step           20 kg") || strings.Count(drawing.String(), `<rect class="load"`) != 5 {
		t.Errorf("the step or the loads are not shown:\n%s", &report)
	}
}

func TestSuggestionsFitTheScale(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	restless := func(r physics.Reading) string {
		return fmt.Sprintf("%.3f,", r.Net.Float()*(1+0.04*random.NormFloat64()))
	}
	for want, file := range map[string]*bytes.Reader{
		"rule: highest\n  min_load: 2000 kg": record(physics.Truck(1), 100*time.Millisecond, unflagged),
		"rule: conveyor":                     record(physics.Conveyor(1), 10*time.Millisecond, unflagged),
		"rule: silo":                         record(physics.Silo(1), 100*time.Millisecond, unflagged),
		"rule: average":                      record(physics.Platform(1), 50*time.Millisecond, restless),
		"rule: each":                         bytes.NewReader([]byte("seconds,weight,stable\n0,501,1\n2,499,1\n4,503,1\n6,500,1\n8,502,1\n")),
		"ignore_flag: true":                  record(physics.Platform(1), 100*time.Millisecond, func(r physics.Reading) string { return r.Net.String() + ",0" }),
	} {
		var out strings.Builder
		result, err := Weigh(file, Format{}, aggregate.Weighing{})
		if err == nil {
			err = Suggest(&out, file, Format{}, aggregate.Weighing{}, result)
		}
		if err != nil || !strings.Contains(out.String(), want) || !strings.Contains(out.String(), "5 weighings") {
			t.Errorf("want five weighings and %q, got %v%s", want, err, &out)
		}
	}
}

func TestWholeSecondTimesGiveTheSameWeight(t *testing.T) {
	text := "seconds,weight\n"
	for i := range 80 {
		weight := map[bool]string{true: "10.000", false: "0.000"}[i >= 29 && i < 60]
		if i == 29 || i == 30 {
			weight = "14.000"
		}
		text += fmt.Sprint(i/10, ",", weight, "\n")
	}
	result, err := Weigh(strings.NewReader(text), Format{}, aggregate.Weighing{Rule: weighing.Highest})
	if err != nil || len(result.Events) != 1 || describe(result.Events[0].Data).weight.String() != "10.000" {
		t.Errorf("got %+v, %v", result.Events, err)
	}
}

func BenchmarkWeigh(b *testing.B) {
	file := record(physics.Truck(1), 10*time.Millisecond, unflagged)
	b.SetBytes(file.Size())
	for b.Loop() {
		_, err := Weigh(io.NewSectionReader(file, 0, file.Size()), Format{}, aggregate.Weighing{})
		if err != nil {
			b.Fatal(err)
		}
	}
}
