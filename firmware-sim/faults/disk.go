package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const (
	blockBytes  = 4096
	sectorBytes = 512
	fillerName  = ".filler"
	slowDirName = "slow"
)

// ErrNeedsRoot is what NewDisk returns to other users.
var ErrNeedsRoot = errors.New("a simulated disk is a loop mount, which needs root: run this with sudo, as `make test-system` does")

// Disk is an ext4 file system of its own on a loop device. It is unmounted and removed even if this
// process is killed. It is not safe for concurrent use.
type Disk struct {
	scratch *servers.Scratch
	// writtenBefore is what earlier mounts wrote, less what the current device had counted at its start.
	writtenBefore int64
	// syncTime is nil unless the disk is slow. Each mount of a slow disk has a server to wait for.
	syncTime *atomic.Int64
	servers  []func() error
}

// NewDisk makes and mounts an empty disk of that many bytes, of which ext4 takes about a tenth.
func NewDisk(size int64) (*Disk, error) { return newDisk(size, nil) }

// NewSlowDisk is NewDisk for a disk on which each sync takes syncTime, like a poor SD card. This
// process serves the disk, so only other processes may map its files into memory.
func NewSlowDisk(size int64, syncTime time.Duration) (*Disk, error) {
	disk, err := newDisk(size, new(atomic.Int64))
	if err == nil {
		disk.SetSyncTime(syncTime)
	}
	return disk, err
}

// SetSyncTime changes how long a sync takes. It panics unless the disk came from NewSlowDisk.
func (d *Disk) SetSyncTime(syncTime time.Duration) { d.syncTime.Store(int64(syncTime)) }

func newDisk(size int64, syncTime *atomic.Int64) (*Disk, error) {
	if os.Geteuid() != 0 {
		return nil, ErrNeedsRoot
	}
	scratch, err := servers.NewScratch("disk")
	if err != nil {
		return nil, err
	}
	disk := &Disk{scratch: scratch, syncTime: syncTime}
	// Nothing is reserved for root, and nothing is left for the kernel to write in the background.
	err = run("mkfs.ext4", "-q", "-m", "0", "-T", "default", "-b", strconv.Itoa(blockBytes),
		"-E", "lazy_itable_init=0,lazy_journal_init=0", disk.image(), strconv.FormatInt(size/blockBytes, 10))
	if err == nil {
		err = disk.mount()
	}
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return disk, nil
}

// Dir is where the disk is mounted. It never changes.
func (d *Disk) Dir() string { return d.scratch.Path("mount") }

func (d *Disk) image() string { return d.scratch.Path("image") }

// Available is the number of free bytes.
func (d *Disk) Available() (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(d.Dir(), &stat)
	return int64(stat.Bavail) * blockBytes, err
}

// Fill takes up all free space but leave bytes, with hidden files in Dir.
func (d *Disk) Fill(leave int64) (err error) {
	filler, err := os.OpenFile(filepath.Join(d.Dir(), fillerName), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, filler.Close()) }()
	// Space freed a moment ago counts only once the journal has been committed.
	if err := unix.Syncfs(int(filler.Fd())); err != nil {
		return err
	}
	info, statErr := filler.Stat()
	free, freeErr := d.Available()
	if err := errors.Join(statErr, freeErr); err != nil || free <= leave {
		return err
	}
	if err := unix.Fallocate(int(filler.Fd()), 0, info.Size(), free-leave); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return d.fillWithSmallFiles(leave)
}

// fillWithSmallFiles takes the blocks that ext4 holds back for small files, and refuses to a large one.
func (d *Disk) fillWithSmallFiles(leave int64) error {
	for {
		if free, err := d.Available(); err != nil || free <= leave {
			return err
		}
		file, err := os.CreateTemp(d.Dir(), fillerName)
		if err == nil {
			_, err = file.Write(make([]byte, blockBytes))
			err = errors.Join(err, file.Close())
		}
		if errors.Is(err, syscall.ENOSPC) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Free gives back what Fill took, in a way that no PowerCut undoes.
func (d *Disk) Free() error {
	dir, err := os.Open(d.Dir())
	if err != nil {
		return err
	}
	defer dir.Close()
	files, err := filepath.Glob(filepath.Join(d.Dir(), fillerName+"*"))
	for _, file := range files {
		err = errors.Join(err, os.Remove(file))
	}
	return errors.Join(err, dir.Sync())
}

// PowerCut loses whatever was not synced, and mounts what is left at Dir again. Kill every process
// that uses the disk first.
func (d *Disk) PowerCut() error {
	// The image holds only what reached the block device; unmounting would write the rest into it.
	survivor := d.scratch.Path("survivor")
	if err := run("cp", "--sparse=always", d.image(), survivor); err != nil {
		return err
	}
	written, err := d.Written()
	if err != nil {
		return err
	}
	d.writtenBefore = written
	if err := d.unmount("--lazy"); err != nil {
		return err
	}
	if err := os.Rename(survivor, d.image()); err != nil {
		return err
	}
	return d.mount()
}

// Freeze makes every write hang until thaw is called. A frozen disk would outlive this process, so a
// shell holds it, which also lets go when this process ends or after two minutes.
func (d *Disk) Freeze() (thaw func() error, err error) {
	holder := exec.Command("sh", "-c", `trap '' INT TERM; fsfreeze -f "$0" && echo && { timeout -s KILL 120 cat; fsfreeze -u "$0"; }`, d.Dir())
	release, inErr := holder.StdinPipe()
	frozen, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := holder.Start(); err != nil {
		return nil, err
	}
	thaw = sync.OnceValue(func() error { return errors.Join(release.Close(), holder.Wait()) })
	if _, err := frozen.Read(make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("freeze %s: %w", d.Dir(), errors.Join(err, thaw()))
	}
	return thaw, nil
}

// Written counts the bytes written to the block device since NewDisk, the journal's included.
func (d *Disk) Written() (int64, error) {
	written, err := d.deviceWritten()
	return d.writtenBefore + written, err
}

// Close unmounts and removes the disk.
func (d *Disk) Close() (err error) {
	// A server ends only when nobody uses its disk any more, which a plain unmount proves.
	if len(d.servers) > 0 {
		if err = d.unmount(); err == nil {
			for _, wait := range d.servers {
				err = errors.Join(err, wait())
			}
		}
		d.servers = nil
	}
	return errors.Join(err, d.scratch.Close())
}

func (d *Disk) unmount(flags ...string) error {
	if err := run("umount", append(flags, d.Dir())...); err != nil || d.syncTime == nil {
		return err
	}
	return run("umount", "--lazy", d.scratch.Path(slowDirName))
}

func (d *Disk) mount() error {
	if err := os.MkdirAll(d.Dir(), 0o700); err != nil {
		return err
	}
	image := d.image()
	if d.syncTime != nil {
		wait, err := serveSlowly(image, d.scratch.Path(slowDirName), d.syncTime)
		if err != nil {
			return err
		}
		d.servers, image = append(d.servers, wait), filepath.Join(d.scratch.Path(slowDirName), slowImageName)
	}
	// The long commit interval keeps ext4 from syncing what its user did not.
	if err := run("mount", "-t", "ext4", "-o", "loop,commit=600", image, d.Dir()); err != nil {
		return err
	}
	written, err := d.deviceWritten()
	d.writtenBefore -= written
	return err
}

func (d *Disk) deviceWritten() (int64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(d.Dir(), &stat); err != nil {
		return 0, err
	}
	path := fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev))
	counters, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	const sectorsWritten = 6
	fields := strings.Fields(string(counters))
	if len(fields) <= sectorsWritten {
		return 0, fmt.Errorf("%s has too few fields", path)
	}
	sectors, err := strconv.ParseInt(fields[sectorsWritten], 10, 64)
	return sectors * sectorBytes, err
}

func run(program string, args ...string) error {
	_, err := servers.Output(exec.Command(program, args...))
	return err
}
