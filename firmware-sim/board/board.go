// Package board is an emulated gateway: 32-bit ARM Linux with systemd under QEMU, with 256 MB of memory,
// an SD card and a USB serial adapter. It reaches only the host addresses that it is given.
package board

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// Host is the address under which the board finds the host's servers.
const Host = "10.0.2.100"

// bootPatience allows for emulation on a busy machine.
const bootPatience = 10 * time.Minute

// exitMark comes before a script's exit status.
const exitMark = "\nexit status "

// Options wire a board up.
type Options struct {
	// Image is the folder that .ci/board-image has filled. The board works on a copy of its card.
	Image string
	// Servers maps ports of Host to addresses on the host's loopback.
	Servers map[int]string
	// Serial is a TCP address, whose bytes appear on /dev/ttyUSB0.
	Serial string
}

// Board is one machine and its card, which outlasts power cuts.
type Board struct {
	// MQTTAddr is the host's address of the board's port 1883.
	MQTTAddr string

	options   Options
	shellAddr string
	scratch   *servers.Scratch
	machine   *servers.Process
}

// New copies the card. The board is off until Boot, and must be closed.
func New(options Options) (*Board, error) {
	scratch, err := servers.NewScratch("board")
	if err != nil {
		return nil, err
	}
	b := &Board{MQTTAddr: servers.FreeAddr(), options: options, shellAddr: servers.FreeAddr(), scratch: scratch}
	_, err = servers.Output(exec.Command("cp", "--sparse=always", filepath.Join(options.Image, "card.img"), scratch.Path("card.img")))
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return b, nil
}

// Boot switches the power on with the hardware clock at that time, and waits until a shell answers.
func (b *Board) Boot(ctx context.Context, clock time.Time) error {
	network := fmt.Sprintf("user,id=net,restrict=on,ipv6=off,hostfwd=tcp:%s-:2323,hostfwd=tcp:%s-:1883", b.shellAddr, b.MQTTAddr)
	for port, addr := range b.options.Servers {
		network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:nc -N %s", Host, port, strings.Replace(addr, ":", " ", 1))
	}
	serialHost, serialPort, err := net.SplitHostPort(b.options.Serial)
	if err != nil {
		return err
	}
	qemu := exec.Command("qemu-system-arm", "-machine", "virt,highmem=off", "-cpu", "cortex-a7", "-m", "256",
		"-nodefaults", "-display", "none", "-serial", "stdio", "-rtc", "base="+clock.UTC().Format("2006-01-02T15:04:05"),
		"-kernel", filepath.Join(b.options.Image, "kernel"), "-initrd", filepath.Join(b.options.Image, "initrd"),
		"-append", "console=ttyAMA0 quiet net.ifnames=0",
		"-drive", "id=card,if=none,format=raw,file="+b.scratch.Path("card.img"), "-device", "sdhci-pci", "-device", "sd-card,drive=card",
		"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=",
		"-chardev", fmt.Sprintf("socket,id=scale,host=%s,port=%s", serialHost, serialPort),
		"-device", "qemu-xhci", "-device", "usb-serial,chardev=scale,always-plugged=on")
	b.machine, err = servers.StartProcess(qemu, b.scratch.Path("console.log"))
	if err != nil {
		return err
	}
	return b.awaitShell(ctx)
}

func (b *Board) awaitShell(ctx context.Context) error {
	for deadline := time.Now().Add(bootPatience); ; {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		_, err := b.Run(attempt, "true")
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-b.machine.Done():
		case <-ctx.Done():
		case <-time.After(time.Second):
			if time.Now().Before(deadline) {
				continue
			}
		}
		return fmt.Errorf("the board did not come up: %w\n%s", err, b.machine.LogTail())
	}
}

// CutPower kills the machine. All that it had not written to its card is lost.
func (b *Board) CutPower() {
	if b.machine != nil {
		b.machine.Kill()
	}
}

// Close cuts the power, and removes the card.
func (b *Board) Close() error {
	b.CutPower()
	return b.scratch.Close()
}

// Run runs a shell script as a user who may use sudo, and stops at its first failure.
func (b *Board) Run(ctx context.Context, script string) (output string, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.shellAddr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := fmt.Fprintf(conn, "(set -e\n%s\n) </dev/null; printf '%s%%s' $?; exit\n", script, exitMark); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	output, status, ended := strings.Cut(string(answer), exitMark)
	switch {
	case !ended:
		return output, fmt.Errorf("%s: the shell went away (%w):\n%s", script, errors.Join(err, io.ErrUnexpectedEOF), output)
	case status != "0":
		return output, fmt.Errorf("%s: exit status %s:\n%s", script, status, output)
	}
	return output, nil
}
