package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

func newRetryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "retry NUMBER... | --all",
		Short:   "Send set-aside messages again",
		Example: "  weighbridge buffer retry 3 4\n  weighbridge buffer retry --all",
	}
	path := configFlag(command)
	all := command.Flags().Bool("all", false, "every set-aside message")
	command.RunE = func(command *cobra.Command, args []string) error {
		numbers, err := setAsideNumbers(args, *all)
		if err != nil {
			return err
		}
		return settle(command, *path, control.Settlement{Numbers: numbers}, "Put back in the buffer")
	}
	return command
}

func newSendHeldCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "send --held",
		Short:   "Send the messages of a former name of the gateway, under that name",
		Example: "  weighbridge buffer list --held\n  weighbridge buffer send --held",
		Args:    cobra.NoArgs,
	}
	path := configFlag(command)
	held := command.Flags().Bool("held", false, "every held message")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if !*held {
			return errors.New("give --held; for set-aside messages, use `weighbridge buffer retry`")
		}
		return settle(command, *path, control.Settlement{Held: true}, "Released to be sent")
	}
	return command
}

func newDiscardCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "discard NUMBER... | --all | --held",
		Short:   "Delete set-aside or held messages for good",
		Example: "  weighbridge buffer discard 3 4\n  weighbridge buffer discard --all\n  weighbridge buffer discard --held",
	}
	path := configFlag(command)
	all := command.Flags().Bool("all", false, "every set-aside message")
	held := command.Flags().Bool("held", false, "every message that was made under a former name of the gateway")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		settlement := control.Settlement{Discard: true, Held: *held}
		if !*held {
			settlement.Numbers, err = setAsideNumbers(args, *all)
		} else if *all || len(args) > 0 {
			err = errors.New("--held takes neither numbers nor --all, which are for set-aside messages")
		}
		if err != nil {
			return err
		}
		return settle(command, *path, settlement, "Deleted")
	}
	return command
}

// setAsideNumbers gives none for all.
func setAsideNumbers(args []string, all bool) (numbers []uint64, err error) {
	if all == (len(args) > 0) {
		return nil, errors.New("give either --all, or numbers from `weighbridge buffer list --set-aside`")
	}
	for _, text := range args {
		number, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return nil, fmt.Errorf("%q is not a number from `weighbridge buffer list --set-aside`", text)
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}

func settle(command *cobra.Command, configPath string, settlement control.Settlement, done string) error {
	return withBuffer(configPath, func(store control.Store) error {
		count, err := store.Settle(command.Context(), settlement)
		if err == nil {
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s: %d.\n", done, count)
		}
		return err
	})
}
