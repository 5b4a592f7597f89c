package torture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// Patterns of files in the buffer's folder.
var (
	// indexFiles can be lost with no message lost.
	indexFiles = []string{"FORMAT", "RESERVE", "backlog-*/*.sst", "backlog-*/MANIFEST", "backlog-*/KEYREGISTRY"}
	dataFiles  = []string{"RING?", "backlog-*/*.vlog"}
)

const sectorBytes = 512

// harm damages a file at an offset within its content.
type harm struct {
	name string
	do   func(file *os.File, content []byte, at int, chance *rand.Rand) error
}

var harms = []harm{
	{"flipped a bit", func(file *os.File, content []byte, at int, chance *rand.Rand) error {
		_, err := file.WriteAt([]byte{content[at] ^ 1<<chance.IntN(8)}, int64(at))
		return err
	}},
	{"zeroed a sector", func(file *os.File, content []byte, at int, _ *rand.Rand) error {
		at -= at % sectorBytes
		_, err := file.WriteAt(make([]byte, min(sectorBytes, len(content)-at)), int64(at))
		return err
	}},
	{"cut it short", func(file *os.File, _ []byte, at int, _ *rand.Rand) error { return file.Truncate(int64(at)) }},
	{"removed it", func(file *os.File, _ []byte, _ int, _ *rand.Rand) error { return os.Remove(file.Name()) }},
}

// damage harms one file of a buffer that no agent has open.
func (r *rig) damage(patterns []string) error {
	if err := r.timeline.mend(partDiskSpace); err != nil {
		return err
	}
	for _, i := range r.chance.Perm(len(patterns)) {
		if paths, _ := filepath.Glob(filepath.Join(r.gateway.dataDir(), "buffer", patterns[i])); len(paths) > 0 {
			return r.damageFile(pick(r.chance, paths))
		}
	}
	return nil
}

func (r *rig) damageFile(path string) (err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// Files hold zeros for later, in which damage would be none.
	content = bytes.TrimRight(content, "\x00")
	if len(content) == 0 {
		content = []byte{0}
	}
	harm, at := pick(r.chance, harms), r.chance.IntN(len(content))
	if strings.HasPrefix(filepath.Base(path), "RING") {
		at = placeInRing(content, r.chance)
	}
	r.timeline.log.Printf("%s: %s, at byte %d of %d", path, harm.name, at, len(content))
	return errors.Join(harm.do(file, content, at, r.chance), file.Sync())
}

// placeInRing picks a byte that matters, as most of a ring's file is stale or padding. Half of the
// time it is in the newest commit, whose damage is the hardest to tell from a torn write.
func placeInRing(content []byte, chance *rand.Rand) int {
	const blockBytes, headerBytes, numberAt = 4096, 28, 8
	var newestAt int
	var newest uint64
	for at := 0; at+headerBytes <= len(content); at += blockBytes {
		isFiller := binary.BigEndian.Uint32(content[at+4:]) == 0
		if number := binary.BigEndian.Uint64(content[at+numberAt:]); !isFiller && number >= newest {
			newestAt, newest = at, number
		}
	}
	at := newestAt
	if chance.IntN(2) == 0 {
		at = chance.IntN(newestAt/blockBytes+1) * blockBytes
	}
	used := bytes.TrimRight(content[at:min(at+blockBytes, len(content))], "\x00")
	return at + chance.IntN(max(len(used), 1))
}
