package ring

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noSync(*os.File) error { return nil }

// payloadOf is up to three blocks long, and often ends at or beside a block's end.
func payloadOf(number uint64) []byte {
	random := rand.New(rand.NewPCG(number, 0))
	data := make([]byte, max(1, random.IntN(4)*BlockPayload+random.IntN(3)-1))
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

const commits = 14

// written is the files after three laps, of which the last has overwritten only part of the first.
func written(t testing.TB) (files [2][]byte) {
	dir := t.TempDir()
	r, _, err := Open(dir, noSync)
	check(t, err)
	check(t, r.Prepare(1))
	for number := uint64(1); number <= commits; number++ {
		if number == 8 || number == 12 {
			r.Turn()
		}
		data := payloadOf(number)
		_, err := r.Write(number, [][]byte{data[:len(data)/3], nil, data[len(data)/3:]}, 0)
		check(t, err)
	}
	check(t, r.Close())
	for i, name := range Names {
		files[i], err = os.ReadFile(filepath.Join(dir, name))
		check(t, err)
	}
	return files
}

// FuzzDamageIsNeverSilent overwrites part of a file and cuts its end off.
func FuzzDamageIsNeverSilent(f *testing.F) {
	sound := written(f)
	for file := range uint8(2) {
		f.Add(file, uint32(0), []byte{}, uint32(0))
		for at := 0; at < len(sound[file]); at += blockSize {
			f.Add(file, uint32(at+headerSize), []byte("harm"), uint32(0))
			f.Add(file, uint32(at), make([]byte, 512), uint32(0))
			f.Add(file, uint32(0), []byte{}, uint32(at))
		}
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, file uint8, at uint32, harm []byte, cut uint32) {
		files := sound
		damaged := bytes.Clone(files[file%2])
		size := uint32(len(damaged))
		copy(damaged[at%size:], harm)
		files[file%2] = damaged[:size-min(cut, size)]
		for i, name := range Names {
			check(t, os.WriteFile(filepath.Join(dir, name), files[i], 0o600))
		}
		r, found, err := Open(dir, noSync)
		check(t, err)
		defer func() { check(t, r.Close()) }()

		var last uint64
		for _, commit := range found.Commits {
			want := payloadOf(commit.Number())
			from := commit.Size() / 2
			got, err := commit.Read(from, commit.Size()-from)
			if err != nil || !bytes.Equal(got, want[from:]) || commit.Number() <= last {
				t.Fatalf("commit %d after %d is wrong: %v", commit.Number(), last, err)
			}
			last = commit.Number()
		}
		noticed := found.Reached > last || found.MayHaveLost(last+1)
		if last < commits && !noticed {
			t.Fatalf("the commits after %d are lost in silence", last)
		}
		intact := len(harm) == 0 && cut == 0
		if intact && (noticed || len(found.Commits) != commits-7) {
			t.Fatalf("sound files give %d commits, and doubt is %v", len(found.Commits), noticed)
		}
	})
}
