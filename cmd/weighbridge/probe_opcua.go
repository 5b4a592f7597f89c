package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/opcua"
)

// passwordVariable holds the password, which a flag would show to every user of the machine.
const passwordVariable = "OPCUA_PASSWORD"

// opcuaProbe holds the flags for an OPC UA server.
type opcuaProbe struct {
	server  opcua.Server
	from    opcua.Node
	limit   int
	dataDir string
}

func (o *opcuaProbe) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.Func("node", "for OPC UA: browse under this `node`", func(text string) error { return o.from.UnmarshalText([]byte(text)) })
	flags.IntVar(&o.limit, "limit", 100, "for OPC UA: list at most this many variables")
	flags.Func("security", "for OPC UA: `encrypt`, sign or none (default the best on offer)", func(text string) error {
		return o.server.Security.UnmarshalText([]byte(text))
	})
	flags.StringVar(&o.server.User, "user", "", "for OPC UA: log in, with the password in $"+passwordVariable)
	flags.StringVar((*string)(&o.server.CertFile), "cert-file", "", "for OPC UA: our certificate, in place of the agent's own")
	flags.StringVar((*string)(&o.server.KeyFile), "key-file", "", "for OPC UA: its key")
	flags.StringVar(&o.dataDir, "data-dir", config.DefaultDataDir, "for OPC UA: the agent's folder, which keeps its own certificate")
}

func (o *opcuaProbe) run(cmd *cobra.Command, endpoint string) error {
	if o.limit < 1 {
		return errors.New("--limit: must be above 0")
	}
	o.server.Endpoint = endpoint
	if o.server.User != "" {
		o.server.Password = settings.Secret(os.Getenv(passwordVariable))
	}
	survey, err := opcua.Browse(cmd.Context(), o.server, &opcua.OwnCertificate{DataDir: o.dataDir}, o.from, o.limit)
	if err != nil {
		return err
	}
	if len(survey.Variables) == 0 {
		return errors.New("found no variables. Check --node, and the user's rights")
	}
	printSurvey(cmd.OutOrStdout(), survey)
	return nil
}

// configReference is what a config file would replace by a variable's or a file's content.
var configReference = regexp.MustCompile(`\$\{[^}]*\}`)

// yamlText quotes a server's text, so that it stays text in a config file.
func yamlText[Text ~string](text Text) string {
	return configReference.ReplaceAllString(strconv.Quote(string(text)), "$$${0}")
}

// printSurvey writes YAML, so that all of it can be pasted.
func printSurvey(out io.Writer, survey *opcua.Survey) {
	server := survey.Server
	fmt.Fprintf(out, "# The server offers: %s.\n", survey.Offers)
	if survey.BrowsedOpenly {
		fmt.Fprintln(out, "# It was browsed with no security. For the config below, it must trust the agent's certificate.")
	}
	fmt.Fprintf(out, "opcua:\n  - id: plc1\n    endpoint: %s\n", yamlText(server.Endpoint))
	if server.Security == opcua.NoSecurity {
		fmt.Fprintln(out, "    security: none   # anyone on the network can read and forge its values")
	} else {
		fmt.Fprintf(out, "    security: %s\n    server_fingerprint: \"%s\"   # compare it on the server itself\n", server.Security, server.Fingerprints[0])
	}
	if server.Policy != "" {
		fmt.Fprintf(out, "    security_policy: %s   # retired; turn on a newer one in the server if you can\n", server.Policy)
	}
	if server.CertFile != "" {
		fmt.Fprintf(out, "    cert_file: %s\n    key_file: %s\n", yamlText(lastingName(string(server.CertFile))), yamlText(lastingName(string(server.KeyFile))))
	}
	if server.User != "" {
		fmt.Fprintf(out, "    user: %s\n    password: ${%s}\n", yamlText(server.User), passwordVariable)
	}
	fmt.Fprintln(out, "    channels:")
	for _, variable := range survey.Variables {
		indent := "      "
		if !variable.Usable {
			indent += "# "
		}
		fmt.Fprintf(out, "%s%s: {node: %s}   # %s\n", indent, yamlText(variable.Name), yamlText(variable.Node), variable.Value)
	}
	if survey.Cut {
		fmt.Fprintln(out, "# There are more. Raise --limit, or narrow the search with --node.")
	}
}
