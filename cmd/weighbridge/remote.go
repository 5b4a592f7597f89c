package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

// agentPatience is how long a running agent gets for an answer that it has at hand.
const agentPatience = 10 * time.Second

// agentOf gives a client for the agent that runs with this config.
func agentOf(configPath string) (control.Client, error) {
	dataDir, err := config.LoadDataDir(configPath)
	switch {
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w; use sudo, or join the agent's group", err)
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w; name the agent's config with --config", err)
	}
	return control.NewClient(dataDir), err
}

// askAgent makes one request of the agent that runs with this config.
func askAgent[T any](command *cobra.Command, configPath string, request control.Request, patience time.Duration) (answer T, err error) {
	agent, err := agentOf(configPath)
	if err != nil {
		return answer, err
	}
	return control.Ask[T](command.Context(), agent, request, patience)
}

// completeDevice offers the running agent's devices to the shell.
func completeDevice(command *cobra.Command, configPath, typed string) (ids []string) {
	const most = 200
	request := control.Request{Action: control.ActionReport, Query: status.Query{Find: typed, Devices: most}}
	report, _ := askAgent[status.Report](command, configPath, request, time.Second)
	for _, device := range report.Devices {
		if strings.HasPrefix(device.ID, typed) && printable.Text(device.ID) == device.ID {
			ids = append(ids, device.ID)
		}
	}
	return ids
}

func writeJSONLine[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// columns lines up text that may come from devices.
type columns struct{ *tabwriter.Writer }

func newColumns(out io.Writer) columns { return columns{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (c columns) row(cells ...string) {
	for i := range cells {
		cells[i] = printable.Text(cells[i])
	}
	fmt.Fprintln(c, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}
