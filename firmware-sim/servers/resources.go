package servers

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// Ports come from below the kernel's range for outgoing connections, so that none of those takes
// the port of a server that is stopped for a while.
const (
	lowestPort   = 10000
	portCount    = 15000
	portAttempts = 1000
)

// portClaims keeps each claim reachable, since a collected listener is closed.
var portClaims sync.Map

// FreeAddr gives a loopback address, host:port, that nobody listens on. No other caller, in any
// process, gets the same one while this process lives. It panics if it finds none.
func FreeAddr() string {
	for range portAttempts {
		addr := "127.0.0.1:" + strconv.Itoa(lowestPort+rand.IntN(portCount))
		claim, err := net.Listen("unix", "@weighbridge-port-"+addr)
		if err != nil {
			continue
		}
		portClaims.Store(addr, claim)
		if isFree(addr) {
			return addr
		}
	}
	panic("no free port on 127.0.0.1")
}

// isFree dials rather than listens: a listener could live on in a child that is being forked.
func isFree(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// Scratch is a temporary folder that goes away even if this process is killed.
type Scratch struct {
	// Dir is the folder.
	Dir string

	remove func() error
}

// janitorScript waits for its input to close. It then detaches whatever is mounted in the folder,
// and removes it. It tries twice, as children that die with their parent may still be writing.
const janitorScript = `read -r _
clean() {
	umount --lazy "$1"/*
	rm -rf "$1"
}
clean "$1" || { sleep 2; clean "$1"; }`

// NewScratch makes a folder with the given word in its name.
func NewScratch(name string) (*Scratch, error) {
	dir, err := os.MkdirTemp("", "weighbridge-"+name+"-")
	if err != nil {
		return nil, err
	}
	janitor := exec.Command("sh", "-c", janitorScript, "sh", dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var lifeline io.Closer
	if lifeline, err = janitor.StdinPipe(); err == nil {
		err = janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("watch %s: %w", dir, err), os.Remove(dir))
	}
	remove := func() error { return errors.Join(lifeline.Close(), janitor.Wait()) }
	return &Scratch{Dir: dir, remove: sync.OnceValue(remove)}, nil
}

// Path names a file in the folder.
func (s *Scratch) Path(name string) string { return filepath.Join(s.Dir, name) }

// Write makes a file in the folder that only its owner can read.
func (s *Scratch) Write(name, text string) error {
	return os.WriteFile(s.Path(name), []byte(text), 0o600)
}

// Close removes the folder.
func (s *Scratch) Close() error { return s.remove() }

// ModuleRoot is the nearest folder at or above the working directory that holds a go.mod.
func ModuleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside the Weighbridge checkout")
}

// findProgram gives the first of the patterns that matches a program, with links resolved. A bare
// name is looked up on PATH. Of several matches the last counts, which is the newest version.
func findProgram(patterns ...string) (path string, found bool) {
	for _, pattern := range patterns {
		if matches, _ := filepath.Glob(pattern); filepath.IsAbs(pattern) && len(matches) > 0 {
			pattern = matches[len(matches)-1]
		}
		if path, err := exec.LookPath(pattern); err == nil {
			path, err = filepath.EvalSymlinks(path)
			return path, err == nil
		}
	}
	return "", false
}

// FindTool gives the path of a program that is on PATH, or that `make tools` installed.
func FindTool(name string) (string, error) {
	if path, found := findProgram(name, inTools(name+"/bin/"+name)); found {
		return path, nil
	}
	return "", fmt.Errorf("%s is not installed: run `make tools`", name)
}

// FindToolIn gives the path of a program that `make tools` installed as a part of that tool.
func FindToolIn(tool, program string) (string, error) {
	path, err := exec.LookPath(inTools(tool + "/bin/" + program))
	if err != nil {
		return "", fmt.Errorf("%s is not installed: run `make tools`", tool)
	}
	return path, nil
}

// inTools names a file in the folder into which `make tools` installs.
func inTools(path string) string {
	root, _ := ModuleRoot()
	return filepath.Join(root, ".tools", path)
}

func notInstalled(name, debianPackage string) error {
	return fmt.Errorf("%s is not installed: run `make tools`, or install the package %s", name, debianPackage)
}
