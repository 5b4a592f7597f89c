package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/weighbridge-io/weighbridge/configs/openapi"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// api calls a running serve, and holds each answer against the OpenAPI description.
type api struct {
	*servers.Process
	t              testing.TB
	url            string
	client         *http.Client
	user, password string

	paths map[string]struct {
		Get struct {
			Parameters []struct {
				Name string
				Ref  string `yaml:"$ref"`
			}
			Responses map[string]struct{ Content map[string]yaml.Node }
		}
	}
	schemas *jsonschema.Compiler
}

func startServe(t testing.TB, args ...string) *api {
	t.Helper()
	address := servers.FreeAddr()
	a := &api{t: t, url: "http://" + address, client: http.DefaultClient, schemas: jsonschema.NewCompiler()}
	a.Process = servertest.Start(t, servertest.Build(t, "./cmd/weighbridge-backend"), append([]string{"serve", "--listen", address}, args...)...)
	servertest.Must(t, a.AwaitLog(t.Context(), "serving the fleet"))

	var parts struct{ Paths yaml.Node }
	var whole map[string]any
	servertest.Must(t, yaml.Unmarshal(openapi.Backend, &parts))
	servertest.Must(t, parts.Paths.Decode(&a.paths))
	servertest.Must(t, yaml.Unmarshal(openapi.Backend, &whole))
	closeObjects(whole)
	a.schemas.AssertFormat()
	servertest.Must(t, a.schemas.AddResource("openapi.json", whole))
	return a
}

// closeObjects makes a property that is not described a fault. Clients are told to allow for new ones.
func closeObjects(node map[string]any) {
	if node["properties"] != nil {
		node["additionalProperties"] = false
	}
	for _, child := range node {
		if object, isObject := child.(map[string]any); isObject {
			closeObjects(object)
		}
	}
}

func (a *api) fetch(target string) (status int, body []byte) {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, a.url+target, nil)
	servertest.Must(a.t, err)
	if a.user != "" {
		request.SetBasicAuth(a.user, a.password)
	}
	response, err := a.client.Do(request)
	servertest.Must(a.t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	servertest.Must(a.t, err)
	if response.StatusCode == http.StatusOK {
		a.checkParameters(request.URL)
	}

	path, responses := request.URL.Path, a.paths[request.URL.Path].Get.Responses
	kind, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	described, isListed := responses[strconv.Itoa(response.StatusCode)]
	_, hasKind := described.Content[kind]
	isFailure := !isListed && responses != nil && response.StatusCode >= 400 && kind == "text/plain"
	if !hasKind && !isFailure {
		a.t.Fatalf("%s: %d with %s is not described: %s", target, response.StatusCode, kind, body)
	}
	if kind == "application/json" {
		schema, err := a.schemas.Compile("openapi.json#/paths/" + strings.ReplaceAll(path, "/", "~1") + "/get/responses/200/content/application~1json/schema")
		servertest.Must(a.t, err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
		servertest.Must(a.t, err)
		servertest.Must(a.t, schema.Validate(value))
	}
	return response.StatusCode, body
}

func (a *api) checkParameters(target *url.URL) {
	given := target.Query()
	for _, parameter := range a.paths[target.Path].Get.Parameters {
		given.Del(parameter.Name + strings.TrimPrefix(parameter.Ref, "#/components/parameters/"))
	}
	if len(given) > 0 {
		a.t.Errorf("%s takes parameters that are not described: %v", target.Path, given)
	}
}

func (a *api) want(status int, target string, parts ...string) {
	a.t.Helper()
	got, body := a.fetch(target)
	if got != status {
		a.t.Errorf("%s: got %d, want %d: %s", target, got, status, body)
	}
	wantText(a.t, string(body), parts...)
}

// await waits until an answer holds all the parts.
func (a *api) await(target string, parts ...string) {
	a.t.Helper()
	for _, part := range parts {
		servertest.Eventually(a.t, target+" to have "+part, func() bool {
			_, body := a.fetch(target)
			return bytes.Contains(body, []byte(part))
		})
	}
}

func answer[Answer any](a *api, target string) (answer Answer) {
	a.t.Helper()
	status, body := a.fetch(target)
	if status != http.StatusOK {
		a.t.Fatalf("%s: %d: %s", target, status, body)
	}
	servertest.Must(a.t, json.Unmarshal(body, &answer))
	return answer
}
