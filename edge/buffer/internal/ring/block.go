package ring

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

const (
	blockSize  = disk.BlockSize
	headerSize = 28
	// BlockPayload is the size of the largest commit that takes one block.
	BlockPayload = blockSize - headerSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// stamp is what the blocks of one commit have in common.
type stamp struct {
	lap    uint32
	number uint64
	// length is that of the payload. It is 0 in a filler, a block that holds no commit.
	length uint32
	// attempt is random, so that blocks of two tries at one commit are never joined.
	attempt uint32
}

func (s stamp) blocks() int64 { return (int64(s.length) + BlockPayload - 1) / BlockPayload }

// header starts each block. The zero value stands for a damaged block.
type header struct {
	stamp
	// index counts the commit's blocks from 0.
	index uint32
}

func (h header) damaged() bool { return h.number == 0 }

// used is how many bytes of the block hold the header and payload.
func (h header) used() int {
	rest := int64(h.length) - int64(h.index)*BlockPayload
	return headerSize + int(min(max(rest, 0), BlockPayload))
}

// seal finishes a block whose payload is in place.
func (h header) seal(block []byte) {
	binary.BigEndian.PutUint32(block[4:], h.lap)
	binary.BigEndian.PutUint64(block[8:], h.number)
	binary.BigEndian.PutUint32(block[16:], h.length)
	binary.BigEndian.PutUint32(block[20:], h.attempt)
	binary.BigEndian.PutUint32(block[24:], h.index)
	binary.BigEndian.PutUint32(block, crc32.Checksum(block[4:h.used()], castagnoli))
	clear(block[h.used():blockSize])
}

func parseHeader(block []byte) header {
	h := header{index: binary.BigEndian.Uint32(block[24:]), stamp: stamp{
		lap:     binary.BigEndian.Uint32(block[4:]),
		number:  binary.BigEndian.Uint64(block[8:]),
		length:  binary.BigEndian.Uint32(block[16:]),
		attempt: binary.BigEndian.Uint32(block[20:]),
	}}
	if binary.BigEndian.Uint32(block) != crc32.Checksum(block[4:h.used()], castagnoli) {
		return header{}
	}
	return h
}
