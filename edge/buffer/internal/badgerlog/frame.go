// Package badgerlog keeps a run of numbered values in one small Badger database that never changes.
//
// Each value lies in a frame that can be checked by itself, so that whatever is left of a damaged
// database can be read without Badger.
package badgerlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

const (
	// MaxSize is the most that one value holds.
	MaxSize = 64 << 20
	// headerSize is the length of a frame's header: magic, number, length, and a checksum each for the
	// payload and the header.
	headerSize = 24
)

var (
	magic      = []byte("WBF1")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Salt starts the checksums of one database, so that neither a payload that looks like a frame nor
// a stale disk block from another database is taken for one of its frames.
type Salt uint32

// Sum is the salted CRC-32C of data.
func (s Salt) Sum(data []byte) uint32 { return crc32.Update(uint32(s), castagnoli, data) }

// Value is the content of one frame. A Payload that was read belongs to the receiver.
type Value struct {
	Number  uint64
	Payload []byte
}

func (s Salt) frame(value Value) []byte {
	frame := slices.Concat(magic, make([]byte, headerSize-len(magic)), value.Payload)
	binary.BigEndian.PutUint64(frame[4:], value.Number)
	binary.BigEndian.PutUint32(frame[12:], uint32(len(value.Payload)))
	binary.BigEndian.PutUint32(frame[16:], s.Sum(value.Payload))
	binary.BigEndian.PutUint32(frame[20:], s.Sum(frame[:20]))
	return frame
}

// frameSize is 0 unless data starts with a sound header.
func (s Salt) frameSize(data []byte) int64 {
	if len(data) < headerSize || binary.BigEndian.Uint32(data[20:]) != s.Sum(data[:20]) {
		return 0
	}
	return headerSize + int64(binary.BigEndian.Uint32(data[12:]))
}

// parse reads the frame at the start of data.
func (s Salt) parse(data []byte) (Value, bool) {
	size := s.frameSize(data)
	if size == 0 || size > int64(len(data)) {
		return Value{}, false
	}
	value := Value{Number: binary.BigEndian.Uint64(data[4:]), Payload: data[headerSize:size]}
	return value, s.Sum(value.Payload) == binary.BigEndian.Uint32(data[16:])
}

// scan visits every intact frame of a file in order, stepping over whatever lies between them.
// Unreadable disk blocks count as damage; any other failure to read is an error.
func scan(file io.ReaderAt, size int64, salt Salt, visit func(Value)) error {
	page := make([]byte, disk.BlockSize)
	for at := int64(0); at+headerSize <= size; {
		window := page[:min(disk.BlockSize, size-at)]
		if err := disk.ReadAt(file, window, at); err != nil {
			return err
		}
		found := bytes.Index(window, magic)
		if found < 0 || found+headerSize > len(window) {
			at += int64(len(window)) - headerSize + 1
			continue
		}
		at += int64(found)
		frame := make([]byte, min(salt.frameSize(window[found:]), size-at, headerSize+MaxSize))
		if err := disk.ReadAt(file, frame, at); err != nil {
			return err
		}
		value, intact := salt.parse(frame)
		if !intact {
			at++
			continue
		}
		visit(value)
		at += int64(len(frame))
	}
	return nil
}

// Salvage visits the intact values of a database in any condition, by searching its value log.
func Salvage(dir string, salt Salt, visit func(Value)) error {
	log, err := os.Open(filepath.Join(dir, "000001.vlog"))
	if disk.IsDamage(err) {
		return nil
	}
	if err != nil {
		return err
	}
	// A killed writer may have left the last value in the page cache alone. It must not be sent and
	// then lost. A disk that cannot sync is still read.
	_ = disk.SyncData(log)
	info, err := log.Stat()
	if err == nil {
		err = scan(log, info.Size(), salt, visit)
	}
	return errors.Join(err, log.Close())
}
