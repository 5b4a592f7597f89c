package badgerlog

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testSalt = Salt(7)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func frameOf(salt Salt, number uint64, payload []byte) []byte {
	return salt.frame(Value{number, payload})
}

func scanNumbers(t *testing.T, log io.ReaderAt, size int) (numbers []uint64) {
	check(t, scan(log, int64(size), testSalt, func(v Value) { numbers = append(numbers, v.Number) }))
	return numbers
}

func TestCopyOfAFullDatabaseIsReadAndSalvaged(t *testing.T) {
	var want []Value
	var total int64
	for number := range uint64(MaxValues) {
		size := number
		if number < 23 {
			size = 1 << number
		}
		want = append(want, Value{number, bytes.Repeat([]byte{byte(number)}, int(size))})
		total += int64(size)
	}
	staged, dir := t.TempDir(), filepath.Join(t.TempDir(), "db")
	check(t, Build(staged, testSalt, want))
	seal, err := Copy(staged, dir)
	check(t, err)
	if files, _ := filepath.Glob(filepath.Join(dir, "*")); len(files) != 4 || disk.Footprint(dir) > total+Overhead {
		t.Fatalf("%d bytes in the files %v", disk.Footprint(dir), files)
	}

	var scanned, read []Value
	check(t, Salvage(dir, testSalt, func(v Value) { scanned = append(scanned, v) }))
	check(t, Read(dir, testSalt, seal, func(v Value) { read = append(read, v) }))
	same := func(a, b Value) bool { return a.Number == b.Number && bytes.Equal(a.Payload, b.Payload) }
	if !slices.EqualFunc(scanned, want, same) || !slices.EqualFunc(read, want, same) {
		t.Fatalf("of %d values, scanning found %d and Badger %d, or they differ", len(want), len(scanned), len(read))
	}
	if err := Read(dir, testSalt, seal+1, func(Value) {}); !errors.Is(err, disk.ErrDamaged) {
		t.Fatalf("with the wrong seal: %v", err)
	}
}

func TestFrameInsideADamagedPayloadIsNotTaken(t *testing.T) {
	log := frameOf(testSalt, 1, append(frameOf(0, 9, []byte("from a device")), "and more"...))
	log[len(log)-1] ^= 1
	log = append(log, frameOf(testSalt, 2, nil)...)
	if got := scanNumbers(t, bytes.NewReader(log), len(log)); !slices.Equal(got, []uint64{2}) {
		t.Fatalf("got %v", got)
	}
}

// badPage is a disk whose second page cannot be read.
type badPage []byte

func (b badPage) ReadAt(data []byte, at int64) (int, error) {
	if at >= 2*disk.BlockSize || at+int64(len(data)) <= disk.BlockSize {
		return copy(data, b[at:]), nil
	}
	return copy(data, b[at:max(at, disk.BlockSize)]), syscall.EIO
}

func TestUnreadablePageCostsOnlyItsFrames(t *testing.T) {
	var log badPage
	for number := range uint64(6) {
		log = append(log, frameOf(testSalt, number, bytes.Repeat([]byte{1}, disk.BlockSize/2-headerSize))...)
	}
	if got := scanNumbers(t, log, len(log)); !slices.Equal(got, []uint64{0, 1, 4, 5}) {
		t.Fatalf("got %v", got)
	}
}

func FuzzScanFindsAFrameAmidRubbish(f *testing.F) {
	f.Add([]byte("WBF1WBF1"), []byte("payload"), uint16(0))
	f.Add(frameOf(testSalt, 1, []byte("cut short"))[:30], []byte{}, uint16(4050))
	f.Add([]byte{}, []byte("across a page"), uint16(4094))
	f.Fuzz(func(t *testing.T, rubbish, payload []byte, gap uint16) {
		log := slices.Concat(rubbish, make([]byte, gap), frameOf(testSalt, 1<<40, payload), rubbish)
		if got := scanNumbers(t, bytes.NewReader(log), len(log)); !slices.Contains(got, 1<<40) {
			t.Fatalf("got %v", got)
		}
	})
}
