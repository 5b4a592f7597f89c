package port_test

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

var settings = port.Settings{Baud: 9600, DataBits: 7, Parity: port.Even, StopBits: 1}

func simulated(t *testing.T) *serialsim.Line {
	scale, err := serialsim.New(serialsim.Config{Protocol: "mt-sics"})
	servertest.Must(t, err)
	line, err := serialsim.Open(filepath.Join(t.TempDir(), "tty"), scale)
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, line.Unplug()) })
	return line
}

func open(t *testing.T, name string) *port.Port {
	opened, err := port.Open(t.Context(), name, settings)
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, opened.Close()) })
	return opened
}

func TestAPortWorksAboveDescriptor1024(t *testing.T) {
	line := simulated(t)
	for range 1030 {
		file, err := os.Open(os.DevNull)
		servertest.Must(t, err)
		t.Cleanup(func() { servertest.Must(t, file.Close()) })
	}
	opened := open(t, line.Port())
	_, err := opened.Write([]byte("SI\r\n"))
	servertest.Must(t, err)
	buffer := make([]byte, 64)
	count, err := opened.Read(buffer, time.Now().Add(time.Minute))
	if err != nil || !strings.HasPrefix(string(buffer[:count]), "S S") {
		t.Errorf("read %q, %v", buffer[:count], err)
	}
}

func TestAPortIsOpenedOnlyOnce(t *testing.T) {
	line := simulated(t)
	open(t, line.Port())
	if _, err := port.Open(t.Context(), line.Port(), settings); !errors.Is(err, port.ErrInUse) {
		t.Errorf("got %v", err)
	}
}

func TestAReadEndsOnAnInterruptOrAHangUp(t *testing.T) {
	line := simulated(t)
	opened, buffer := open(t, line.Port()), make([]byte, 64)
	time.AfterFunc(20*time.Millisecond, opened.Interrupt)
	if count, err := opened.Read(buffer, time.Time{}); count != 0 || err != nil {
		t.Errorf("interrupted: %d, %v", count, err)
	}
	servertest.Must(t, line.Unplug())
	if _, err := opened.Read(buffer, time.Time{}); !errors.Is(err, port.ErrHungUp) {
		t.Errorf("Read: %v", err)
	}
	if _, err := opened.ReadOnBeat(buffer); !errors.Is(err, port.ErrHungUp) {
		t.Errorf("ReadOnBeat: %v", err)
	}
}

func TestAWriteToAStuckPortFails(t *testing.T) {
	neverReads, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	defer neverReads.Close()
	opened, block := open(t, "tcp://"+neverReads.Addr().String()), make([]byte, 1<<16)
	for writes := 0; err == nil && writes < 1000; writes++ {
		_, err = opened.Write(block)
	}
	if !errors.Is(err, port.ErrStuck) || !opened.Backlogged() {
		t.Errorf("got %v; backlogged is %v", err, opened.Backlogged())
	}
}

func TestSettingsThatThePortDropsAreNamed(t *testing.T) {
	// A pseudo-terminal drops parity as a mini UART does.
	const want = "the port was set to 9600 7E1, but runs at 9600 8N1"
	if ignored := open(t, simulated(t).Port()).Mismatch(); ignored == nil || ignored.String() != want {
		t.Errorf("got %v", ignored)
	}
	opened, err := port.Open(t.Context(), simulated(t).Port(), port.Settings{Baud: 14400, DataBits: 8, Parity: port.None, StopBits: 2})
	servertest.Must(t, err)
	defer opened.Close()
	if ignored := opened.Mismatch(); ignored != nil {
		t.Errorf("got %v", ignored)
	}
}

func TestAnotherProgramsPortIsLeftAsItIs(t *testing.T) {
	line := simulated(t)
	servertest.Must(t, port.CheckUnused(line.Port()))
	theirs, err := os.OpenFile(line.Port(), os.O_RDWR|unix.O_NOCTTY, 0)
	servertest.Must(t, err)
	defer theirs.Close()
	other := exec.Command("sleep", "600")
	other.Stdin = theirs
	servertest.Must(t, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	if err := port.CheckUnused(line.Port()); !errors.Is(err, port.ErrInUse) || !strings.Contains(err.Error(), "sleep") {
		t.Errorf("held without a lock: %v", err)
	}

	fd := int(theirs.Fd())
	servertest.Must(t, unix.IoctlSetInt(fd, unix.TIOCEXCL, 0))
	_, err = port.Open(t.Context(), line.Port(), port.Settings{Baud: 1200, DataBits: 8, Parity: port.None, StopBits: 1})
	exclusive, _ := unix.IoctlGetUint32(fd, unix.TIOCGEXCL)
	state, _ := unix.IoctlGetTermios(fd, unix.TCGETS2)
	if !errors.Is(err, port.ErrInUse) || exclusive == 0 || state.Ospeed != 9600 {
		t.Errorf("held with a lock: %v; the lock is %d and the rate %d", err, exclusive, state.Ospeed)
	}
}
