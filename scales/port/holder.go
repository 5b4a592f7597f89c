package port

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// CheckUnused gives ErrInUse if another process has a serial port open, even without a lock. It does not
// open the port. Only root sees the processes of other users.
func CheckUnused(name string) error {
	device, err := filepath.Abs(name)
	if err == nil {
		device, err = filepath.EvalSymlinks(device)
	}
	if err != nil || device == os.DevNull {
		return nil // Open says what is wrong.
	}
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		id := filepath.Base(process)
		if id != strconv.Itoa(os.Getpid()) && holds(process, device) {
			program, _ := os.ReadFile(filepath.Join(process, "comm"))
			return fmt.Errorf("%w: %q, process %s", ErrInUse, strings.TrimSpace(string(program)), id)
		}
	}
	return nil
}

// holds leaves out the maker of a pseudo-terminal, such as socat, which keeps both of its ends open.
func holds(process, device string) bool {
	descriptors, _ := filepath.Glob(process + "/fd/*")
	var hasDevice, hasFarEnd bool
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		hasDevice = hasDevice || target == device
		hasFarEnd = hasFarEnd || filepath.Base(target) == "ptmx"
	}
	isMaker := hasFarEnd && strings.HasPrefix(device, "/dev/pts/")
	return hasDevice && !isMaker
}
