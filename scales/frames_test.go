package scales_test

import (
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/custom"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// frameCases pairs bytes with how each frame in them reads, without the text in brackets.
var frameCases = map[string][][2]string{
	"mt-sics": {
		{"S S     41.250 kg\r\n", "41.250 kg net stable"},
		{"S D    -0.0031 g\r\n", "-0.0031 g net moving"},
		{"S S  -2:03.5 lb:oz\r\n", "-35.5 oz net stable"},
		{"S +\r\nS -\r\nS I\r\n", "overload|underload|busy"},
		{"S S   Error 3t\r\n", "error"},
		{"TI S      7.125 kg\r\n", "ack stable tare 7.125"},
		{"T +\r\nZ -\r\nTAC I\r\nEL\r\n", "error|error|busy|error"},
		{"I4 A \"77 01\"\r\n", "ack"},
		{"S     41.250 kg\r\n", "invalid"},
		{"S S     41.2\r\n", "invalid"},
		{"S S     41.250 k\r\n", "invalid"},
		{"S S      1e+03 kg\r\n", "invalid"},
		{"S S     4S D     17.500 kg\r\n", "17.500 kg net moving"},
	},
	"kcp": {{"S S      88.10 g\r\n", "88.10 g net stable"}},
	"kcp/kern-print": {
		{"      -61.07 g  \r\n", "-61.07 g stable"},
		{"M      61.07 g  \r\n", "61.07 g stable"},
		{"       61.07\r\n", "61.07 moving"},
		{"61.07 g  \r\n", "invalid"},
		{"       Error\r\n", "error"},
		{"=Overload=\r\n   =Underload=  \r\n", "overload|underload"},
	},
	"toledo-continuous/no-checksum": {
		{"\x02,1 004410000150\r", "44.10 kg net stable tare 1.50"},
		{"\x02+*     75     0\r", "-7.5 lb gross moving tare 0.0"},
		{"\x02<0\"001905000000\r", "19.05 t gross stable tare 0.00"},
		{"\x02,4 999999000000\r\x02,6 000000000000\r\x02,p 000000000000\r", "overload|underload|busy"},
		{"\x02)0 001250000000\r", "error"},
		{"\x02,0 004410\r", "invalid"},
		{"\x02,0 0044\x0010000000\r", "invalid"},
	},
	"toledo-continuous/checksum": {
		{"\x02,0 004410000000\r,", "44.10 kg gross stable tare 0.00"},
		{"\x02,0 004510000000\r,", "invalid"},
		{"\x02,0 004410000000\r\x02,0 004410000000\r,", "invalid|44.10 kg gross stable tare 0.00"},
	},
	"toledo-continuous/keli-sum":          {{"\x02,0 004410000000\r\xc7", "44.10 kg gross stable tare 0.00"}},
	"toledo-continuous/short-no-checksum": {{"\x02*1 000412\r", "412 kg net stable"}},
	"toledo-continuous": {
		{"\x02*0 000412\r\x02*0 000413\r", "412 kg gross stable|413 kg gross stable"},
		{strings.Repeat("\x02,0 004410000000\r,", 3) + "\x02,0 004410000000\r\x02", strings.Repeat("44.10 kg gross stable tare 0.00|", 3) + "invalid"},
	},
	"sbi": {
		{"-   17.042 g  \r\n", "-17.042 g stable"},
		{"G#    +    310.5    \r\n", "310.5 gross moving"},
		{"+   48.2[7]g  \r\n", "48.27 g stable"},
		{"T1    +    12.00 g  \r\n", "ack stable tare 12.00"},
		{"Stat       High     \r\n      L       \r\nStat        OFF     \r\n", "overload|underload|busy"},
		{"   Err 101    \r\nStat     DIS.ERR    \r\n", "error|error"},
		{"0038401277\r\nQUINTIX224-1S\r\n", "ack|ack"},
		{"   17.042 g  \r\n7.042 g  \r\n042    \r\n", "invalid|invalid|invalid"},
	},
	"and": {
		{"ST,-0004.120 kg\r", "-4.120 kg stable"},
		{"ST,+120.00001  g\r\n", "120.00001 g stable"},
		{"QT,+00000250 PC\r\n", "250 PC stable"},
		{"US,+00077,31  g\r\n", "77.31 g moving"},
		{"OL,-9999999E+19\r\nOL,+999999.9  g\r\n", "underload|overload"},
		{"PT,+00020.00  g\r\n", "ack tare 20.00"},
		{"EC,E07\r\nEC,E02\r\n\x06\r\n", "error|busy|ack"},
		{"ST,+0077.31  g\r\n1234567\r\n", "invalid|invalid"},
	},
	"st-gs": {
		{"ST,NT,-  14.20KG\r\n", "-14.20 kg net stable"},
		{"US,GS   615.0g  \r\n", "615.0 g gross moving"},
		{"07ST,NT,   -3.25,lb\r\n", "-3.25 lb net stable"},
		{"@07ST,N,+0003,25 kg\r\n", "3.25 kg net stable"},
		{"ST,GS,\n\x8d,00061.50 kg\r\n", "61.50 kg gross stable"},
		{"ST,TR,+0000.80kg\r\n", "ack stable tare 0.80"},
		{"OL,GS,-   .   kg\r\nLO,GS,+   .   kg\r\nTL,GS,    10.0,kg\r\n", "underload|overload|error"},
		{"ST,VL,   5.001,mV\r\nST,GS,+  14.2\r\nST,GS,+14kg\r\n", "invalid|invalid|invalid"},
	},
	"radwag": {
		{"SU   -   14.007 g  \r\n", "-14.007 g stable"},
		{"?      920.1 kg \r\n", "920.1 kg moving"},
		{"SUI^      0.000 kg \r\n", "overload"},
		{"TO        3.000 kg \r\nOT     3.000 kg  \r\n", "ack stable tare 3.000|ack tare 3.000"},
		{"T A\r\nT D\r\nT E\r\nUT I\r\n", "ack|ack|error|busy"},
		{"   14.007 g  \r\n", "invalid"},
	},
	"ohaus": {
		{"- 12.905 lb   ?N\r\n", "-12.905 lb net moving"},
		{"      77.10 g   B/G 08:15:00\r\n", "77.10 g gross stable"},
		{"    3:04.25 lb:oz  NET\r\n", "52.25 oz net stable"},
		{"   0.150 kg    T\r\n  90.150 kg TOTAL\r\n", "ack stable tare 0.150|ack"},
		{"2.905 lb    N\r\n  12.9\r\n", "invalid|invalid"},
	},
	"sma": {
		{"\n 2NM     -30.25lb \r", "-30.25 lb net moving"},
		{"\n 1G      2:06.5l/o\r", "38.5 oz gross stable"},
		{"\nT1G  ----------kg \r\nI1G  ----------kg \r\ne1G       1.000kg \r", "error|error|busy"},
		{"\nMOD:X 12\r", "ack"},
		{"30.25lb \r\n 1G      30.2\r", "invalid|invalid"},
	},
	"rice-lake": {
		{"\x02-   48.5LNZ\r", "-48.5 lb net stable"},
		{"\x02   31240kgGM\r\n", "31240 kg gross moving"},
		{"\x02  OVERFLLGO\r\n\x02-    900KGO\r\n", "overload|underload"},
		{"\x02    48.5LGH\r\n", "busy"},
		{"   48.5LN \r\n", "invalid"},
	},
	"toledo-8217": {
		{"\x0207.85N\r", "7.85 net stable"},
		{"\x02?a\r\x02?f\r\x02?d\r", "busy moving|overload|underload"},
		{"\x02?H\r\x02?\x10\r\x02?p\r", "error|error|ack stable"},
		{"W\x02.85\r", "invalid|invalid"},
	},
	"nci": {
		{"\n007.85LB\r\nS00\r\x03", "7.85 lb stable"},
		{"W\r\n -0.410kg\r\n1p4\r\x03", "-0.410 kg net moving"},
		{"\n 4lb 11.5oz\r\n00\r\x03", "75.5 oz stable"},
		{"\n^^^^^^lb\r\n00\r\x03\n______lb\r\n00\r\x03\n------lb\r\n00\r\x03", "overload|underload|error"},
		{"\nS20\r\x03\nS08\r\x03\nS0p8\r\x03", "ack stable|error|error"},
		{"85LB\r\nS00\r\x03\n007.85LB\r\nS0\r\x03", "invalid|invalid"},
	},
	"xk3190": {
		{"\x02-012345" + "2" + "1E\x03", "-123.45"},
		{"\x02-012346" + "2" + "1E\x03", "invalid"},
		{"WN-01.250kg20\r\n", "-1.250 kg net"},
		{"=05.2100-", "error"},
		{"51.0700=", "error"},
		{"wn012.500kg\r\nww012.500kg\r\nwn-001.500lb\r\nwt001.000kg\r\n", "12.500 kg net|12.500 kg gross|-1.500 lb net|ack tare 1.000"},
		{"ww012.500k\r\nww012.50000\r\nw012.500kg\r\n", "invalid|invalid|invalid"},
	},
	"xk3190/command":  {{"\x02BC+000150" + "1" + "1F\x03", "ack tare 15.0"}},
	"xk3190/reversed": {{"100-=05.2100-=5.21=05.21000", "invalid|-12.50|invalid|12.50"}},
	"xk3190/a9":       {{"51.0700=51.070-=", "70.15|-70.15"}, {"=05.2100-=05.2100=", "-12.50|invalid"}},
	"reader": {
		{"0004512345\r\n", "read"},
		{"NoRead\r?\r\n  \r\n\x02A\x03", "ack|ack|ack|read"},
		{"12\x0034\r12\x0734\r", "invalid|invalid"},
	},
	"xk3190/forward": {{"=-0012.50", "-12.50"}},
	"custom": {
		{"W=-4.20 kg;T=1.00;M\n", "-4.20 kg moving tare 1.00"},
		{"OVER\r\nOK\r\nNO\r\n", "overload|ack|error"},
		{"W=nan kg;T=1.00;S\r\n4.20 kg;T=1.00;S\r\n", "invalid|invalid"},
	},
}

// decodeIn feeds the bytes in reads of the sizes that next gives.
func decodeIn(t testing.TB, config scales.Config, data []byte, next func() int) (frames []wire.Frame) {
	protocol, err := config.NewProtocol()
	servertest.Must(t, err)
	decoder := wire.NewDecoder(protocol, func(_ []byte, frame wire.Frame) { frames = append(frames, frame) })
	for len(data) > 0 {
		size := min(next(), len(data))
		decoder.Feed(data[:size])
		data = data[size:]
	}
	decoder.Flush()
	return frames
}

func readings(t testing.TB, config scales.Config, data string) string {
	var texts []string
	for _, frame := range decodeIn(t, config, []byte(data), func() int { return len(data) }) {
		frame.Text = ""
		texts = append(texts, frame.String())
	}
	return strings.Join(texts, "|")
}

func TestFrames(t *testing.T) {
	for dialect, cases := range frameCases {
		for _, each := range cases {
			data, want := each[0], each[1]
			spoilt := map[string]string{"as sent": data, "behind noise": "\x00\x7f\x80" + data}
			if dialect == "reader" {
				spoilt["behind noise"] = "\x00\x7f" + data
			} else if !strings.ContainsFunc(data, func(char rune) bool { return char > 0x7F }) {
				withParity := []byte(data)
				for i, char := range withParity {
					withParity[i] |= byte(bits.OnesCount8(char)) << 7
				}
				spoilt["with parity bits"] = string(withParity)
			}
			for how, data := range spoilt {
				if got := readings(t, configFor(dialect, ""), data); got != want {
					t.Errorf("%s %s: %q reads as %q, want %q", dialect, how, data, got, want)
				}
			}
		}
	}
}

func TestFixedZerosFollowTheSetting(t *testing.T) {
	for setting, want := range map[string]string{"included": "1250 kg net stable tare 40", "appended": "12500 kg net stable tare 400"} {
		config := scales.Config{Protocol: "toledo-continuous", FixedZeros: setting}
		if got := readings(t, config, "\x02)1 001250000040\r"); got != want {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}

func TestNoPartOfAFrameIsAnotherNumber(t *testing.T) {
	for dialect, cases := range frameCases {
		config := configFor(dialect, "")
		// Its tails can pass, so a session drops the first line and watches the width.
		if dialect == "ohaus" || dialect == "xk3190/reversed" {
			continue
		}
		data := cases[0][0]
		whole := decodeIn(t, config, []byte(data), func() int { return 1 })
		for at := 1; at < len(data); at++ {
			for _, part := range []string{data[at:], data[:at], data[:at] + "\r\n"} {
				for _, frame := range decodeIn(t, config, []byte(part), func() int { return 1 }) {
					if frame.Kind == wire.Weight && !slices.ContainsFunc(whole, func(good wire.Frame) bool { return good.Value == frame.Value }) {
						t.Errorf("%s: %q reads as %s", dialect, part, frame)
					}
				}
			}
		}
	}
}

func TestAnEndlessLineIsDropped(t *testing.T) {
	for pad := range wire.MaxFrame {
		got := readings(t, configFor("ohaus", ""), "-"+strings.Repeat(" ", wire.MaxFrame+pad)+"1.640 kg\r\n   1.000 kg\r\n")
		if strings.ReplaceAll(got, "invalid|", "") != "1.000 kg stable" {
			t.Fatalf("got %q", got)
		}
	}
}

func TestWeightsAreDecodedWithoutAllocating(t *testing.T) {
	for dialect, cases := range frameCases {
		if dialect == "custom" || dialect == "reader" || dialect == "xk3190/command" {
			continue
		}
		config := configFor(dialect, "")
		protocol, err := config.NewProtocol()
		servertest.Must(t, err)
		decoder, data := wire.NewDecoder(protocol, func([]byte, wire.Frame) {}), []byte(cases[0][0])
		if count := testing.AllocsPerRun(100, func() { decoder.Feed(data) }); count != 0 {
			t.Errorf("%s allocates %v times for a frame", dialect, count)
		}
	}
}

func checkSplitting(t *testing.T, dialect string, data []byte, chance *rand.Rand) {
	config := configFor(dialect, "")
	whole := decodeIn(t, config, data, func() int { return len(data) })
	if split := decodeIn(t, config, data, func() int { return 1 + chance.IntN(9) }); !slices.Equal(whole, split) {
		t.Fatalf("%s reads %v whole, but %v in pieces", dialect, whole, split)
	}
	for _, frame := range whole {
		if frame.Kind != wire.Weight && !frame.Value.IsZero() {
			t.Fatalf("%s gives a number with the kind %s", dialect, frame.Kind)
		}
	}
}

func TestDamagedStreamsReadTheSameHoweverSplit(t *testing.T) {
	t.Parallel()
	for dialect, cases := range frameCases {
		chance := rand.New(rand.NewPCG(1, 2))
		var stream []byte
		for range 1500 {
			frame := []byte(cases[chance.IntN(len(cases))][0])
			at, other := chance.IntN(len(frame)), frame[chance.IntN(len(frame))]
			switch chance.IntN(4) {
			case 0:
				frame = slices.Delete(frame, at, at+chance.IntN(len(frame)-at))
			case 1:
				frame = slices.Insert(frame, at, other)
			case 2:
				frame[at] = byte(chance.Uint32())
			}
			stream = append(stream, frame...)
		}
		checkSplitting(t, dialect, stream, chance)
	}
}

// FuzzDecoders reads its input, whole and in pieces, with the decoder that the number picks.
func FuzzDecoders(f *testing.F) {
	dialects := slices.Sorted(maps.Keys(frameCases))
	for number, dialect := range dialects {
		for _, each := range frameCases[dialect] {
			f.Add([]byte(each[0]), uint8(number))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, number uint8) {
		checkSplitting(t, dialects[int(number)%len(dialects)], data, rand.New(rand.NewPCG(uint64(number), 0)))
	})
}

func TestAParityErrorNeverChangesAReading(t *testing.T) {
	for dialect, cases := range frameCases {
		config := configFor(dialect, "")
		for _, each := range cases {
			good := decodeIn(t, config, []byte(each[0]), func() int { return 1 })
			if len(good) != 1 || good[0].Kind != wire.Weight {
				continue
			}
			for at := range len(each[0]) {
				damaged := each[0][:at] + "\x00" + each[0][at+1:]
				for _, frame := range decodeIn(t, config, []byte(each[0]+damaged+damaged+each[0]), func() int { return 1 }) {
					if frame.Kind.Live() && frame.String() != good[0].String() {
						t.Errorf("%s: %q reads as %s", dialect, damaged, frame)
					}
				}
			}
		}
	}
}

func TestNULsAheadOfEachLineArePadding(t *testing.T) {
	for dialect, cases := range frameCases {
		config, frame := configFor(dialect, ""), cases[0][0]
		// These have no line ends for padding to follow.
		if strings.Contains(frame, "=") && dialect != "custom" {
			continue
		}
		if got, want := readings(t, config, strings.Repeat("\x00"+frame, 5)), readings(t, config, strings.Repeat(frame, 5)); got != want {
			t.Errorf("%s: got %q, want %q", dialect, got, want)
		}
	}
	plain := scales.Config{Protocol: "custom", Custom: &custom.Config{Pattern: `(?P<weight>-?[0-9.]+)`}}
	for _, each := range []struct {
		config     scales.Config
		data, want string
	}{
		{configFor("ohaus", ""), "\x00  1.640 kg    N\r\n", "invalid"},
		{configFor("ohaus", ""), "\x00   0.360 kg    G\r\n\x00\x00  1.640 kg    N\r\n", "0.360 kg gross stable|invalid"},
		{plain, "-1.5\r\x001.5\r-1.5\r", "-1.5|invalid|-1.5"},
		{plain, "7\r" + strings.Repeat("\x001.5\r", 5), "7|invalid|invalid|invalid|1.5|1.5"},
	} {
		if got := readings(t, each.config, each.data); got != each.want {
			t.Errorf("%q reads as %q, want %q", each.data, got, each.want)
		}
	}
}

func TestAPatternMayHoldControlBytes(t *testing.T) {
	for pattern, data := range map[string]string{
		`\x02(?P<weight>[0-9.]+)\x03`:  "\x0212.5\x03\r\n",
		`<STX>(?P<weight>[0-9.]+)\r?`:  "\x00\x0212.5\r\n",
		`[\x01\x02](?P<weight>[^,]+),`: "\x0112.5,\r\n",
		`(?P<weight>[0-9.]+)\x00kg`:    "12.5\x00kg\r\n",
		`(?P<weight>[0-9.]+)`:          "\x0212.5\r\n",
	} {
		if got := readings(t, scales.Config{Protocol: "custom", Custom: &custom.Config{Pattern: pattern}}, data); got != "12.5" {
			t.Errorf("%s reads %q as %q", pattern, data, got)
		}
	}
}
