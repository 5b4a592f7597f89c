package bench

import (
	"cmp"
	"embed"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"text/template"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

//go:embed configs
var configFiles embed.FS

// errNoPeer means that an optional peer is not on PATH, or that the options leave it out.
var errNoPeer = errors.New("no peer")

// peerStart is how long a peer is given to connect and subscribe.
const peerStart = 3 * time.Second

// stack is the processes at the edge that take a load.
type stack struct {
	addr      string
	processes []*servers.Process
	setup     setup
	isAgent   bool
	// relayed is set for a stack with a local subscriber, and counts what that has got.
	relayed func() uint64
}

// setup fills in the config templates. What is left empty gets its default.
type setup struct {
	Shape mqttsim.Shape
	TLS   *servers.Certificates
	// Uplink is the AMQP URL, and Broker the host:port of an MQTT broker to subscribe to.
	Uplink, Broker              string
	DataDir                     string
	Listen, TLSListen, HTTPAddr string
	// Keys is more config for the agent.
	Keys string
	// TelegrafInput takes the place of its MQTT input.
	TelegrafInput string
	SQLite        bool
	// Undisturbed keeps requests from the agent, as serving the first would add to its memory.
	Undisturbed bool
}

func (t *trial) complete(s setup) setup {
	s.Uplink = cmp.Or(s.Uplink, t.vhost.URL())
	s.DataDir = cmp.Or(s.DataDir, t.scratch.Path("data"))
	s.Listen = cmp.Or(s.Listen, servers.FreeAddr())
	s.TLSListen, s.HTTPAddr = servers.FreeAddr(), servers.FreeAddr()
	return s
}

// launch writes a config from its template, and starts program with its path as the last argument.
func (t *trial) launch(config string, s setup, program string, args ...string) (*servers.Process, error) {
	var text strings.Builder
	parsed, err := template.ParseFS(configFiles, "configs/"+config)
	if err == nil {
		err = parsed.Execute(&text, s)
	}
	if err = errors.Join(err, t.scratch.Write(config, text.String())); err != nil {
		return nil, err
	}
	return t.start(program, append(args, t.scratch.Path(config))...)
}

func (t *trial) start(program string, args ...string) (*servers.Process, error) {
	command := exec.Command(program, args...)
	command.Dir = t.scratch.Dir
	// Each program runs with its own default, whatever the shell has set for the compiler.
	command.Env = append(command.Environ(), "GOGC=")
	process, err := servers.StartProcess(command, t.scratch.Path(filepath.Base(program)+".log"))
	if err == nil {
		t.atEnd(func() error { process.Kill(); return nil })
	}
	return process, err
}

func (t *trial) agentProgram() string {
	path, _ := filepath.Abs(filepath.Join(t.Programs, "weighbridge"))
	return path
}

func (t *trial) agent(s setup) (*stack, error) {
	s = t.complete(s)
	process, err := t.launch("weighbridge.yaml", s, t.agentProgram(), "run", "--config")
	if err != nil {
		return nil, err
	}
	started := &stack{addr: s.Listen, processes: []*servers.Process{process}, setup: s, isAgent: true}
	if s.TLS != nil {
		started.addr = s.TLSListen
	}
	return started, process.Await(t.ctx, servers.Listening(s.Listen))
}

func (s *stack) stop() error { return s.processes[0].Stop(syscall.SIGTERM) }

// behindMosquitto starts Mosquitto, and then the subscriber that start gives.
func (t *trial) behindMosquitto(s setup, start func(setup) (*servers.Process, error)) (*stack, error) {
	broker, err := servers.StartMosquitto(t.ctx, servers.MosquittoOptions{
		TLS: s.TLS, Config: "max_queued_messages 2000000\nmax_inflight_messages 4000\npersistence true",
	})
	if err != nil {
		return nil, err
	}
	t.atEnd(broker.Close)
	s = t.complete(s)
	s.Broker = broker.Addr
	subscriber, err := start(s)
	if err != nil {
		return nil, err
	}
	return &stack{addr: cmp.Or(broker.TLSAddr, broker.Addr), processes: []*servers.Process{broker.Process(), subscriber}, setup: s}, t.sleep(peerStart)
}

// subscribe starts a subscriber to all topics, which prints one byte for each message.
func (t *trial) subscribe(addr string) (*servers.Process, error) {
	return t.start("mosquitto_sub", "-L", "mqtt://"+addr+"/#", "-q", "1", "-N", "-F", "%r")
}

// relayTo has the stack count what the subscriber gets. The subscriber's own cost is left out.
func (s *stack) relayTo(subscriber *servers.Process) {
	s.processes = s.processes[:1]
	s.relayed = func() uint64 { return uint64(len(subscriber.Log())) }
}

func (t *trial) mosquittoAlone(s setup) (*stack, error) {
	if err := t.findPeer("mosquitto_sub"); err != nil {
		return nil, err
	}
	broker, err := t.behindMosquitto(s, func(s setup) (*servers.Process, error) { return t.subscribe(s.Broker) })
	if err == nil {
		broker.relayTo(broker.processes[1])
	}
	return broker, err
}

func (t *trial) relayingAgent(s setup) (*stack, error) {
	agent, err := t.agent(s)
	if err != nil {
		return nil, err
	}
	subscriber, err := t.subscribe(agent.addr)
	if err != nil {
		return nil, err
	}
	agent.relayTo(subscriber)
	return agent, t.sleep(peerStart)
}

func (t *trial) findPeer(program string) error {
	if t.Alone {
		return errNoPeer
	}
	if _, err := exec.LookPath(program); err != nil {
		t.note("not compared: " + program + " is not on PATH")
		return errNoPeer
	}
	return nil
}

func (t *trial) peer(program, config string, s setup) (*stack, error) {
	if err := t.findPeer(program); err != nil {
		return nil, err
	}
	return t.behindMosquitto(s, func(s setup) (*servers.Process, error) { return t.launch(config, s, program, "--config") })
}

func (t *trial) telegraf(s setup) (*stack, error) { return t.peer("telegraf", "telegraf.toml", s) }

func (t *trial) telegrafAlone(s setup) (*stack, error) {
	if err := t.findPeer("telegraf"); err != nil {
		return nil, err
	}
	process, err := t.launch("telegraf.toml", t.complete(s), "telegraf", "--config")
	if err != nil {
		return nil, err
	}
	return &stack{processes: []*servers.Process{process}}, t.sleep(peerStart)
}

func (t *trial) bento(s setup) (*stack, error) { return t.peer("bento", "bento.yaml", s) }

func (t *trial) subscribingAgent(s setup) (*stack, error) {
	both, err := t.behindMosquitto(s, func(s setup) (*servers.Process, error) {
		return t.launch("weighbridge.yaml", s, t.agentProgram(), "run", "--config")
	})
	if err == nil {
		both.isAgent = true
	}
	return both, err
}
