package servers

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"strings"
	"syscall"
)

// MosquittoOptions configures Mosquitto. The zero value lets anyone in, with Mosquitto's own limits.
type MosquittoOptions struct {
	// TLS adds a listener at TLSAddr.
	TLS *Certificates
	// Users, by name with their passwords, are the only ones let in if there are any.
	Users map[string]string
	// Config is added to mosquitto.conf.
	Config string
}

// Mosquitto is an MQTT broker. Its addresses and data stay the same across Stop, Kill and Start.
type Mosquitto struct {
	// Addr and TLSAddr are host:port.
	Addr, TLSAddr string

	program string
	scratch *Scratch
	process *Process
}

// StartMosquitto starts a broker and waits until it serves clients.
func StartMosquitto(ctx context.Context, options MosquittoOptions) (*Mosquitto, error) {
	program, found := findProgram("mosquitto", "/usr/sbin/mosquitto")
	if !found {
		return nil, notInstalled("Mosquitto", "mosquitto")
	}
	scratch, err := NewScratch("mosquitto")
	if err != nil {
		return nil, err
	}
	broker := &Mosquitto{Addr: FreeAddr(), program: program, scratch: scratch}
	if err = broker.writeConfig(ctx, options); err == nil {
		err = broker.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, broker.Close())
	}
	return broker, nil
}

func (m *Mosquitto) writeConfig(ctx context.Context, options MosquittoOptions) error {
	lines := []string{
		"user root", // no change of user, which would cancel the death signal
		"persistence_location " + m.scratch.Dir + "/",
		"listener " + portOf(m.Addr) + " 127.0.0.1",
	}
	if certs := options.TLS; certs != nil {
		m.TLSAddr = FreeAddr()
		lines = append(lines, "listener "+portOf(m.TLSAddr)+" 127.0.0.1",
			"cafile "+certs.CAFile, "certfile "+certs.Server.CertFile, "keyfile "+certs.Server.KeyFile)
	}
	if len(options.Users) == 0 {
		lines = append(lines, "allow_anonymous true")
	} else {
		if err := m.writePasswords(ctx, options.Users); err != nil {
			return err
		}
		lines = append(lines, "password_file "+m.scratch.Path("passwords"))
	}
	return m.scratch.Write("mosquitto.conf", strings.Join(append(lines, options.Config, ""), "\n"))
}

func (m *Mosquitto) writePasswords(ctx context.Context, users map[string]string) error {
	var plain strings.Builder
	for name, password := range users {
		plain.WriteString(name + ":" + password + "\n")
	}
	if err := m.scratch.Write("passwords", plain.String()); err != nil {
		return err
	}
	_, err := Output(exec.CommandContext(ctx, "mosquitto_passwd", "-U", m.scratch.Path("passwords")))
	return err
}

// Start starts a stopped broker and waits until it serves clients.
func (m *Mosquitto) Start(ctx context.Context) error {
	cmd := exec.Command(m.program, "-c", m.scratch.Path("mosquitto.conf"))
	var err error
	if m.process, err = StartProcess(cmd, m.scratch.Path("log")); err != nil {
		return err
	}
	// Listeners open in the order of the config.
	return m.process.Await(ctx, Listening(cmp.Or(m.TLSAddr, m.Addr)))
}

// Stop shuts the broker down in good order.
func (m *Mosquitto) Stop() error { return m.process.Stop(syscall.SIGTERM) }

// Kill is kill -9.
func (m *Mosquitto) Kill() { m.process.Kill() }

// Process is the broker's newest process.
func (m *Mosquitto) Process() *Process { return m.process }

// Close kills the broker and removes its data.
func (m *Mosquitto) Close() error {
	m.Kill()
	return m.scratch.Close()
}
