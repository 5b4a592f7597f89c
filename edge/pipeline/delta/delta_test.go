package delta

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func mustRoundTrip(t *testing.T, encoder *Encoder, old, record []byte) []byte {
	t.Helper()
	delta := encoder.Append(nil, old, record)
	if got, fits := Apply(old, delta); !fits || !bytes.Equal(got, record) {
		t.Fatalf("%x and %x gave %x, want %x", old, delta, got, record)
	}
	return delta
}

func TestTheStoredForm(t *testing.T) {
	const old, delta = "0123456789", "\x1aab\x10\x00\x0d\x21!"
	if got, fits := Apply([]byte(old), []byte(delta)); !fits || string(got) != "012ab560123!" {
		t.Errorf("got %q, %v", got, fits)
	}
}

func TestEachEditCostsAFewBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	noise := func(size int) []byte {
		data := make([]byte, size)
		_, _ = source.Read(data)
		return data
	}
	var encoder Encoder
	for range 500 {
		old := noise(100 + random.IntN(400))
		record, edits := slices.Clone(old), random.IntN(10)
		for range edits {
			at := random.IntN(len(record) - 4)
			record = slices.Replace(record, at, at+random.IntN(5), noise(random.IntN(5))...)
		}
		if delta := mustRoundTrip(t, &encoder, old, record); len(delta) > len(old)/maxCopy+4+14*edits {
			t.Errorf("%d edits of %d bytes took %d", edits, len(old), len(delta))
		}
	}
	large := noise(100_000)
	mustRoundTrip(t, &encoder, large, slices.Concat(large[70_000:], large[:70_000]))
}

func FuzzDelta(f *testing.F) {
	f.Add([]byte("0123456789"), []byte("\x1aab\x10\x00\x0d\x21!"))
	f.Add([]byte("weight 12.340 kg stable"), []byte("weight 9.5 kg stable, kg stable"))
	f.Add([]byte(nil), []byte("\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, old, other []byte) {
		mustRoundTrip(t, new(Encoder), old, other)
		if record, _ := Apply(old, other); len(record) > maxCopy*len(other) {
			t.Errorf("%d bytes became %d", len(other), len(record))
		}
	})
}
