package demo

import (
	"context"
	"fmt"
	"strings"
	"syscall"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const (
	backend = "weighbridge-backend"
	// shownLines keeps the export of a long demo to its header and first rows.
	shownLines = 21
)

func (d *demo) withDatabase(args ...string) []string {
	return append(args, "--database", d.scratch.Path("history.db"))
}

// startHistory returns once the history service has its queue, so that it misses nothing.
func (d *demo) startHistory(ctx context.Context) (*servers.Process, error) {
	history, err := d.start("history", backend, d.withDatabase("history", "--url", d.rabbit.URL())...)
	if err != nil {
		return nil, err
	}
	if err := history.AwaitLog(ctx, "consuming"); err != nil {
		history.Kill()
		return nil, err
	}
	return history, nil
}

// showHistory stops the history service, and prints what it stored.
func (d *demo) showHistory(history *servers.Process) error {
	if err := history.Stop(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop the history service: %w\n%s", err, history.LogTail())
	}
	for _, words := range []string{"fleet", "history summary", "history export", "history verify"} {
		output, err := servers.Output(d.command(backend, d.withDatabase(strings.Fields(words)...)...))
		if err != nil {
			return err
		}
		lines := strings.Split(output, "\n")
		if len(lines) > shownLines {
			lines = append(lines[:shownLines], fmt.Sprintf("(%d more)", len(lines)-shownLines))
		}
		fmt.Fprintf(d.out, "\n$ %s %s\n%s\n", backend, words, strings.Join(lines, "\n"))
	}
	return nil
}
