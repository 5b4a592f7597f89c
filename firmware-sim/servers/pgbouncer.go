package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// PgBouncer is a pooler in transaction mode, with two sessions for each database, which it hands out in turn.
type PgBouncer struct {
	// Addr is host:port.
	Addr string

	scratch *Scratch
	process *Process
}

// StartPgBouncer starts one in front of all the server's databases.
func StartPgBouncer(ctx context.Context, server *Postgres) (*PgBouncer, error) {
	program, found := findProgram("/usr/sbin/pgbouncer", "pgbouncer")
	if !found {
		return nil, notInstalled("PgBouncer", "pgbouncer")
	}
	scratch, err := NewScratch("pgbouncer")
	if err != nil {
		return nil, err
	}
	pooler := &PgBouncer{Addr: FreeAddr(), scratch: scratch}
	if err := pooler.start(ctx, program, server); err != nil {
		return nil, errors.Join(err, pooler.Close())
	}
	return pooler, nil
}

func (p *PgBouncer) start(ctx context.Context, program string, server *Postgres) error {
	config := p.scratch.Path("pgbouncer.ini")
	err := p.scratch.Write("pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
`, portOf(server.Addr), portOf(p.Addr)))
	if err != nil {
		return err
	}
	cmd := exec.Command(program, config)
	// Like PostgreSQL, it refuses to be root.
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if err := errors.Join(os.Chown(p.scratch.Dir, nobody, nobody), os.Chown(config, nobody, nobody)); err != nil {
			return err
		}
	}
	if p.process, err = StartProcess(cmd, p.scratch.Path("log")); err != nil {
		return err
	}
	return p.process.Await(ctx, Listening(p.Addr))
}

// Close kills it.
func (p *PgBouncer) Close() error {
	if p.process != nil {
		p.process.Kill()
	}
	return p.scratch.Close()
}
