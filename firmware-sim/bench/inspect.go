package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// get passes the body of a good answer to read.
func get(ctx context.Context, client *http.Client, url string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return read(response.Body)
}

// ask makes a request on the agent's control socket.
func (s *stack) ask(ctx context.Context, path string, read func(io.Reader) error) error {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(s.setup.DataDir, "control.sock"))
	}
	return get(ctx, &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}, "http://agent"+path, read)
}

// counters are those of the agent's report that scenarios need.
type counters struct {
	Input  struct{ Samples, Invalid uint64 }
	Buffer struct{ Commits, Shed uint64 }
}

func (s *stack) counters(ctx context.Context) (now counters, err error) {
	err = s.ask(ctx, "/api/status?devices=0&events=0", func(body io.Reader) error { return json.NewDecoder(body).Decode(&now) })
	return now, err
}

// meter measures a stack during work, which returns the number of messages handled. Of the agent
// it also counts the commits, and takes a profile if the options ask for one.
func (t *trial) meter(target *stack, work func() (uint64, error)) (cost, error) {
	if !target.isAgent || (target.setup.Undisturbed && t.Profiles == "") {
		return target.meter(work)
	}
	before, err := target.counters(t.ctx)
	if err != nil {
		return cost{}, err
	}
	start := time.Now()
	profiled := make(chan error, 1)
	go func() { profiled <- t.profile(target) }()
	result, err := target.meter(work)
	after, afterErr := target.counters(t.ctx)
	result.commitsPerSecond = float64(after.Buffer.Commits-before.Buffer.Commits) / time.Since(start).Seconds()
	if after.Input.Invalid > 0 {
		err = errors.Join(err, fmt.Errorf("the agent could not read %d messages", after.Input.Invalid))
	}
	return result, errors.Join(err, afterErr, <-profiled)
}

// profile takes one span.
func (t *trial) profile(agent *stack) error {
	if t.Profiles == "" {
		return nil
	}
	t.profiled++
	path := filepath.Join(t.Profiles, fmt.Sprintf("%s-%d.pprof", t.scenario, t.profiled))
	return agent.ask(t.ctx, "/api/profile?for="+t.Span.String(), func(body io.Reader) error {
		profile, err := io.ReadAll(body)
		t.note("profile: " + path)
		return errors.Join(err, os.MkdirAll(t.Profiles, 0o750), os.WriteFile(path, profile, 0o600))
	})
}
