package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/configs"
	"github.com/weighbridge-io/weighbridge/edge/commission"
	"github.com/weighbridge-io/weighbridge/edge/config"
)

// guestURL is a RabbitMQ on this machine, as it is when new. Its password is guestPassword.
const guestURL, guestPassword = "amqp://guest@localhost/", "guest"

func newInitCommand() *cobra.Command {
	var draft commission.Draft
	var passwordFromStdin bool
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a first config",
		Long: `Write a first, commented config. On a terminal it asks for what the flags do not say.

RabbitMQ's password goes into the file amqp-password beside the config. It is asked for,
read from standard input, or taken from AMQP_PASSWORD. Nothing is overwritten, except for
the package's example config while that is untouched.`,
		Example: `  sudo weighbridge init
  weighbridge init --config weighbridge.yaml
  sudo weighbridge init --site plant1 --gateway gw1 --url amqp://gw1@rabbit1/ --password-stdin < password.txt`,
		Args: cobra.NoArgs,
	}
	path, flags := configFlag(command), command.Flags()
	flags.StringVar(&draft.Site, "site", "plant1", "the site's `name`")
	flags.StringVar(&draft.Gateway, "gateway", hostName(), "this gateway's `name`")
	flags.StringArrayVar(&draft.URLs, "url", []string{guestURL}, "RabbitMQ's `URL`, with a user and no password; once for each node")
	flags.BoolVar(&passwordFromStdin, "password-stdin", false, "read RabbitMQ's password from standard input")
	flags.StringVar(&draft.MQTTListen, "mqtt-listen", "127.0.0.1:1883", "the `address` for MQTT devices; 0.0.0.0:1883 admits other machines, with a login")
	flags.StringVar(&draft.HTTPListen, "http-listen", config.DefaultHTTPListen, "the status page's `address`")
	flags.StringVar(&draft.DataDir, "data-dir", "", "the buffer's `folder` (default "+config.DefaultDataDir+" for a config under /etc, else data beside it)")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		draft.DataDir, err = dataDirFor(*path, draft.DataDir)
		if err != nil {
			return err
		}
		if err := cmp.Or(commission.CheckVacant(*path, configs.Example), draft.Validate()); err != nil {
			return suggestSudo(err)
		}
		if err := completeDraft(command, &draft, passwordFromStdin); err != nil {
			return err
		}
		if err := draft.Write(*path, configs.Example); err != nil {
			return suggestSudo(err)
		}
		printNextSteps(command.OutOrStdout(), *path, &draft)
		return nil
	}
	return command
}

func hostName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	if host == "" || len(host) > 40 {
		return "gw1"
	}
	return host
}

// dataDirFor makes a given folder absolute, as one in the config would start from the config's.
func dataDirFor(configPath, given string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	absolute, err := filepath.Abs(configPath)
	if strings.HasPrefix(absolute, "/etc/") {
		return config.DefaultDataDir, nil
	}
	return "data", err
}

func completeDraft(command *cobra.Command, draft *commission.Draft, passwordFromStdin bool) error {
	draft.Password = settings.Secret(os.Getenv("AMQP_PASSWORD"))
	if tty, ok := terminalOf(command); ok {
		err := converse(tty, command.ErrOrStderr(), func(terminal *term.Terminal) error { return interview(command, terminal, draft) })
		if errors.Is(err, io.EOF) {
			return errors.New("cancelled; nothing was written")
		} else if err != nil {
			return err
		}
	} else if passwordFromStdin {
		lines := bufio.NewScanner(inputOf(command))
		if !lines.Scan() || lines.Text() == "" {
			return cmp.Or(lines.Err(), errors.New("--password-stdin: standard input holds no password"))
		}
		draft.Password = settings.Secret(lines.Text())
	}
	if draft.Password == "" && strings.Contains(draft.URLs[0], "://guest@") {
		draft.Password = guestPassword
	}
	return nil
}

// interview asks for what the flags do not say.
func interview(command *cobra.Command, terminal *term.Terminal, draft *commission.Draft) error {
	for _, question := range []struct {
		flag, text string
		answer     *string
	}{
		{"site", "Site", &draft.Site},
		{"gateway", "Gateway, unique at that site", &draft.Gateway},
		{"mqtt-listen", "MQTT address; 0.0.0.0:1883 admits other machines", &draft.MQTTListen},
		{"url", "RabbitMQ, as amqp://USER@HOST/", &draft.URLs[0]},
	} {
		if command.Flags().Changed(question.flag) {
			continue
		}
		if err := askUntilValid(terminal, question.text, question.answer, draft.Validate); err != nil {
			return err
		}
	}
	for draft.Password == "" {
		password, err := terminal.ReadPassword("That RabbitMQ user's password: ")
		if err != nil {
			return err
		}
		draft.Password = settings.Secret(password)
	}
	return nil
}

// askUntilValid offers what answer holds as the default.
func askUntilValid(terminal *term.Terminal, question string, answer *string, validate func() error) error {
	suggestion := *answer
	terminal.SetPrompt(fmt.Sprintf("%s [%s]: ", question, suggestion))
	for {
		line, err := terminal.ReadLine()
		if err != nil {
			return err
		}
		*answer = cmp.Or(strings.TrimSpace(line), suggestion)
		mistake := validate()
		if mistake == nil {
			return nil
		}
		fmt.Fprintln(terminal, mistake)
	}
}

func printNextSteps(out io.Writer, path string, draft *commission.Draft) {
	steps := []string{"weighbridge check --connect --config " + path, "weighbridge run --config " + path}
	sudo := ""
	if path == config.DefaultPath {
		steps, sudo = []string{"weighbridge check --connect", "systemctl start weighbridge"}, "sudo "
	}
	if draft.NeedsUsers() {
		steps = append([]string{"weighbridge passwd " + filepath.Join(filepath.Dir(path), commission.UsersFile) + " DEVICE   # for each MQTT device"}, steps...)
	}
	fmt.Fprintf(out, "Wrote %s. For a serial scale, add what `weighbridge probe PORT` prints. Then:\n", path)
	for _, step := range steps {
		fmt.Fprintf(out, "  %s%s\n", sudo, step)
	}
}
