package setup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const managementTimeout = 30 * time.Second

// Management is RabbitMQ's HTTP API, the only way to list bindings and to set policies.
type Management struct {
	// URL is such as http://rabbit1:15672. Without a login of its own it gets that of the AMQP URL.
	URL settings.URL       `yaml:"url"`
	TLS settings.ClientTLS `yaml:"tls"`
}

// api calls the management API about one virtual host.
type api struct {
	base   *url.URL
	login  *url.Userinfo
	vhost  string
	client *http.Client
}

func (m Management) open(broker settings.URL) (*api, error) {
	base, err := m.URL.Parse()
	if err != nil {
		return nil, fmt.Errorf("management URL: %w", err)
	}
	uri, err := ParseURI(broker)
	if err != nil {
		return nil, err
	}
	security, err := m.TLS.Build()
	if err != nil {
		return nil, err
	}
	login := base.User
	base.User = nil
	if login == nil {
		login = url.UserPassword(uri.Username, uri.Password)
	}
	transport := &http.Transport{TLSClientConfig: security, DisableKeepAlives: true}
	return &api{base: base, login: login, vhost: uri.Vhost, client: &http.Client{Transport: transport, Timeout: managementTimeout}}, nil
}

// ParseURI splits an AMQP URL. Its error never quotes it.
func ParseURI(broker settings.URL) (amqp.URI, error) {
	uri, err := amqp.ParseURI(broker.Reveal())
	if err != nil {
		return uri, errors.New("the AMQP URL must look like amqp://user:password@host:5672/vhost")
	}
	return uri, nil
}

// errNoSuchPath is what a plugin's part of the API gives while that plugin is off.
var errNoSuchPath = errors.New("not found")

// list gets all things of one kind, such as "bindings", in the virtual host.
func list[T any](ctx context.Context, a *api, kind string) ([]T, error) {
	return get[T](ctx, a, kind, a.vhost)
}

// get reads a list. The levels of path are escaped here.
func get[T any](ctx context.Context, a *api, path ...string) (things []T, err error) {
	answer, err := a.call(ctx, http.MethodGet, nil, path)
	if err == nil {
		err = json.Unmarshal(answer, &things)
	}
	return things, err
}

func put[T any](ctx context.Context, a *api, thing T, path ...string) error {
	body, err := json.Marshal(thing)
	if err == nil {
		_, err = a.call(ctx, http.MethodPut, body, path)
	}
	return err
}

func (a *api) call(ctx context.Context, method string, body []byte, path []string) ([]byte, error) {
	const largestAnswer = 256 << 20
	address := a.base.JoinPath("api")
	for _, level := range path {
		address = address.JoinPath(url.PathEscape(level))
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	password, _ := a.login.Password()
	request.SetBasicAuth(a.login.Username(), password)
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("management API: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, largestAnswer))
	// A refusal may quote what was sent, which for these holds a password.
	if method == http.MethodPut && (path[0] == "users" || path[0] == "parameters") {
		answer = []byte("see RabbitMQ's log")
	}
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("the management API refused %s %s: check the password, and that the user has the tag "+
			"policymaker, or administrator for users and sites", method, address)
	case response.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("management API: %s %s: %w", method, address, errNoSuchPath)
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("management API: %s %s: %s: %.200q", method, address, response.Status, answer)
	}
	return answer, err
}

// Groups names the groups that exist in the virtual host of an AMQP URL.
func (m Management) Groups(ctx context.Context, broker settings.URL) (names []string, err error) {
	client, err := m.open(broker)
	if err != nil {
		return nil, err
	}
	queues, err := list[listedQueue](ctx, client, "queues")
	for _, queue := range queues {
		name, _, _ := strings.Cut(strings.TrimPrefix(queue.Name, topology.GroupPrefix), ".")
		if queue.Name == (topology.Group{Name: name}).Dead() {
			names = append(names, name)
		}
	}
	return names, err
}
