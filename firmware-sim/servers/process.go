// Package servers runs private RabbitMQ, Mosquitto and PostgreSQL servers on loopback, for tests,
// benchmarks and the demo. Each is a child that dies with this process, on ports and in a folder of
// its own. A server's methods must not be called from two goroutines at once.
package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
	pollInterval = 25 * time.Millisecond
	logTailBytes = 4000
)

// Process is a child that the kernel kills if this process dies first.
type Process struct {
	cmd     *exec.Cmd
	logFile string
	done    chan struct{}
	err     error // set before done is closed
}

// StartProcess starts cmd in a process group of its own, so that Ctrl-C reaches only its owner.
// Standard output and error, unless cmd sets them, are appended to logFile.
func StartProcess(cmd *exec.Cmd, logFile string) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	if cmd.SysProcAttr.Pdeathsig == 0 {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}

	process := &Process{cmd: cmd, logFile: logFile, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(process.done)
		// The death signal fires when the starting thread ends, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			process.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	return process, nil
}

// PID is the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Figure reads the number that follows name in one of the process's files in /proc.
func (p *Process) Figure(file, name string) (figure float64, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), name)
	_, err = fmt.Sscan(rest, &figure)
	return figure, err
}

// PeakMegabytes is the most memory that the process has had resident, mapped files included.
func (p *Process) PeakMegabytes() (float64, error) {
	kibibytes, err := p.Figure("status", "VmHWM:")
	return kibibytes * 1024 / 1e6, err
}

// CPUTime waits for the child to end, and gives the time that it ran in user and system mode.
func (p *Process) CPUTime() time.Duration {
	<-p.done
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// Done is closed once the child has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the child to end, and returns what exec.Cmd.Wait did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends a signal to the child.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill is kill -9. It returns once the child has ended, and does nothing on a nil Process.
func (p *Process) Kill() {
	if p != nil {
		_ = p.Signal(syscall.SIGKILL) // fails only if the child has ended already
		<-p.done
	}
}

// Stop sends the signal and returns how the child ended. One that takes over a minute is killed.
// It does nothing on a nil Process.
func (p *Process) Stop(signal syscall.Signal) error {
	if p == nil {
		return nil
	}
	_ = p.Signal(signal) // fails only if the child has ended already
	select {
	case <-p.done:
		return p.err
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("%s ignored %v for %v and was killed", p.name(), signal, stopTimeout)
	}
}

// Log is everything in the log file so far, from earlier children that used it too.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// LogTail is the end of Log.
func (p *Process) LogTail() string {
	log := p.Log()
	return log[max(0, len(log)-logTailBytes):]
}

// Await calls ready until it succeeds. It fails, with the end of the log, if the child ends first.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s ended (%v) before it was ready:\n%s", p.name(), p.cmd.ProcessState, p.LogTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", p.name(), errors.Join(ctx.Err(), err), p.LogTail())
		case <-time.After(pollInterval):
		}
	}
}

// AwaitLog is Await until the log holds text.
func (p *Process) AwaitLog(ctx context.Context, text string) error {
	return p.Await(ctx, func(context.Context) error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("its log does not say %q", text)
		}
		return nil
	})
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

// Listening gives a check for Await that succeeds once addr accepts connections.
func Listening(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// Output runs a short command and returns what it printed. An error holds that text too.
func Output(cmd *exec.Cmd) (string, error) {
	output, err := cmd.CombinedOutput()
	text := strings.TrimSpace(string(output))
	if err != nil {
		return text, fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, text)
	}
	return text, nil
}
