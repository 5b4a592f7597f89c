package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
)

func newMigrateCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Bring the database to this version's format, as a start of the history does, and compact an SQLite file",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := o.load()
			if err != nil {
				return err
			}
			store, err := history.OpenToChange(command.Context(), config.History.Location, logger(command))
			if err != nil {
				return err
			}
			if err := errors.Join(store.Compact(command.Context()), store.Close()); err != nil {
				return err
			}
			say(command, "%s is up to date", config.History.Location)
			return nil
		},
	}
}

func newPruneCommand(o *options) *cobra.Command {
	command := &cobra.Command{Use: "prune", Short: "Delete now what history.keep no longer keeps, as the history does each hour", Args: cobra.NoArgs}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.load()
		if err != nil {
			return err
		}
		if config.History.Keep == (history.Keep{}) {
			return errors.New("everything is kept for ever; set a time under history.keep in the config file, such as minutes: 90d")
		}
		store, err := history.OpenToChange(command.Context(), config.History.Location, logger(command))
		if err != nil {
			return err
		}
		all, err := store.Prune(command.Context(), config.History.Keep, time.Now())
		if *asJSON {
			return errors.Join(err, store.Close(), printJSON(command, all))
		}
		for _, done := range all {
			say(command, "%s: %d rows from before %s deleted", done.Kind, done.Rows, done.Before)
		}
		return errors.Join(err, store.Close())
	}
	return command
}
