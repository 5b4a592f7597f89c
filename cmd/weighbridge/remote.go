package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

// agentOf gives a client for the agent that runs with this config.
func agentOf(configPath string) (control.Client, error) {
	dataDir, err := config.LoadDataDir(configPath)
	switch {
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w; use sudo, or join the agent's group", err)
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w; name the agent's config with --config", err)
	}
	return control.Client{DataDir: dataDir}, err
}

// completeDevice offers the running agent's devices to the shell.
func completeDevice(command *cobra.Command, configPath, typed string) (ids []string) {
	const most = 200
	agent, err := agentOf(configPath)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(command.Context(), time.Second)
	defer cancel()
	report, _ := control.Report[status.Report](ctx, agent, status.Query{Find: typed, Devices: most})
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
