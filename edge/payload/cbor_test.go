package payload_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
)

func fromHex(text string) string {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return string(data)
}

func TestCBORValues(t *testing.T) {
	d := decoder(t, route("format: cbor"))
	for item, want := range map[string]string{
		"17":                                   "a: x=23",
		"1b 0020000000000001":                  "a: x=9007199254740993",
		"39 03e7":                              "a: x=-1000",
		"3b ffffffffffffffff":                  "a: x=-18446744073709551620",
		"c2 42 0100":                           "a: x=256",
		"c3 41 09":                             "a: x=-10",
		"c4 82 22 19 3034":                     "a: x=12.340",
		"c4 82 21 c2 41 07":                    "a: x=0.07",
		"f9 3e00":                              "a: x=1.5",
		"fa 414570a4":                          "a: x=12.34",
		"fa 4ed3f0b2":                          "a: x=1777883392",
		"fb 4028ae147ae147ae":                  "a: x=12.34",
		"f9 7e00":                              "a: x=missing",
		"fa ff800000":                          "a: x=missing",
		"f6":                                   "a: x=missing",
		"f7":                                   "a: x=missing",
		"f4":                                   "a: x='false'",
		"64 32312e35":                          "a: x=21.5",
		"42 0012":                              "a: x='0012'",
		"5f 41ab 41cd ff":                      "a: x='abcd'",
		"7f 6161 6162 ff":                      "a: x='ab'",
		"9f 01 02 ff":                          "a: x.0=1 x.1=2",
		"bf 01 02 20 a1 6161 03 ff":            "a: x.1=2 x.-1.a=3",
		"d9d9f7 d820 6161":                     "a: x='a'",
		"61 ff":                                "invalid: not UTF-8",
		"f0":                                   "invalid: simple value",
		"c5 82 20 03":                          "invalid: bigfloat",
		"c4 01":                                "invalid: bad CBOR",
		"a1 80 01":                             "invalid: as a key",
		"19 01":                                "invalid: unexpected EOF",
		"01 01":                                "invalid: extraneous",
		"9a ffffffff":                          "invalid: 500000",
		strings.Repeat("81", 32) + "01":        "invalid: level 32",
		"c2 58 79" + strings.Repeat("ff", 121): "invalid: limit of 120 bytes",
	} {
		check(t, d, []example{{"p/a", fromHex("a1 6178" + item), want}})
	}
	check(t, d, []example{
		{"p/a", fromHex("a2 627473 c1 1a69aed397 6178 01"), "a: x=1 @2026-03-09T14:05:11.000Z"},
		{"p/a", fromHex("a2 627473 c0 74") + "2026-03-09T14:05:11Z" + fromHex("6178 01"), "a: x=1 @2026-03-09T14:05:11.000Z"},
		{"p/a", fromHex("82 15 05"), "a: value=21 | value=5"},
		{"p/a", fromHex("f9 3e00"), "a: value=1.5"},
		{"p/a", "", "invalid: empty"},
		{"p/a", `{"weight":1}`, "invalid: not CBOR"},
	})
	checkOn(t, route("format: cbor, fields: {x: {bits: 0-15}}"), "p/a", [][2]string{{fromHex("a1 6178 42 097c"), "a: x=2428"}})
	checkOn(t, route("format: cbor, as: status"), "p/a", [][2]string{{fromHex("f5"), "a: online=true"}})
}

func toCBOR(tb testing.TB, value any) string {
	tb.Helper()
	mode, _ := cbor.EncOptions{Sort: cbor.SortBytewiseLexical}.EncMode()
	data, err := mode.Marshal(value)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func TestSenMLInCBOR(t *testing.T) {
	pack := toCBOR(t, []map[int]any{
		{-2: "tank4:", -3: 1773065111.5, -4: "m", -5: 2, 0: "level", 2: 0.31},
		{0: "door", 4: true},
		{0: "lot", 3: "007"},
		{0: "level", 6: -10, 2: 0.29},
	})
	const want = "a: tank4:level=2.31[m] tank4:door='true' tank4:lot='007' @2026-03-09T14:05:11.500Z | tank4:level=2.29[m] @2026-03-09T14:05:01.500Z"
	for _, name := range []string{"cbor", "senml+cbor"} {
		checkOn(t, route("format: "+name), "p/a", [][2]string{
			{pack, want},
			{toCBOR(t, []map[string]any{{"n": "a", "v": 1}}), "a: a=1"},
			{toCBOR(t, []map[int]any{{0: "a", 2: "high"}}), "invalid: not a number"},
		})
	}
	checkOn(t, route("format: senml+cbor"), "p/a", [][2]string{{fromHex("a0"), "invalid: array of records"}})
}

// randomValue has keys of one length, so that CBOR and JSON sort them alike.
func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(7); {
	case depth == 0, kind == 0 && depth < 3:
		members := map[string]any{}
		for range 1 + random.IntN(4) {
			members[fmt.Sprint("k", random.IntN(6))] = randomValue(random, depth+1)
		}
		return members
	case kind == 1 && depth < 3:
		return []any{randomValue(random, depth+1), randomValue(random, depth+1)}
	case kind == 2:
		return random.Int64() >> random.IntN(64) * int64(1-2*random.IntN(2))
	case kind == 3:
		return float64(random.IntN(2e6)-1e6) / 1000
	case kind == 4:
		return float32(random.IntN(1e5)) / 100
	}
	return []any{true, nil, "é \"x\"", "21.5", "007"}[random.IntN(5)]
}

func TestCBORMapsAsJSONDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, mapping := range []string{"labels: [k1]", "fields: {weight: {from: k0.k1, scale: 2}}, keep_others: true", "samples: k2, decimal_comma: false", "type: X"} {
		fromJSON, fromCBOR := decoder(t, route(mapping)), decoder(t, route(mapping+", format: cbor"))
		for range 500 {
			value := randomValue(random, 0)
			text, _ := json.Marshal(value)
			if got, want := summary(decode(fromCBOR, "p/a", toCBOR(t, value))), summary(decode(fromJSON, "p/a", string(text))); got != want {
				t.Fatalf("%s, %s:\n got %s\nwant %s", mapping, text, got, want)
			}
		}
	}
}
