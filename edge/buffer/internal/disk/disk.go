// Package disk has the file operations that the parts of the buffer share.
package disk

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// BlockSize is the unit in which a disk writes, and in which it loses data.
const BlockSize = 4096

// ErrDamaged means that a file is no longer as it was written.
var ErrDamaged = errors.New("files differ from what was written")

// IsDamage tells lost data from a failure that may pass, such as a missing right or too many open files.
func IsDamage(err error) bool {
	for _, damage := range []error{ErrDamaged, io.EOF, syscall.ENOENT, syscall.EIO, syscall.EUCLEAN, syscall.EBADMSG} {
		if errors.Is(err, damage) {
			return true
		}
	}
	return false
}

// IsFull reports whether an error comes from a full disk or quota.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// ReadAt fills data from a file. Blocks that the disk has lost, or that lie past the end, read as
// zeros, which the caller's checksum then finds.
func ReadAt(file io.ReaderAt, data []byte, at int64) error {
	for len(data) > 0 {
		done, err := file.ReadAt(data, at)
		if !IsDamage(err) {
			return err
		}
		next := min(int64(len(data)), int64(done)+BlockSize-(at+int64(done))%BlockSize)
		clear(data[done:next])
		data, at = data[next:], at+next
	}
	return nil
}

// SyncData makes a file's content and length durable.
func SyncData(file *os.File) error {
	return retry("sync", file, unix.Fdatasync)
}

// Allocate claims disk blocks for an empty file.
func Allocate(file *os.File, size int64) error {
	err := retry("allocate", file, func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		_, err = file.Write(make([]byte, size))
	}
	return err
}

func retry(operation string, file *os.File, call func(fd int) error) error {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = call(int(file.Fd()))
	}
	if err != nil {
		return &os.PathError{Op: operation, Path: file.Name(), Err: err}
	}
	return nil
}

// SyncPath makes a file, or the names in a folder, durable.
func SyncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Space gives a file system's size and free bytes. If it will not tell, writes find out.
func Space(path string) (size, free int64) {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil || stat.Blocks == 0 {
		return 0, 1 << 60
	}
	unit := uint64(stat.Bsize)
	return int64(min(stat.Blocks*unit, 1<<60)), int64(min(stat.Bavail*unit, 1<<60))
}

// Footprint is the disk space that a folder of files takes, as far as it can be found out.
func Footprint(dir string) int64 {
	entries, _ := os.ReadDir(dir)
	total := int64(BlockSize)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += (info.Size() + BlockSize - 1) / BlockSize * BlockSize
		}
	}
	return total
}
