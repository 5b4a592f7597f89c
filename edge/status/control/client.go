package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/status"
)

// patience is how long a running agent gets for an answer that it has at hand.
const patience = 10 * time.Second

// Errors that mean that a request was never made.
var (
	ErrNoAgent   = errors.New("no agent is running")
	ErrForbidden = errors.New("permission denied")
)

// Client reaches the agent that uses a data folder. It connects anew for each request.
type Client struct{ DataDir string }

// Report fills a status.Report, or a json.RawMessage, from the agent's answer.
func Report[T status.Report | json.RawMessage](ctx context.Context, c Client, query status.Query) (T, error) {
	values := url.Values{"find": {query.Find}, "devices": {strconv.Itoa(query.Devices)}, "events": {strconv.Itoa(query.Events)}}
	return ask[T](ctx, c, "/api/status?"+values.Encode(), nil, patience)
}

// Watch is Board.Watch.
func (c Client) Watch(ctx context.Context, look status.Look) (status.Trace, error) {
	values := url.Values{"device": {look.Device}, "channel": {look.Channel}, "after": {fmt.Sprint(look.After)}, "frames": {strconv.Itoa(look.Frames)}}
	return ask[status.Trace](ctx, c, "/api/watch?"+values.Encode(), nil, patience)
}

// Send is Board.Send.
func (c Client) Send(ctx context.Context, instruction status.Instruction) (message.CommandResult, error) {
	return ask[message.CommandResult](ctx, c, "/api/commands", instruction, instruction.Life+status.AnswerTime+patience)
}

// Reload returns the path of the config file that the agent has applied.
func (c Client) Reload(ctx context.Context) (string, error) {
	return ask[string](ctx, c, "/api/reload", struct{}{}, time.Minute)
}

// Stats implements Store.
func (c Client) Stats(ctx context.Context) (buffer.Stats, error) {
	return ask[buffer.Stats](ctx, c, "/api/buffer", nil, patience)
}

// Settle implements Store.
func (c Client) Settle(ctx context.Context, settlement Settlement) (int, error) {
	return ask[int](ctx, c, "/api/buffer/settle", settlement, time.Hour)
}

// Each implements Store.
func (c Client) Each(ctx context.Context, selection Selection, take func(*Stored) error) error {
	return each(ctx, c, "/api/buffer/messages", selection, take)
}

func ask[T any](ctx context.Context, c Client, path string, body any, limit time.Duration) (answer T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the agent has not answered within %s; see its log", limit))
	defer cancel()
	err = each(ctx, c, path, body, func(value *T) error {
		answer = *value
		return nil
	})
	return answer, err
}

// each passes the JSON values of the answer to take. It posts body as JSON, unless that is nil.
func each[T any](ctx context.Context, c Client, path string, body any, take func(*T) error) error {
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		text, _ = json.Marshal(body) // Our requests hold only numbers and strings.
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://agent"+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	wentAway := func(err error) error {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("the agent went away before it had answered; restart it if it was upgraded: %w", err))
	}
	response, err := (&http.Transport{DialContext: c.dial, DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, ErrNoAgent) || errors.Is(err, ErrForbidden) {
		return err
	} else if err != nil {
		return wentAway(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		return errors.New(cmp.Or(strings.TrimSpace(string(reason)), response.Status))
	}
	for values := json.NewDecoder(response.Body); ; {
		var value T
		err := values.Decode(&value)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return wentAway(err)
		}
		if err := take(&value); err != nil {
			return err
		}
	}
	if failure := response.Trailer.Get(failureTrailer); failure != "" {
		return errors.New(failure)
	}
	return nil
}

func (c Client) dial(ctx context.Context, _, _ string) (conn net.Conn, err error) {
	err = atSocket(c.DataDir, func(address string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOTDIR):
		err = fmt.Errorf("%w with the data folder %s; start it (systemctl start weighbridge), or name its config with --config", ErrNoAgent, c.DataDir)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w for %s: use sudo, or join the agent's group", ErrForbidden, socketPath(c.DataDir))
	}
	return conn, err
}
