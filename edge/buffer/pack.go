package buffer

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// maxUnpacked bounds one part of a payload once it is unpacked.
const maxUnpacked = 256 << 20

// packing is a way to store bytes. The first two are also the tags of their runs in a part.
type packing byte

const (
	packNone packing = iota
	// packQuick is S2, which takes a small part of zstd's time.
	packQuick
	// packSmall is zstd. It needs no tag, and takes up the rest of its part.
	packSmall
)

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

// unpack expands a part. Its size, if known, spares it a copy for each run.
func (p packer) unpack(part []byte, size uint64) (raw []byte, err error) {
	raw = make([]byte, 0, min(size, maxUnpacked))
	for err == nil && len(part) > 0 && packing(part[0]) < packSmall {
		var run []byte
		c := compact.Reader(part[1:])
		c.Bytes(&run)
		if packing(part[0]) == packNone {
			raw = append(raw, run...)
		} else {
			raw, err = appendS2(raw, run)
		}
		part, err = c.Data(), cmp.Or(c.Err(), err)
	}
	if err == nil && len(part) > 0 {
		raw, err = p.decoder.DecodeAll(part, raw)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return raw, nil
}

func appendS2(raw, run []byte) ([]byte, error) {
	size, err := s2.DecodedLen(run)
	if err != nil || size > maxUnpacked-len(raw) {
		return nil, s2.ErrCorrupt
	}
	grown := slices.Grow(raw, size)[:len(raw)+size]
	_, err = s2.Decode(grown[len(raw):], run)
	return grown, err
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

// room gives an empty slice of at least that capacity, at the end of scratch.
func (p *payload) room(size int) []byte {
	if cap(p.scratch)-len(p.scratch) < size {
		p.scratch = make([]byte, 0, max(size, min(2*cap(p.scratch), keptCapacity)))
	}
	return p.scratch[len(p.scratch):]
}

// keep claims a piece that was appended to the result of room.
func (p *payload) keep(piece []byte) []byte {
	p.scratch = p.scratch[:min(len(p.scratch)+len(piece), cap(p.scratch))]
	return piece
}

func (p *payload) addRun(tag packing, content []byte) extent {
	head := append(p.room(1+binary.MaxVarintLen32), byte(tag))
	part := p.add(p.keep(binary.AppendUvarint(head, uint64(len(content)))))
	part.size += p.add(content).size
	return part
}

// quick gives a result that lasts until the next use of scratch.
func (p *payload) quick(raw []byte) []byte {
	to := p.room(s2.MaxEncodedLen(len(raw)))
	return s2.Encode(to[:cap(to)], raw) //nolint:staticcheck // Badger links S2 already, and its successor would be one more module.
}

// addCut adds a cut in that way, unless it is packed already.
func (p *payload) addCut(c *cut, how packing) extent {
	switch {
	case c.packed != nil && c.packing == packQuick:
		return p.addRun(packQuick, c.packed)
	case c.packed != nil:
		return p.add(c.packed)
	case how == packNone:
		return p.addRun(how, c.raw)
	case how == packQuick:
		return p.addRun(how, p.keep(p.quick(c.raw)))
	default:
		encoder := p.packer.encoder
		return p.add(p.keep(encoder.EncodeAll(c.raw, p.room(encoder.MaxEncodedSize(len(c.raw))))))
	}
}

// packInPlace compresses a finished cut into its own memory, which spares a large snapshot a second copy.
func (p *payload) packInPlace(c *cut) {
	if c.packed == nil {
		quick := p.quick(c.raw)
		c.raw = append(c.raw[:0], quick...)
		c.packed, c.packing = c.raw, packQuick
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
