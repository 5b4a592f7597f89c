package badgerlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

const (
	// MaxValues is how many values fit in one memtable, and so in one database.
	MaxValues    = 256
	memTableSize = 32 << 10
	// Overhead is the space that Build needs beyond the values.
	Overhead = 256 << 10
)

// badgerOptions sends every value to the value log. They make the table builder's first buffer, which
// is twice the base table size, hold a whole table: where int has 32 bits, its allocator hands out
// that buffer again in place of a second.
func badgerOptions(dir string) badger.Options {
	return badger.DefaultOptions(dir).
		WithLogger(nil).WithMetricsEnabled(false).WithBypassLockGuard(true).WithDetectConflicts(false).
		WithMemTableSize(memTableSize).WithNumMemtables(1).WithNumCompactors(0).WithBaseTableSize(memTableSize / 2).
		WithCompression(options.None).WithBlockCacheSize(0).WithBloomFalsePositive(0).
		WithValueThreshold(headerSize).WithValueLogFileSize(MaxSize)
}

// Build makes a database in an empty folder. Badger writes through memory mappings: if the file
// system fills meanwhile the process is killed, and if it hangs all goroutines soon wait. So the
// folder should be in memory, and the result be copied to the disk.
func Build(dir string, salt Salt, values []Value) error {
	db, err := badger.Open(badgerOptions(dir))
	if err != nil {
		return fmt.Errorf("create %s: %w", dir, err)
	}
	for _, value := range values {
		err = db.Update(func(txn *badger.Txn) error {
			return txn.Set(binary.BigEndian.AppendUint64(nil, value.Number), salt.frame(value))
		})
		if err != nil {
			break
		}
	}
	return errors.Join(err, db.Close())
}

// Copy makes a durable copy of a closed database in a new folder, with plain writes. It returns the
// seal that Read asks for.
func Copy(from, to string) (seal uint32, err error) {
	entries, err := os.ReadDir(from)
	if err != nil {
		return 0, err
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return 0, err
	}
	for _, entry := range entries {
		if entry.Name() == "DISCARD" {
			continue // A megabyte of zeros, for a garbage collection that never runs here.
		}
		if err := copyFile(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return 0, err
		}
	}
	if err := disk.SyncPath(to); err != nil {
		return 0, err
	}
	return checksum(to)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

// checksum covers the names and the content of all files in a folder.
func checksum(dir string) (uint32, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	sum := crc32.New(castagnoli)
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return 0, err
		}
		_, _ = io.WriteString(sum, entry.Name())
		_, err = io.Copy(sum, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return 0, err
		}
	}
	return sum.Sum32(), nil
}

// Read visits the values of a sealed database in order. Badger panics on some damaged files, in
// goroutines of its own, so it is only shown a folder that matches its seal. That check also brings
// the files into the page cache, so that Badger's mappings do not wait for the disk.
func Read(dir string, salt Salt, seal uint32, visit func(Value)) error {
	sum, err := checksum(dir)
	if err != nil {
		return err
	}
	if sum != seal {
		return fmt.Errorf("%s: %w", dir, disk.ErrDamaged)
	}
	db, err := badger.Open(badgerOptions(dir).WithReadOnly(true))
	if err != nil {
		return fmt.Errorf("open %s: %w", dir, err)
	}
	err = db.View(func(txn *badger.Txn) error { return iterate(txn, salt, visit) })
	return errors.Join(err, db.Close())
}

func iterate(txn *badger.Txn, salt Salt, visit func(Value)) error {
	items := txn.NewIterator(badger.IteratorOptions{})
	defer items.Close()
	for items.Rewind(); items.Valid(); items.Next() {
		frame, err := items.Item().ValueCopy(nil)
		if err != nil {
			return err
		}
		value, intact := salt.parse(frame)
		if !intact {
			return disk.ErrDamaged
		}
		visit(value)
	}
	return nil
}
