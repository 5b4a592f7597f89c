package buffer

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// maxUnpacked bounds one part of a payload once it is unpacked.
const maxUnpacked = 256 << 20

// packer compresses and expands. It is safe for concurrent use.
type packer struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

func newPacker() (packer, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(blockSize), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true))
	if err != nil {
		return packer{}, err
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxMemory(maxUnpacked))
	return packer{encoder, decoder}, err
}

// unpack expands a run of frames. Their size in all, if known, spares it a copy for each.
func (p packer) unpack(packed []byte, size uint64) ([]byte, error) {
	raw, err := p.decoder.DecodeAll(packed, make([]byte, 0, min(size, maxUnpacked)))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return raw, nil
}

// payload lays out a record and its parts as a list of pieces. Parts that are stored as they are
// stay where the caller has them, so a large snapshot is never in memory twice.
type payload struct {
	packer packer
	pieces [][]byte
	size   uint64

	offset    [directoryOffsetSize]byte
	directory []byte
	// scratch holds the pieces that are made here.
	scratch []byte
}

func (p *payload) reset() {
	clear(p.pieces)
	p.pieces, p.size = p.pieces[:0], 0
	p.scratch = p.scratch[:0]
	if cap(p.scratch) > keptCapacity {
		p.scratch = nil
	}
	p.add(p.offset[:])
}

// add takes a part that is packed already.
func (p *payload) add(piece []byte) extent {
	part := extent{offset: p.size, size: uint64(len(piece))}
	p.pieces = append(p.pieces, piece)
	p.size += part.size
	return part
}

// room gives an empty slice at the end of scratch, for a frame with that much content.
func (p *payload) room(content int) []byte {
	size := p.packer.encoder.MaxEncodedSize(content) + 16
	if cap(p.scratch)-len(p.scratch) < size {
		p.scratch = make([]byte, 0, max(size, min(2*cap(p.scratch), keptCapacity)))
	}
	return p.scratch[len(p.scratch):]
}

// keep adds a piece that was appended to the result of room.
func (p *payload) keep(piece []byte) extent {
	p.scratch = p.scratch[:min(len(p.scratch)+len(piece), cap(p.scratch))]
	return p.add(piece)
}

// store adds raw uncompressed, as zstd frames of one raw block each (RFC 8878, section 3.1.1).
func (p *payload) store(raw []byte) extent {
	const (
		frameStart   = "\x28\xb5\x2f\xfd\xa0" // the magic number, and flags for one segment with a size of 4 bytes
		largestBlock = 128 << 10
	)
	start := p.size
	for content := range slices.Chunk(raw, largestBlock) {
		header := binary.LittleEndian.AppendUint32(append(p.room(0), frameStart...), uint32(len(content)))
		lastRawBlock := len(content)<<3 | 1
		p.keep(append(header, byte(lastRawBlock), byte(lastRawBlock>>8), byte(lastRawBlock>>16)))
		p.add(content)
	}
	return extent{start, p.size - start}
}

// incompressible cuts are large, and mostly appended chunks.
func (c *cut) incompressible() bool { return c.appended > 8<<10 && c.appended > c.rawSize/2 }

// packInPlace compresses a finished cut into its own memory, which spares a large snapshot a second copy.
func (p *payload) packInPlace(c *cut) {
	if c.packed == nil && !c.incompressible() {
		packed := p.packer.encoder.EncodeAll(c.raw, p.room(len(c.raw)))
		c.packed = append(c.raw[:0], packed...)
	}
}

// addCut adds a cut as it is, unless compress is set and that is worth it.
func (p *payload) addCut(c *cut, compress bool) extent {
	switch {
	case c.packed != nil:
		return p.add(c.packed)
	case compress && !c.incompressible():
		return p.keep(p.packer.encoder.EncodeAll(c.raw, p.room(len(c.raw))))
	default:
		return p.store(c.raw)
	}
}

// finish adds the directory. The pieces are valid until the next reset.
func (p *payload) finish(r *record) [][]byte {
	binary.BigEndian.PutUint32(p.offset[:], uint32(p.size))
	c := compact.Writer(p.directory[:0])
	r.code(&c)
	p.directory = c.Data()
	p.add(p.directory)
	return p.pieces
}
