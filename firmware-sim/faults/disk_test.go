package faults_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var megabyte = bytes.Repeat([]byte("weighing"), 1<<17)

func writeSynced(path string, data []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func TestSystem_PowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	t.Run("plain", func(t *testing.T) { cutPower(t, servertest.Disk(t, 32<<20)) })
	t.Run("slow", func(t *testing.T) { cutPower(t, servertest.SlowDisk(t, 32<<20, time.Millisecond)) })
}

func cutPower(t *testing.T, disk *faults.Disk) {
	t.Helper()
	synced, unsynced := filepath.Join(disk.Dir(), "synced"), filepath.Join(disk.Dir(), "unsynced")
	servertest.Must(t, writeSynced(synced, megabyte))
	servertest.Must(t, os.WriteFile(unsynced, megabyte, 0o600))
	servertest.Must(t, disk.PowerCut())

	if got, err := os.ReadFile(synced); !bytes.Equal(got, megabyte) {
		t.Errorf("the synced file has %d bytes: %v", len(got), err)
	}
	if got, _ := os.ReadFile(unsynced); bytes.Equal(got, megabyte) {
		t.Error("the unsynced file survived")
	}
	if written, err := disk.Written(); written < 1<<20 || written >= 2<<20 {
		t.Errorf("counted %d bytes for 1 MiB and its journal: %v", written, err)
	}
}

func TestSystem_FullDiskRefusesWritesUntilFreed(t *testing.T) {
	disk := servertest.Disk(t, 32<<20)
	servertest.Must(t, disk.Fill(3<<19))
	servertest.Must(t, writeSynced(filepath.Join(disk.Dir(), "fits"), megabyte))
	servertest.Must(t, disk.Fill(0))
	path := filepath.Join(disk.Dir(), "more")
	if err := writeSynced(path, megabyte[:8192]); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write to the full disk gave %v", err)
	}
	servertest.Must(t, disk.Free())
	servertest.Must(t, disk.PowerCut())
	servertest.Must(t, writeSynced(path, megabyte))
}

func TestSystem_CloseLeavesNothingBehind(t *testing.T) {
	disk := servertest.Disk(t, 16<<20)
	servertest.Must(t, disk.Close())
	mounts, err := os.ReadFile("/proc/mounts")
	servertest.Must(t, err)
	if _, err := os.Stat(disk.Dir()); err == nil || bytes.Contains(mounts, []byte(disk.Dir())) {
		t.Errorf("%s is still there", disk.Dir())
	}
}

func TestSystem_SlowDiskHoldsBackEachSync(t *testing.T) {
	const syncTime = 50 * time.Millisecond
	disk := servertest.SlowDisk(t, 32<<20, syncTime)
	start := time.Now()
	for range 4 {
		servertest.Must(t, writeSynced(filepath.Join(disk.Dir(), "file"), megabyte[:100]))
	}
	if took := time.Since(start); took < 4*syncTime {
		t.Errorf("four syncs took only %v", took)
	}
}
