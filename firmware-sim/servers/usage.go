package servers

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// DiskUse is the space that a folder takes. Files may come and go meanwhile.
func DiskUse(dir string) (bytes float64, err error) {
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		bytes += float64(stat.Blocks) * 512
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return bytes, err
}
