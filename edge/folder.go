package edge

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// folderIdentity tells a folder from a copy of it, by when the file system made it. It is empty where
// that is not recorded. An image of the whole disk keeps it, so only the backend can notice one.
func folderIdentity(path string) string {
	var info unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &info)
	if err != nil || info.Mask&unix.STATX_BTIME == 0 {
		return ""
	}
	return fmt.Sprintf("%d.%09d", info.Btime.Sec, info.Btime.Nsec)
}
