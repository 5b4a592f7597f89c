package tape_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// tree gives v as encoding/json would with UseNumber, and counts its loose numbers.
func tree(doc *tape.Doc, v tape.Value, loose *int) any {
	switch text := string(doc.Text(v)); doc.Kind(v) {
	case tape.Bool:
		return text == "true"
	case tape.Number:
		return json.Number(text)
	case tape.String:
		return text
	case tape.Array:
		items := []any{}
		for _, item := range doc.Children(v) {
			items = append(items, tree(doc, item, loose))
		}
		return items
	case tape.Object:
		members := map[string]any{}
		for _, member := range doc.Children(v) {
			members[string(doc.Key(member))] = tree(doc, member, loose)
		}
		return members
	case tape.Loose:
		*loose++
	}
	return nil
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+3,true,false,null,{}],"":"\u00e9\ud83d\ude00\ud83d\n\/é","a.b":[[]]}`, ` 12 `, `"\ud800\u0041"`,
		`{"a":nan,"b":[-Inf],"c":007,"d":21,5,"e":+.5}`, `[01]`, `[1,]`, `{"a":1,}`, `{"a" 1}`, `"\x"`, `"\u12"`, `"\u+123"`,
		"\"a\x00\"", "1\x00", "\"\xff\"", `[1.]`, `[1e]`, `-`, `tru`, `"\`, ``, strings.Repeat("[", 40),
	} {
		f.Add([]byte(seed))
	}
	var doc tape.Doc
	f.Fuzz(func(t *testing.T, source []byte) {
		valid := json.Valid(source) && utf8.Valid(source)
		if err := doc.ParseJSON(source); err != nil {
			if valid && !strings.Contains(err.Error(), "limit") {
				t.Fatalf("refused valid JSON: %v", err)
			}
			return
		}
		loose := 0
		got := tree(&doc, tape.Root, &loose)
		if valid != (loose == 0) {
			t.Fatalf("valid is %t with %d loose numbers", valid, loose)
		}
		mended := doc.AppendJSON(nil, tape.Root, func(out, _ []byte) []byte { return append(out, "null"...) })
		for _, text := range [][]byte{mended, source}[:2-min(loose, 1)] {
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			var want any
			if err := decoder.Decode(&want); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %#v, want %#v, %v", got, want, err)
			}
		}
	})
}

// dump spells out all that a document holds.
func dump(doc *tape.Doc, source []byte) string {
	if err := doc.ParseJSON(source); err != nil {
		return err.Error()
	}
	var all strings.Builder
	for v := tape.Root; v < doc.After(tape.Root); v++ {
		fmt.Fprintf(&all, "%q %d %q %d\n", doc.Key(v), doc.Kind(v), doc.Text(v), doc.After(v))
	}
	return all.String()
}

func expectNoTraceOfEarlier(t *testing.T, earlier, source []byte) {
	t.Helper()
	var used, fresh tape.Doc
	dump(&used, earlier)
	for range 2 {
		if got, want := dump(&used, source), dump(&fresh, source); got != want {
			t.Fatalf("%q after %q gives\n%s\nwant\n%s", source, earlier, got, want)
		}
		fresh = tape.Doc{}
	}
}

const flatSample = ` {"ts":1798761600120, "w":-12.340,"u":"kg","ok":true,"e":"","n":null,"c":2,5} `

func FuzzAnEarlierDocumentLeavesNoTrace(f *testing.F) {
	f.Add([]byte(flatSample), []byte(strings.Replace(flatSample, "12.340", "1", 1)))
	f.Add([]byte(`{}`), []byte(`{"a":1}`))
	f.Add([]byte(`{"a":"\n"}`), []byte(`{"a":"\t"}`))
	f.Fuzz(expectNoTraceOfEarlier)
}

func TestEverySmallChangeToADocumentIsSeen(t *testing.T) {
	for at := range len(flatSample) {
		for _, added := range []string{"", "7", `"`, ",", " ", "\\", "é", "\xff", "\x00", "}", "[1]", "null", `,"x":1`} {
			for _, removed := range []int{0, 1, 4, len(flatSample)} {
				changed := flatSample[:at] + added + flatSample[min(at+removed, len(flatSample)):]
				expectNoTraceOfEarlier(t, []byte(flatSample), []byte(changed))
				expectNoTraceOfEarlier(t, []byte(changed), []byte(flatSample))
			}
		}
	}
}

func TestFind(t *testing.T) {
	var doc tape.Doc
	if err := doc.ParseJSON([]byte(`{"a":{"b":1,"b":2},"a.c":3,"ab":4,"list":[5,{"x/y[1]":6}]}`)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"a.b": "2", "a.c": "3", "ab": "4", "list.0": "5", "list.1.x/y[1]": "6", "list.2": "", "list.x": "", "a.b.c": "", "b": "",
	} {
		if got := string(doc.Text(doc.Find(tape.Root, path))); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestTooManyValues(t *testing.T) {
	var doc tape.Doc
	err := doc.ParseJSON([]byte("[" + strings.Repeat("1,", tape.MaxValues) + "1]"))
	if err == nil || !strings.Contains(err.Error(), "limit of 500000 values") {
		t.Errorf("got %v", err)
	}
}
