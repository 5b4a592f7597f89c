package ring

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// runBlocks is how many blocks are read or written with one system call.
const runBlocks = 32

// half is one of the ring's two files. Positions and sizes are in blocks.
type half struct {
	path string
	// file is nil while there is none.
	file *os.File
	size int64
	// damaged lists the blocks that are to be replaced by fillers.
	damaged []int64
}

// open reads the header of every block. A missing file has none.
func (h *half) open() ([]header, error) {
	file, err := os.OpenFile(h.path, os.O_RDWR, 0)
	if disk.IsDamage(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	h.file = file
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	h.size = info.Size() / blockSize
	headers := make([]header, h.size)
	run := make([]byte, runBlocks*blockSize)
	for at := range h.size {
		if at%runBlocks == 0 {
			if err := disk.ReadAt(file, run, at*blockSize); err != nil {
				return nil, err
			}
		}
		headers[at] = parseHeader(run[at%runBlocks*blockSize:])
		if headers[at].damaged() {
			h.damaged = append(h.damaged, at)
		}
	}
	return headers, nil
}

// fill writes fillers, and does not sync them.
func (h *half) fill(from, to int64, number uint64) error {
	run := make([]byte, min(to-from, runBlocks)*blockSize)
	for at := 0; at < len(run); at += blockSize {
		header{stamp: stamp{number: number}}.seal(run[at:])
	}
	for ; from < to; from += runBlocks {
		if _, err := h.file.WriteAt(run[:min(to-from, runBlocks)*blockSize], from*blockSize); err != nil {
			return err
		}
	}
	return nil
}

// resize syncs new blocks by themselves, so that a commit only ever goes over blocks that are sound.
func (h *half) resize(size int64, number uint64, sync func(*os.File) error) error {
	if size <= h.size {
		h.size = size
		return h.file.Truncate(size * blockSize)
	}
	err := h.fill(h.size, size, number)
	if err == nil {
		err = sync(h.file)
	}
	if err != nil {
		return errors.Join(err, h.file.Truncate(h.size*blockSize))
	}
	h.size = size
	h.uncache()
	return nil
}

// uncache lets the blocks come back into the page cache singly. Long reads and writes leave large
// folios there, and the kernel works through a whole one for each block that changes.
func (h *half) uncache() { _ = unix.Fadvise(int(h.file.Fd()), 0, 0, unix.FADV_DONTNEED) }

// mend creates the file if need be, and makes all its blocks sound and durable.
func (h *half) mend(number uint64, sync func(*os.File) error) (err error) {
	if h.file == nil {
		_ = os.Remove(h.path) // There may be one that is too damaged to open.
		h.file, err = os.OpenFile(h.path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
	}
	for _, at := range h.damaged {
		if err := h.fill(at, at+1, number); err != nil {
			return err
		}
	}
	if h.size == 0 {
		return h.resize(1, number, sync)
	}
	if err := sync(h.file); err != nil {
		return err
	}
	h.damaged = nil
	h.uncache()
	return nil
}
