package web

import (
	"context"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
)

// maxTicketWeighings bounds the memory of pairing.
const maxTicketWeighings = 40_000

func arrivals(given *parameters) question[history.Arrivals] {
	filter := given.weighingFilter()
	cursor := given.text("cursor")
	limit := given.limit()
	return func(ctx context.Context, store *history.Store) (history.Arrivals, error) {
		return store.Arrivals(ctx, filter, cursor, limit)
	}
}

func search(given *parameters) question[history.WeighingPage] {
	filter := given.weighingFilter()
	cursor := given.text("cursor")
	limit := given.limit()
	return func(ctx context.Context, store *history.Store) (history.WeighingPage, error) {
		return store.SearchWeighings(ctx, filter, cursor, limit)
	}
}

type runList struct {
	Runs []history.Run `json:"runs"`
	More bool          `json:"more"`
}

func orders(given *parameters) question[runList] {
	filter, limit := given.filter(), given.limit()
	return func(ctx context.Context, store *history.Store) (runList, error) {
		runs, err := store.Runs(ctx, filter, limit+1)
		return runList{first(runs, limit), len(runs) > limit}, err
	}
}

func order(given *parameters) question[history.Order] {
	given.require("order")
	name, filter := given.text("order"), given.filter()
	return func(ctx context.Context, store *history.Store) (history.Order, error) {
		return store.Order(ctx, name, filter)
	}
}

// ticketList has the latest of each kind first, and counts them all.
type ticketList struct {
	history.Tickets
	PairedCount   int `json:"ticketcount"`
	UnpairedCount int `json:"unpairedcount"`
}

func tickets(given *parameters) question[ticketList] {
	given.require("label", "from")
	hours := given.number("withinhours", int(history.DefaultStay.Hours()), 366*24)
	query := history.TicketsQuery{
		Filter: given.filter(), Label: given.text("label"), Within: time.Duration(hours) * time.Hour, MaxWeighings: maxTicketWeighings,
	}
	limit := given.limit()
	return func(ctx context.Context, store *history.Store) (ticketList, error) {
		all, err := store.Tickets(ctx, query)
		slices.Reverse(all.Paired)
		slices.Reverse(all.Unpaired)
		latest := history.Tickets{Paired: first(all.Paired, limit), Unpaired: first(all.Unpaired, limit)}
		return ticketList{latest, len(all.Paired), len(all.Unpaired)}, err
	}
}

type channelList struct {
	Channels []history.LatestValue `json:"channels"`
	More     bool                  `json:"more"`
}

func channels(given *parameters) question[channelList] {
	find, limit := given.text("find"), given.limit()
	return func(ctx context.Context, store *history.Store) (channelList, error) {
		found, err := store.LatestValues(ctx, find, limit+1)
		return channelList{first(found, limit), len(found) > limit}, err
	}
}

func curve(given *parameters) question[history.Curve] {
	given.require("site", "gateway", "device", "channel")
	query := history.CurveQuery{Filter: given.filter(), Calendar: history.Calendar{Zone: given.zone()}, Channel: given.text("channel")}
	return func(ctx context.Context, store *history.Store) (history.Curve, error) { return store.Curve(ctx, query) }
}

func first[Item any](items []Item, limit int) []Item { return items[:min(len(items), limit)] }
