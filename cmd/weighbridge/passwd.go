package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
)

func newPasswdCommand() *cobra.Command {
	var remove bool
	command := &cobra.Command{
		Use:   "passwd [FILE USER]",
		Short: "Set an MQTT user's password, or print a password's hash",
		Long: `Set an MQTT user's password in FILE, the config's mqtt.password_file, which is made if
it is missing. Without FILE and USER, print a hash for the config.

The password is asked for, or read as one line from standard input.`,
		Example: `  weighbridge passwd /etc/weighbridge/passwd scale7
  weighbridge passwd --delete /etc/weighbridge/passwd scale7
  weighbridge passwd < password.txt`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 2 {
				return access.CheckUserName(args[1])
			}
			if len(args) > 0 || remove {
				return errors.New("give a password file and a user name; the password itself is asked for")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if remove {
				return deleteUser(command.OutOrStdout(), args[0], args[1])
			}
			hash, err := askForHash(command)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				_, err = fmt.Fprintln(command.OutOrStdout(), hash)
				return err
			}
			return editPasswords(command.OutOrStdout(), args[0], func(file access.PasswordFile) (access.PasswordFile, error) {
				return file.Set(args[1], hash), nil
			})
		},
	}
	command.Flags().BoolVarP(&remove, "delete", "D", false, "remove the user")
	return command
}

func deleteUser(out io.Writer, path, user string) error {
	return editPasswords(out, path, func(file access.PasswordFile) (access.PasswordFile, error) {
		rest, found := file.Remove(user)
		if !found {
			return "", fmt.Errorf("%s has no user %q", path, user)
		}
		return rest, nil
	})
}

func askForHash(command *cobra.Command) (string, error) {
	var password string
	var err error
	if tty, ok := terminalOf(command); ok {
		err = converse(tty, command.ErrOrStderr(), func(terminal *term.Terminal) (err error) {
			password, err = promptTwice(terminal)
			return err
		})
	} else {
		lines := bufio.NewScanner(inputOf(command))
		lines.Scan()
		password, err = lines.Text(), lines.Err()
	}
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	if password == "" {
		return "", errors.New("the password is empty")
	}
	return access.HashPassword(password)
}

func promptTwice(terminal *term.Terminal) (string, error) {
	first, err := terminal.ReadPassword("Password: ")
	if err != nil {
		return "", err
	}
	second, err := terminal.ReadPassword("Again: ")
	if err == nil && first != second {
		err = errors.New("the two differ")
	}
	return first, err
}

// editPasswords replaces the file atomically. It keeps its owner and mode; a new one can be read by
// its folder's group, which is the agent's in /etc/weighbridge.
func editPasswords(out io.Writer, path string, edit func(access.PasswordFile) (access.PasswordFile, error)) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	text, err := os.ReadFile(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	edited, err := edit(access.PasswordFile(text))
	if err != nil {
		return err
	}
	if err := edited.Check(); err != nil {
		return fmt.Errorf("%s is left as it was: %w", path, err)
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithPermissions(0o640), renameio.IgnoreUmask(), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if isNew {
		_ = copyOwner(pending.File, filepath.Dir(path)) // Who may not give it away runs the agent themselves.
	} else if err := copyOwner(pending.File, path); err != nil {
		return fmt.Errorf("keep the owner of %s: %w", path, err)
	}
	if _, err := pending.WriteString(string(edited)); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Saved %s. A running agent reads it on `weighbridge reload`.\n", path)
	return err
}

func copyOwner(to *os.File, from string) error {
	var status syscall.Stat_t
	if err := syscall.Stat(from, &status); err != nil {
		return err
	}
	return to.Chown(int(status.Uid), int(status.Gid))
}
