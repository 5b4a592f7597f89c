package pipeline

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// fingerprint stands for one message: the low keyBits of its time in milliseconds, or of its seq,
// and below them a hash of its topic and bytes.
//
// Fingerprints are much of what a sample costs on disk, so only their top is stored. Keys are
// nearly free there, as they rise evenly. Where they alone tell a stream's messages apart, shortHash
// bytes go with each; elsewhere longHash. A stored form is consulted only until the device has sent
// its first few hundred messages after a restart.
type fingerprint uint64

const (
	keyBits  = 20
	hashBits = 64 - keyBits
	keyMask  = 1<<keyBits - 1

	shortHash, longHash = 2, 5
	// shortestStream is how many messages it takes to believe that a device never repeats a key.
	shortestStream = 8
)

func fingerprintOf(publish *mqtt.Publish, mark payload.Mark) fingerprint {
	const oddMultiplier = 0x9E3779B97F4A7C15
	hash := xxhash.Sum64(publish.Payload) ^ xxhash.Sum64String(publish.Topic)*oddMultiplier
	if !mark.HasSeq && !mark.SubSecond {
		// Two samples of one second can have the same bytes. Only the packet id tells them apart.
		hash += uint64(publish.PacketID) * oddMultiplier
	}
	key := mark.Seq
	if mark.SubSecond || !mark.HasSeq {
		key = uint64(mark.Time / message.Time(time.Millisecond))
	}
	return fingerprint(key<<hashBits | hash>>keyBits)
}

func (f fingerprint) key() uint32 { return uint32(f >> hashBits) }

// cut keeps the key and that many bytes of the hash.
func (f fingerprint) cut(hashBytes int) fingerprint { return f &^ (1<<(hashBits-8*hashBytes) - 1) }

// isIn reports whether known has f, whole or as it was stored.
func (f fingerprint) isIn(known []fingerprint) bool {
	short, long := f.cut(shortHash), f.cut(longHash)
	for _, other := range known {
		if other == f || other == short || other == long {
			return true
		}
	}
	return false
}

// appendChunk stores fingerprints as: their count, the bytes of each hash, the steps from key to
// key, and the hashes.
func appendChunk(stored []byte, prints []fingerprint) []byte {
	hashBytes := shortHash
	for i := range prints {
		if len(prints) < shortestStream || i > 0 && prints[i].key() == prints[i-1].key() {
			hashBytes = longHash
			break
		}
	}
	stored = append(binary.AppendUvarint(stored, uint64(len(prints))), byte(hashBytes))
	var previous uint32
	for _, each := range prints {
		stored, previous = binary.AppendUvarint(stored, uint64((each.key()-previous)&keyMask)), each.key()
	}
	for _, each := range prints {
		stored = binary.BigEndian.AppendUint64(stored, uint64(each)<<keyBits)[:len(stored)+hashBytes]
	}
	return stored
}

// readChunks undoes any number of appendChunk calls. It stops at the first that is not whole.
func readChunks(stored []byte) (prints []fingerprint) {
	for len(stored) > 0 {
		codec := compact.Reader(stored)
		var count, hashBytes uint64
		compact.Uint(&codec, &count)
		compact.Uint(&codec, &hashBytes)
		if count > uint64(len(stored)) || hashBytes > longHash {
			break
		}
		chunk := make([]fingerprint, count)
		var key uint64
		for i := range chunk {
			var step uint64
			compact.Uint(&codec, &step)
			key += step
			chunk[i] = fingerprint(key << hashBits)
		}
		if stored = codec.Data(); codec.Err() != nil || uint64(len(stored)) < count*hashBytes {
			break
		}
		for i := range chunk {
			var hash [8]byte
			stored = stored[copy(hash[:hashBytes], stored):]
			chunk[i] |= fingerprint(binary.BigEndian.Uint64(hash[:]) >> keyBits)
		}
		prints = append(prints, chunk...)
	}
	return prints
}
