package buffer

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// What the buffer's folder holds beside the ring and its format. Anything else in it is left alone.
const (
	reserveFileName = "RESERVE"
	segmentPrefix   = "backlog-"
	damagedPrefix   = "damaged-"
	temporaryPrefix = "tmp-"
)

// sharedMemoryDir is where Linux keeps files that are only in memory.
const sharedMemoryDir = "/dev/shm"

// folder is the locked folder, its small files, and the damaged databases that are kept in it.
type folder struct {
	dir *os.File
	log *slog.Logger
	// marked is set if the folder says that it has this version's format.
	marked bool
	// memoryDir is where databases are built if it has room.
	memoryDir string
	// stagingPrefix starts the names of its staging folders, and of no other buffer's.
	stagingPrefix string

	reserveFileMu sync.Mutex

	damagedMu sync.Mutex
	damaged   []damagedFolder
}

// damagedFolder is a damaged database, kept for a person to look at after all that could be read was sent.
type damagedFolder struct {
	path string
	size int64
}

func openFolder(path string, log *slog.Logger) (*folder, error) {
	if err := makeFolder(path); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &folder{dir: dir, log: log, memoryDir: sharedMemoryDir}
	err = f.lock()
	if err == nil {
		err = f.checkFormat()
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// lock is on the folder itself, which takes no disk space and ends with the process.
func (f *folder) lock() error {
	err := unix.Flock(int(f.dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	var stat unix.Stat_t
	err = errors.Join(err, unix.Fstat(int(f.dir.Fd()), &stat))
	f.stagingPrefix = fmt.Sprintf("%sweighbridge-%x-%x-", temporaryPrefix, stat.Dev, stat.Ino)
	return err
}

// makeFolder is os.MkdirAll, with each new name synced.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if parent == path {
		return fmt.Errorf("%q: %w", path, fs.ErrNotExist)
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncPath(parent)
}

func (f *folder) path(name string) string { return filepath.Join(f.dir.Name(), name) }

func (f *folder) rename(from, to string) error {
	if err := os.Rename(f.path(from), f.path(to)); err != nil {
		return err
	}
	return f.dir.Sync()
}

// remove renames a database first, so that one that is half removed is not taken for a damaged one.
func (f *folder) remove(name string) error {
	if strings.HasPrefix(name, temporaryPrefix) {
		return os.RemoveAll(f.path(name))
	}
	if err := os.Rename(f.path(name), f.path(temporaryPrefix+name)); err != nil {
		return os.RemoveAll(f.path(name))
	}
	return os.RemoveAll(f.path(temporaryPrefix + name))
}

// stage makes an empty folder with that much room: in memory if possible, or else in this one.
func (f *folder) stage(size int64) (path string, err error) {
	for _, parent := range []string{f.memoryDir, f.dir.Name()} {
		err = unix.ENOSPC
		if _, free := disk.Space(parent); free > size {
			path, err = os.MkdirTemp(parent, f.stagingPrefix)
		}
		if err == nil {
			break
		}
	}
	return path, err
}

// clearStaging frees the memory that a killed agent left behind.
func (f *folder) clearStaging() {
	left, _ := filepath.Glob(filepath.Join(f.memoryDir, f.stagingPrefix+"*"))
	for _, path := range left {
		_ = os.RemoveAll(path) // It may be another user's.
	}
}

func (f *folder) reserveFileSize() int64 {
	if info, err := os.Stat(f.path(reserveFileName)); err == nil {
		return info.Size()
	}
	return 0
}

func (f *folder) claimReserveFile(size int64) error {
	f.reserveFileMu.Lock()
	defer f.reserveFileMu.Unlock()
	file, err := os.OpenFile(f.path(reserveFileName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(disk.Allocate(file, size), file.Close())
}

// withReserveFile calls write, and once more without the reserve file if the disk was full.
func (f *folder) withReserveFile(write func() error) error {
	full := write()
	if !disk.IsFull(full) {
		return full
	}
	f.reserveFileMu.Lock()
	defer f.reserveFileMu.Unlock()
	if err := os.Remove(f.path(reserveFileName)); err != nil {
		return full
	}
	// Some file systems hand out freed blocks only once the removal is durable.
	if err := f.dir.Sync(); err != nil {
		return err
	}
	return write()
}

// dispose removes a database that is no longer needed, or keeps it under another name if it is
// damaged. The newest damaged one is always kept, and older ones as far as their quota goes.
func (s *shared) dispose(name string, damaged bool) error {
	if !damaged {
		return s.folder.remove(name)
	}
	kept := fmt.Sprintf("%s%s-%s", damagedPrefix, s.now().UTC().Format("20060102T150405Z"), name)
	if err := os.Rename(s.folder.path(name), s.folder.path(kept)); err != nil {
		return s.folder.remove(name)
	}
	s.log.Warn("set a damaged part of the buffer aside", "folder", s.folder.path(kept))
	s.folder.noteDamaged(kept)
	for {
		paths, size := s.folder.listDamaged()
		if len(paths) <= 1 || size <= s.sizes.damaged {
			return nil
		}
		if err := s.folder.remove(filepath.Base(paths[0])); err != nil {
			return err
		}
		s.folder.forgetDeleted()
	}
}

func (f *folder) noteDamaged(name string) {
	found := damagedFolder{f.path(name), disk.Footprint(f.path(name))}
	f.damagedMu.Lock()
	defer f.damagedMu.Unlock()
	f.damaged = append(f.damaged, found)
}

// listDamaged gives the oldest first.
func (f *folder) listDamaged() (paths []string, size int64) {
	f.damagedMu.Lock()
	defer f.damagedMu.Unlock()
	for _, d := range f.damaged {
		paths = append(paths, d.path)
		size += d.size
	}
	return paths, size
}

// forgetDeleted notices the damaged folders that are gone, and reports whether there were any.
func (f *folder) forgetDeleted() bool {
	paths, _ := f.listDamaged()
	gone := slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return !errors.Is(err, fs.ErrNotExist)
	})
	f.damagedMu.Lock()
	defer f.damagedMu.Unlock()
	f.damaged = slices.DeleteFunc(f.damaged, func(d damagedFolder) bool { return slices.Contains(gone, d.path) })
	return len(gone) > 0
}

// close unlocks first: a child process that is just starting shares the descriptor, and would keep the lock.
func (f *folder) close() error {
	return errors.Join(unix.Flock(int(f.dir.Fd()), unix.LOCK_UN), f.dir.Close())
}
