// Package ring keeps the newest commits in two files that are written over in turn. A commit goes
// over blocks that were written before, so its sync changes none of the file system's own data: a
// small one costs one write, one sync and one block.
//
// One pass through a file is a lap. A file grows if its lap cannot end yet. Every block has a
// checksum, whether it holds a commit or not, and at least one block follows the last commit. So a
// commit torn by a power cut, which ends in sound blocks of an earlier lap, differs from a damaged one.
package ring

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// Names are those of the files for even and odd laps.
var Names = [2]string{"RING0", "RING1"}

// Ring is not safe for concurrent use, but its Commits may be read at any time.
type Ring struct {
	// Sync makes a file durable.
	Sync func(*os.File) error

	halves [2]half
	// lap counts from 1, and end is the block at which its next commit starts.
	lap uint32
	end int64
	// run holds the blocks of one write.
	run []byte
}

// Commit says where a commit lies.
type Commit struct {
	stamp
	file  *os.File
	start int64
}

// Number is the one given to Write.
func (c *Commit) Number() uint64 { return c.number }

// Lap is the one in which it was written.
func (c *Commit) Lap() uint32 { return c.lap }

// Size is the length of its payload.
func (c *Commit) Size() int64 { return int64(c.length) }

// Read gives a part of the payload, or disk.ErrDamaged if that is damaged or has been written over.
func (c *Commit) Read(offset, size int64) ([]byte, error) {
	first := offset / BlockPayload
	count := (offset+size+BlockPayload-1)/BlockPayload - first
	data := make([]byte, count*blockSize)
	if err := disk.ReadAt(c.file, data, (c.start+first)*blockSize); err != nil {
		return nil, err
	}
	for i := range count {
		block := data[i*blockSize:][:blockSize]
		if parseHeader(block) != (header{c.stamp, uint32(first + i)}) {
			return nil, fmt.Errorf("%s: %w", c.file.Name(), disk.ErrDamaged)
		}
		copy(data[i*BlockPayload:], block[headerSize:])
	}
	return data[offset%BlockPayload:][:size], nil
}

func (r *Ring) active() *half { return &r.halves[r.lap%2] }

func (r *Ring) other() *half { return &r.halves[1-r.lap%2] }

// Lap is the current one.
func (r *Ring) Lap() uint32 { return r.lap }

// Used is the bytes that the current lap has taken.
func (r *Ring) Used() int64 { return r.end * blockSize }

// Room is the bytes that this lap and the next can take without more disk space.
func (r *Ring) Room() (now, next int64) {
	return max(r.active().size-r.end-1, 0) * blockSize, max(r.other().size-1, 0) * blockSize
}

// Footprint is the disk space that the files take.
func (r *Ring) Footprint() int64 { return (r.halves[0].size + r.halves[1].size) * blockSize }

// Turn starts the next lap, which writes over the commits of the lap before the current one.
func (r *Ring) Turn() {
	r.lap++
	r.end = 0
}

// Prepare must succeed once before Write and Resize. It creates what is missing and mends what is
// damaged. next is the number of the next commit: new blocks carry it, so that mending hides no loss.
func (r *Ring) Prepare(next uint64) error {
	for i := range r.halves {
		if err := r.halves[i].mend(next, r.Sync); err != nil {
			return err
		}
	}
	return disk.SyncPath(filepath.Dir(r.halves[0].path))
}

// Resize grows both files to least bytes. One that is half as large again as most is cut down to that,
// unless it would lose commits. Those of the previous lap do not count if previousFree is set.
func (r *Ring) Resize(least, most int64, previousFree bool, next uint64) (err error) {
	least, most = least/blockSize, most/blockSize
	for i := range r.halves {
		h := &r.halves[i]
		unused := previousFree
		if h == r.active() {
			unused = r.end < most
		}
		if h.size < least {
			err = errors.Join(err, h.resize(least, next, r.Sync))
		} else if unused && h.size > most+most/2 {
			err = errors.Join(err, h.resize(most, next, r.Sync))
		}
	}
	return err
}

// Write stores the pieces, joined, as one commit, and syncs it. If the file must grow it takes ahead
// bytes more, if the disk has them. After an error the commit may or may not be stored, and the next
// one must have the same number, which voids it.
func (r *Ring) Write(number uint64, pieces [][]byte, ahead int64) (Commit, error) {
	h := r.active()
	commit := Commit{stamp: stamp{lap: r.lap, number: number, attempt: rand.Uint32()}, file: h.file, start: r.end}
	for _, piece := range pieces {
		commit.length += uint32(len(piece))
	}
	if need := r.end + commit.blocks() + 1; need > h.size {
		err := h.resize(need+ahead/blockSize, number, r.Sync)
		if disk.IsFull(err) {
			err = h.resize(need, number, r.Sync)
		}
		if err != nil {
			return Commit{}, err
		}
	}
	if err := r.writeBlocks(&commit, pieces); err != nil {
		return Commit{}, err
	}
	if err := r.Sync(h.file); err != nil {
		return Commit{}, err
	}
	r.end += commit.blocks()
	return commit, nil
}

func (r *Ring) writeBlocks(commit *Commit, pieces [][]byte) error {
	var piece []byte
	for first := int64(0); first < commit.blocks(); first += runBlocks {
		count := min(commit.blocks()-first, runBlocks)
		for i := range count {
			h := header{commit.stamp, uint32(first + i)}
			block := r.run[i*blockSize:]
			for space := block[headerSize:h.used()]; len(space) > 0; {
				if len(piece) == 0 {
					piece, pieces = pieces[0], pieces[1:]
				}
				copied := copy(space, piece)
				space, piece = space[copied:], piece[copied:]
			}
			h.seal(block)
		}
		if _, err := commit.file.WriteAt(r.run[:count*blockSize], (commit.start+first)*blockSize); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the files. All that Write returned for is synced already.
func (r *Ring) Close() (err error) {
	for _, h := range r.halves {
		if h.file != nil {
			err = errors.Join(err, h.file.Close())
		}
	}
	return err
}
