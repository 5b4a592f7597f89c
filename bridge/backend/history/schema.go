package history

import (
	"context"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
)

// The kit's inbox keeps ids unique, so the tables need no index for that.
var schema = sqldb.Schema{Name: "history", Migrations: []string{`
CREATE TABLE events (
	id           {key} NOT NULL,
	site         {key} NOT NULL,
	gateway      {key} NOT NULL,
	device       {key} NOT NULL,
	time         {time} NOT NULL,
	time_quality TEXT,
	type         TEXT NOT NULL,
	order_id     TEXT,
	data         {json} NOT NULL
);
CREATE INDEX events_by_device ON events (device, time);
CREATE INDEX events_by_order ON events (order_id) WHERE order_id IS NOT NULL;

CREATE TABLE weighings (
	id                {key} NOT NULL,
	site              {key} NOT NULL,
	gateway           {key} NOT NULL,
	device            {key} NOT NULL,
	time              {time} NOT NULL,
	time_quality      TEXT,
	net               {decimal} NOT NULL,
	gross             {decimal},
	tare              {decimal},
	unit              TEXT,
	limit_check       TEXT,
	order_id          TEXT,
	order_unconfirmed BOOLEAN NOT NULL,
	data              {json} NOT NULL
);
CREATE INDEX weighings_by_device ON weighings (device, time);
CREATE INDEX weighings_by_order ON weighings (order_id) WHERE order_id IS NOT NULL;

CREATE TABLE aggregates (
	site         {key} NOT NULL,
	gateway      {key} NOT NULL,
	device       {key} NOT NULL,
	window_start {time} NOT NULL,
	window_end   {time} NOT NULL,
	channel      {key} NOT NULL,
	unit         {key} NOT NULL,
	parts        BIGINT NOT NULL,
	count        BIGINT NOT NULL,
	missing      BIGINT NOT NULL,
	sum          {decimal} NOT NULL,
	min          {decimal},
	max          {decimal},
	mean         DOUBLE PRECISION,
	stddev       DOUBLE PRECISION,
	first        {decimal},
	first_time   {time},
	last         {decimal},
	last_time    {time},
	consumption  {decimal},
	sum_squares  {decimal}
);
CREATE UNIQUE INDEX aggregates_by_device ON aggregates (device, window_start, channel, site, gateway, window_end, unit);

CREATE TABLE live_values (
	id           {key} NOT NULL,
	site         {key} NOT NULL,
	gateway      {key} NOT NULL,
	device       {key} NOT NULL,
	time         {time} NOT NULL,
	time_quality TEXT,
	channel      {key} NOT NULL,
	value        {decimal},
	unit         TEXT,
	stable       BOOLEAN,
	labels       {json}
);
CREATE INDEX live_values_by_device ON live_values (device, time)`, `
CREATE TABLE history_channels (
	id           {serial},
	site         {key} NOT NULL,
	gateway      {key} NOT NULL,
	device       {key} NOT NULL,
	kind         {key} NOT NULL,
	channel      {key} NOT NULL,
	unit         {key} NOT NULL,
	start_micros BIGINT,
	value        {decimal},
	value_micros BIGINT,
	UNIQUE (device, channel, site, gateway, kind, unit)
);
CREATE TABLE history_hours (` + windowColumns + `, ` + windowKey + `) {updated};
CREATE TABLE history_days (` + windowColumns + `, ` + windowKey + `) {updated};
CREATE TABLE history_marks (
	name TEXT PRIMARY KEY,
	time {time} NOT NULL
);
CREATE TABLE history_arrivals (
	id     INTEGER PRIMARY KEY,
	newest BIGINT NOT NULL
);
CREATE TABLE history_gateways (
	site    {key} NOT NULL,
	gateway {key} NOT NULL,
	heard   {time} NOT NULL,
	health  {json},
	PRIMARY KEY (site, gateway)
) {updated};
ALTER TABLE weighings ADD COLUMN arrival BIGINT;
CREATE INDEX weighings_by_time ON weighings (time);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_type ON events (type, time);
CREATE INDEX live_values_by_time ON live_values (time)`},
	Conversions: map[int]func(context.Context, sqldb.Conversion) error{2: convertFormat1},
}

// windowColumns is part of format 2. A time that is not searched for is in microseconds since 1970,
// which takes SQLite a third of the room of text. The order spares PostgreSQL any padding.
const windowColumns = `
	channel_id   BIGINT NOT NULL,
	window_start {time} NOT NULL,
	end_micros   BIGINT NOT NULL,
	parts        BIGINT NOT NULL,
	count        BIGINT NOT NULL,
	missing      BIGINT NOT NULL,
	first_micros BIGINT,
	last_micros  BIGINT,
	mean         DOUBLE PRECISION,
	stddev       DOUBLE PRECISION,
	sum          {decimal} NOT NULL,
	min          {decimal},
	max          {decimal},
	first        {decimal},
	last         {decimal},
	consumption  {decimal},
	inflow       {decimal},
	outflow      {decimal},
	sum_squares  {decimal}`

const windowKey = "PRIMARY KEY (channel_id, window_start, end_micros)"

// minutesTable is part of format 2. PostgreSQL fills the pages of an index whose keys rise in groups
// only if it has no more than two columns, so there the history's own lock keeps the rows unique.
var minutesTable = map[sqldb.Dialect]string{
	sqldb.SQLite: "CREATE TABLE history_minutes (" + windowColumns + ", " + windowKey + ") {clustered}",
	sqldb.Postgres: "CREATE TABLE history_minutes (" + windowColumns + `);
		CREATE INDEX history_minutes_by_channel ON history_minutes (channel_id, window_start);
		ALTER TABLE history_minutes REPLICA IDENTITY FULL`,
}
