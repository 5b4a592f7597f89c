package ring

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// Found is what the files held when they were opened.
type Found struct {
	// Commits are the whole ones of the last two laps, oldest first. Of two with one number, the later counts.
	Commits []Commit
	// Reached is the highest number that a sound block proves to have been committed.
	Reached uint64
	// places are the two runs of blocks where the next commit could have gone.
	places [2][]header
}

// Open reads the ring in a folder, and changes nothing. Missing or damaged files are no error.
func Open(dir string, sync func(*os.File) error) (*Ring, Found, error) {
	r := &Ring{Sync: sync, lap: 1, run: make([]byte, runBlocks*blockSize)}
	var found Found
	for i := range r.halves {
		h := &r.halves[i]
		h.path = filepath.Join(dir, Names[i])
		headers, err := h.open()
		if err != nil {
			return nil, Found{}, errors.Join(err, r.Close())
		}
		if h.file != nil {
			// After a crash the last commit may be only in the page cache. It must not be sent and then
			// lost. If this fails, Prepare tries again and reports it.
			_ = sync(h.file)
		}
		for _, block := range headers {
			found.Reached = max(found.Reached, max(block.number, 1)-1)
		}
		found.places[i] = headers
		commits := lastLap(h.file, headers, uint32(i))
		if len(commits) == 0 {
			continue
		}
		last := commits[len(commits)-1]
		if last.lap < r.lap {
			found.Commits = slices.Concat(commits, found.Commits)
			continue
		}
		found.Commits = append(found.Commits, commits...)
		r.lap, r.end = last.lap, last.start+last.blocks()
	}
	found.places[r.lap%2] = found.places[r.lap%2][r.end:]
	return r, found, nil
}

// lastLap gives the whole commits of the newest lap that has one in this file.
func lastLap(file *os.File, headers []header, parity uint32) (commits []Commit) {
	var newest uint32
	for start, h := range headers {
		if h.length == 0 || h.lap < max(newest, 1) || h.lap%2 != parity || !startsWholeCommit(headers[start:]) {
			continue
		}
		if h.lap > newest {
			newest, commits = h.lap, nil
		}
		commits = append(commits, Commit{stamp: h.stamp, file: file, start: int64(start)})
	}
	return commits
}

func startsWholeCommit(headers []header) bool {
	first := headers[0].stamp
	for i := range first.blocks() {
		if i == int64(len(headers)) || headers[i] != (header{first, uint32(i)}) {
			return false
		}
	}
	return true
}

// MayHaveLost reports whether the commit after the last one, which would have this number, may have
// been stored and then damaged. It is false if that commit was never begun, or was torn.
func (f *Found) MayHaveLost(number uint64) bool {
	for _, place := range f.places {
		at := 0
		for at < len(place) && place[at].number == number && place[at].length > 0 {
			at++
		}
		if at == len(place) || place[at].damaged() {
			return true
		}
	}
	return false
}
