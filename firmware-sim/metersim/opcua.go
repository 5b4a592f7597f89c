package metersim

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// OPCUANode is the node that has the reading.
const OPCUANode = "nsu=urn:meter;s=Energy"

//go:embed opcua.py
var opcuaScript string

// OPCUAServer is the Python server asyncua, with no security.
type OPCUAServer struct {
	// Addr is host:port.
	Addr string

	process *servers.Process
	stop    context.CancelFunc
	feeding sync.WaitGroup
}

// ServeOPCUA starts a server that has the meter as its node, and waits until it serves clients.
func (m *Meter) ServeOPCUA(ctx context.Context, logFile string) (*OPCUAServer, error) {
	python, err := servers.FindToolIn("asyncua", "python")
	if err != nil {
		return nil, err
	}
	server := &OPCUAServer{Addr: servers.FreeAddr()}
	command := exec.Command(python, "-c", opcuaScript, server.Addr)
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	if server.process, err = servers.StartProcess(command, logFile); err != nil {
		return nil, err
	}
	ctx, server.stop = context.WithCancel(ctx)
	first, _ := m.take()
	err = errors.Join(writeReading(input, first), server.process.Await(ctx, servers.Listening(server.Addr)))
	if err != nil {
		server.Close()
		return nil, err
	}
	server.feeding.Go(func() {
		// Writing fails only once the server has ended, which its client sees too.
		_ = m.stream(ctx, func(reading truth.Reading, _ int) error { return writeReading(input, reading) })
	})
	return server, nil
}

func writeReading(to io.Writer, reading truth.Reading) error {
	_, err := fmt.Fprintf(to, "%v %.6f\n", reading.Value, float64(reading.Time)/1e9)
	return err
}

// Close kills the server.
func (s *OPCUAServer) Close() {
	s.stop()
	s.process.Kill()
	s.feeding.Wait()
}
