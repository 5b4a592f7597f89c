PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE weighbridge_schemas (name TEXT PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO weighbridge_schemas VALUES('inbox',2);
INSERT INTO weighbridge_schemas VALUES('history',2);
CREATE TABLE weighbridge_bookmarks (
	name        TEXT PRIMARY KEY,
	next_offset BIGINT NOT NULL
);
CREATE TABLE weighbridge_receipts (
	source    TEXT NOT NULL,
	subject   TEXT NOT NULL,
	exchange  TEXT NOT NULL,
	series_id TEXT NOT NULL,
	block     BIGINT NOT NULL,
	consumer  TEXT NOT NULL,
	receipts  BLOB NOT NULL,
	PRIMARY KEY (source, subject, exchange, series_id, block, consumer)
) WITHOUT ROWID;
INSERT INTO weighbridge_receipts VALUES('/plant1/gw1','floor1','weighbridge.aggregates','floor1-weighbridge.aggregates',0,'history',X'031e666c6f6f72312d77656967686272696467652e616767726567617465732d02d0d7dcd284650402d00f');
INSERT INTO weighbridge_receipts VALUES('/plant1/gw1','floor1','weighbridge.events','floor1-weighbridge.events',0,'history',X'031a666c6f6f72312d77656967686272696467652e6576656e74732d02d0d7dcd284650402d00f');
INSERT INTO weighbridge_receipts VALUES('/plant1/gw1','floor1','weighbridge.live','floor1-weighbridge.live',0,'history',X'0318666c6f6f72312d77656967686272696467652e6c6976652d02d0d7dcd28465');
CREATE TABLE weighbridge_version1 (oldest TEXT);
INSERT INTO weighbridge_version1 VALUES(NULL);
CREATE TABLE events (
	id           TEXT NOT NULL,
	site         TEXT NOT NULL,
	gateway      TEXT NOT NULL,
	device       TEXT NOT NULL,
	time         TEXT NOT NULL,
	time_quality TEXT,
	type         TEXT NOT NULL,
	order_id     TEXT,
	data         TEXT NOT NULL
);
INSERT INTO events VALUES('floor1-weighbridge.events-1','plant1','gw1','floor1','2025-01-02T04:00:01.000000Z',NULL,'ORDER_STARTED','A-17','{"order":"A-17"}');
CREATE TABLE weighings (
	id                TEXT NOT NULL,
	site              TEXT NOT NULL,
	gateway           TEXT NOT NULL,
	device            TEXT NOT NULL,
	time              TEXT NOT NULL,
	time_quality      TEXT,
	net_exact               TEXT NOT NULL,
	gross_exact             TEXT,
	tare_exact              TEXT,
	unit              TEXT,
	limit_check       TEXT,
	order_id          TEXT,
	order_unconfirmed BOOLEAN NOT NULL,
	data              TEXT NOT NULL
, arrival BIGINT, net NUMERIC AS (CAST(net_exact AS NUMERIC)), gross NUMERIC AS (CAST(gross_exact AS NUMERIC)), tare NUMERIC AS (CAST(tare_exact AS NUMERIC)));
INSERT INTO weighings VALUES('floor1-weighbridge.events-2','plant1','gw1','floor1','2025-01-02T04:00:02.000000Z',NULL,'12.340',NULL,'1.200','kg',NULL,'A-17',0,'{"net":12.340,"tare":1.200,"unit":"kg","order":"A-17"}',1);
CREATE TABLE live_values (
	id           TEXT NOT NULL,
	site         TEXT NOT NULL,
	gateway      TEXT NOT NULL,
	device       TEXT NOT NULL,
	time         TEXT NOT NULL,
	time_quality TEXT,
	channel      TEXT NOT NULL,
	value_exact        TEXT,
	unit         TEXT,
	stable       BOOLEAN,
	labels       TEXT
, value NUMERIC AS (CAST(value_exact AS NUMERIC)));
INSERT INTO live_values VALUES('floor1-weighbridge.live-1','plant1','gw1','floor1','2025-01-02T04:00:01.000000Z',NULL,'weight','1.10','kg',NULL,NULL);
CREATE TABLE history_channels (
	id           INTEGER PRIMARY KEY,
	site         TEXT NOT NULL,
	gateway      TEXT NOT NULL,
	device       TEXT NOT NULL,
	kind         TEXT NOT NULL,
	channel      TEXT NOT NULL,
	unit         TEXT NOT NULL,
	start_micros BIGINT,
	value        TEXT,
	value_micros BIGINT,
	UNIQUE (device, channel, site, gateway, kind, unit)
);
INSERT INTO history_channels VALUES(1,'plant1','gw1','floor1','samples','weight','kg',1735790400000000,'1.10',1735790401000000);
CREATE TABLE history_hours (
	channel_id   BIGINT NOT NULL,
	window_start TEXT NOT NULL,
	end_micros   BIGINT NOT NULL,
	parts        BIGINT NOT NULL,
	count        BIGINT NOT NULL,
	missing      BIGINT NOT NULL,
	first_micros BIGINT,
	last_micros  BIGINT,
	mean         DOUBLE PRECISION,
	stddev       DOUBLE PRECISION,
	sum          TEXT NOT NULL,
	min          TEXT,
	max          TEXT,
	first        TEXT,
	last         TEXT,
	consumption  TEXT,
	inflow       TEXT,
	outflow      TEXT,
	sum_squares  TEXT, PRIMARY KEY (channel_id, window_start, end_micros)) WITHOUT ROWID;
INSERT INTO history_hours VALUES(1,'2025-01-02T04:00:00.000000Z',1735794000000000,2,3,2,1735790400000000,1735790400002000,2.0,0.81649658092772603446,'6.000','1.000','3.000','1.000','3.000',NULL,NULL,NULL,'14.00000000000000000000000000000000000');
CREATE TABLE history_days (
	channel_id   BIGINT NOT NULL,
	window_start TEXT NOT NULL,
	end_micros   BIGINT NOT NULL,
	parts        BIGINT NOT NULL,
	count        BIGINT NOT NULL,
	missing      BIGINT NOT NULL,
	first_micros BIGINT,
	last_micros  BIGINT,
	mean         DOUBLE PRECISION,
	stddev       DOUBLE PRECISION,
	sum          TEXT NOT NULL,
	min          TEXT,
	max          TEXT,
	first        TEXT,
	last         TEXT,
	consumption  TEXT,
	inflow       TEXT,
	outflow      TEXT,
	sum_squares  TEXT, PRIMARY KEY (channel_id, window_start, end_micros)) WITHOUT ROWID;
INSERT INTO history_days VALUES(1,'2025-01-02T00:00:00.000000Z',1735862400000000,2,3,2,1735790400000000,1735790400002000,2.0,0.81649658092772603446,'6.000','1.000','3.000','1.000','3.000',NULL,NULL,NULL,'14.00000000000000000000000000000000000');
CREATE TABLE history_marks (
	name TEXT PRIMARY KEY,
	time TEXT NOT NULL
);
CREATE TABLE history_arrivals (
	id     INTEGER PRIMARY KEY,
	newest BIGINT NOT NULL
);
INSERT INTO history_arrivals VALUES(1,1);
CREATE TABLE history_gateways (
	site    TEXT NOT NULL,
	gateway TEXT NOT NULL,
	heard   TEXT NOT NULL,
	health  TEXT,
	PRIMARY KEY (site, gateway)
) WITHOUT ROWID;
CREATE TABLE history_minutes (
	channel_id   BIGINT NOT NULL,
	window_start TEXT NOT NULL,
	end_micros   BIGINT NOT NULL,
	parts        BIGINT NOT NULL,
	count        BIGINT NOT NULL,
	missing      BIGINT NOT NULL,
	first_micros BIGINT,
	last_micros  BIGINT,
	mean         DOUBLE PRECISION,
	stddev       DOUBLE PRECISION,
	sum          TEXT NOT NULL,
	min          TEXT,
	max          TEXT,
	first        TEXT,
	last         TEXT,
	consumption  TEXT,
	inflow       TEXT,
	outflow      TEXT,
	sum_squares  TEXT, PRIMARY KEY (channel_id, window_start, end_micros)) WITHOUT ROWID;
INSERT INTO history_minutes VALUES(1,'2025-01-02T04:00:00.000000Z',1735790460000000,2,3,2,1735790400000000,1735790400002000,2.0,0.81649658092772603446,'6.000','1.000','3.000','1.000','3.000',NULL,NULL,NULL,'14.00000000000000000000000000000000000');
CREATE INDEX events_by_device ON events (device, time);
CREATE INDEX events_by_order ON events (order_id) WHERE order_id IS NOT NULL;
CREATE INDEX weighings_by_device ON weighings (device, time);
CREATE INDEX weighings_by_order ON weighings (order_id) WHERE order_id IS NOT NULL;
CREATE INDEX live_values_by_device ON live_values (device, time);
CREATE INDEX weighings_by_time ON weighings (time);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_type ON events (type, time);
CREATE INDEX live_values_by_time ON live_values (time);
CREATE UNIQUE INDEX weighings_by_arrival ON weighings (arrival);
CREATE VIEW aggregates AS SELECT c.site, c.gateway, c.device, w.window_start, strftime('%Y-%m-%dT%H:%M:%S', w.end_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.end_micros % 1000000) AS window_end, c.channel, c.unit, w.parts, w.count, w.missing, CAST(w.sum AS NUMERIC) AS sum, w.sum AS sum_exact, CAST(w.min AS NUMERIC) AS min, w.min AS min_exact, CAST(w.max AS NUMERIC) AS max, w.max AS max_exact, w.mean, w.stddev, CAST(w.first AS NUMERIC) AS first, w.first AS first_exact, strftime('%Y-%m-%dT%H:%M:%S', w.first_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.first_micros % 1000000) AS first_time, CAST(w.last AS NUMERIC) AS last, w.last AS last_exact, strftime('%Y-%m-%dT%H:%M:%S', w.last_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.last_micros % 1000000) AS last_time, CAST(w.consumption AS NUMERIC) AS consumption, w.consumption AS consumption_exact, w.sum_squares, CAST(w.inflow AS NUMERIC) AS inflow, w.inflow AS inflow_exact, CAST(w.outflow AS NUMERIC) AS outflow, w.outflow AS outflow_exact FROM history_channels AS c CROSS JOIN history_minutes AS w WHERE w.channel_id = c.id AND c.kind = 'samples';
CREATE VIEW weighing_aggregates AS SELECT c.site, c.gateway, c.device, w.window_start, strftime('%Y-%m-%dT%H:%M:%S', w.end_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.end_micros % 1000000) AS window_end, c.channel, c.unit, w.parts, w.count, w.missing, CAST(w.sum AS NUMERIC) AS sum, w.sum AS sum_exact, CAST(w.min AS NUMERIC) AS min, w.min AS min_exact, CAST(w.max AS NUMERIC) AS max, w.max AS max_exact, w.mean, w.stddev, CAST(w.first AS NUMERIC) AS first, w.first AS first_exact, strftime('%Y-%m-%dT%H:%M:%S', w.first_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.first_micros % 1000000) AS first_time, CAST(w.last AS NUMERIC) AS last, w.last AS last_exact, strftime('%Y-%m-%dT%H:%M:%S', w.last_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.last_micros % 1000000) AS last_time, CAST(w.consumption AS NUMERIC) AS consumption, w.consumption AS consumption_exact, w.sum_squares, CAST(w.inflow AS NUMERIC) AS inflow, w.inflow AS inflow_exact, CAST(w.outflow AS NUMERIC) AS outflow, w.outflow AS outflow_exact FROM history_channels AS c CROSS JOIN history_minutes AS w WHERE w.channel_id = c.id AND c.kind = 'weighings';
CREATE VIEW grafana_minutes AS SELECT CAST(strftime('%s', window_start) AS INTEGER) AS time, site || '/' || gateway || '/' || device || ' ' || channel || ' ' || unit AS metric, site, gateway, device, channel, unit, window_start, count, mean, min, max, last, consumption FROM aggregates;
CREATE VIEW aggregates_hourly AS SELECT c.site, c.gateway, c.device, w.window_start, strftime('%Y-%m-%dT%H:%M:%S', w.end_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.end_micros % 1000000) AS window_end, c.channel, c.unit, w.parts, w.count, w.missing, CAST(w.sum AS NUMERIC) AS sum, w.sum AS sum_exact, CAST(w.min AS NUMERIC) AS min, w.min AS min_exact, CAST(w.max AS NUMERIC) AS max, w.max AS max_exact, w.mean, w.stddev, CAST(w.first AS NUMERIC) AS first, w.first AS first_exact, strftime('%Y-%m-%dT%H:%M:%S', w.first_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.first_micros % 1000000) AS first_time, CAST(w.last AS NUMERIC) AS last, w.last AS last_exact, strftime('%Y-%m-%dT%H:%M:%S', w.last_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.last_micros % 1000000) AS last_time, CAST(w.consumption AS NUMERIC) AS consumption, w.consumption AS consumption_exact, w.sum_squares, CAST(w.inflow AS NUMERIC) AS inflow, w.inflow AS inflow_exact, CAST(w.outflow AS NUMERIC) AS outflow, w.outflow AS outflow_exact FROM history_channels AS c CROSS JOIN history_hours AS w WHERE w.channel_id = c.id AND c.kind = 'samples';
CREATE VIEW weighing_aggregates_hourly AS SELECT c.site, c.gateway, c.device, w.window_start, strftime('%Y-%m-%dT%H:%M:%S', w.end_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.end_micros % 1000000) AS window_end, c.channel, c.unit, w.parts, w.count, w.missing, CAST(w.sum AS NUMERIC) AS sum, w.sum AS sum_exact, CAST(w.min AS NUMERIC) AS min, w.min AS min_exact, CAST(w.max AS NUMERIC) AS max, w.max AS max_exact, w.mean, w.stddev, CAST(w.first AS NUMERIC) AS first, w.first AS first_exact, strftime('%Y-%m-%dT%H:%M:%S', w.first_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.first_micros % 1000000) AS first_time, CAST(w.last AS NUMERIC) AS last, w.last AS last_exact, strftime('%Y-%m-%dT%H:%M:%S', w.last_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.last_micros % 1000000) AS last_time, CAST(w.consumption AS NUMERIC) AS consumption, w.consumption AS consumption_exact, w.sum_squares, CAST(w.inflow AS NUMERIC) AS inflow, w.inflow AS inflow_exact, CAST(w.outflow AS NUMERIC) AS outflow, w.outflow AS outflow_exact FROM history_channels AS c CROSS JOIN history_hours AS w WHERE w.channel_id = c.id AND c.kind = 'weighings';
CREATE VIEW grafana_hours AS SELECT CAST(strftime('%s', window_start) AS INTEGER) AS time, site || '/' || gateway || '/' || device || ' ' || channel || ' ' || unit AS metric, site, gateway, device, channel, unit, window_start, count, mean, min, max, last, consumption FROM aggregates_hourly;
CREATE VIEW aggregates_daily AS SELECT c.site, c.gateway, c.device, w.window_start, strftime('%Y-%m-%dT%H:%M:%S', w.end_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.end_micros % 1000000) AS window_end, c.channel, c.unit, w.parts, w.count, w.missing, CAST(w.sum AS NUMERIC) AS sum, w.sum AS sum_exact, CAST(w.min AS NUMERIC) AS min, w.min AS min_exact, CAST(w.max AS NUMERIC) AS max, w.max AS max_exact, w.mean, w.stddev, CAST(w.first AS NUMERIC) AS first, w.first AS first_exact, strftime('%Y-%m-%dT%H:%M:%S', w.first_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.first_micros % 1000000) AS first_time, CAST(w.last AS NUMERIC) AS last, w.last AS last_exact, strftime('%Y-%m-%dT%H:%M:%S', w.last_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.last_micros % 1000000) AS last_time, CAST(w.consumption AS NUMERIC) AS consumption, w.consumption AS consumption_exact, w.sum_squares, CAST(w.inflow AS NUMERIC) AS inflow, w.inflow AS inflow_exact, CAST(w.outflow AS NUMERIC) AS outflow, w.outflow AS outflow_exact FROM history_channels AS c CROSS JOIN history_days AS w WHERE w.channel_id = c.id AND c.kind = 'samples';
CREATE VIEW weighing_aggregates_daily AS SELECT c.site, c.gateway, c.device, w.window_start, strftime('%Y-%m-%dT%H:%M:%S', w.end_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.end_micros % 1000000) AS window_end, c.channel, c.unit, w.parts, w.count, w.missing, CAST(w.sum AS NUMERIC) AS sum, w.sum AS sum_exact, CAST(w.min AS NUMERIC) AS min, w.min AS min_exact, CAST(w.max AS NUMERIC) AS max, w.max AS max_exact, w.mean, w.stddev, CAST(w.first AS NUMERIC) AS first, w.first AS first_exact, strftime('%Y-%m-%dT%H:%M:%S', w.first_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.first_micros % 1000000) AS first_time, CAST(w.last AS NUMERIC) AS last, w.last AS last_exact, strftime('%Y-%m-%dT%H:%M:%S', w.last_micros / 1000000, 'unixepoch') || printf('.%06dZ', w.last_micros % 1000000) AS last_time, CAST(w.consumption AS NUMERIC) AS consumption, w.consumption AS consumption_exact, w.sum_squares, CAST(w.inflow AS NUMERIC) AS inflow, w.inflow AS inflow_exact, CAST(w.outflow AS NUMERIC) AS outflow, w.outflow AS outflow_exact FROM history_channels AS c CROSS JOIN history_days AS w WHERE w.channel_id = c.id AND c.kind = 'weighings';
CREATE VIEW grafana_days AS SELECT CAST(strftime('%s', window_start) AS INTEGER) AS time, site || '/' || gateway || '/' || device || ' ' || channel || ' ' || unit AS metric, site, gateway, device, channel, unit, window_start, count, mean, min, max, last, consumption FROM aggregates_daily;
CREATE VIEW latest_values AS SELECT c.site, c.gateway, c.device, c.channel, c.unit, strftime('%Y-%m-%dT%H:%M:%S', c.value_micros / 1000000, 'unixepoch') || printf('.%06dZ', c.value_micros % 1000000) AS time, CAST(c.value AS NUMERIC) AS value, c.value AS value_exact FROM history_channels AS c WHERE c.kind = 'samples' AND c.value IS NOT NULL;
CREATE VIEW grafana_weighings AS SELECT CAST(strftime('%s', w.time) AS INTEGER) AS time, site || '/' || gateway || '/' || device || ' ' || COALESCE(unit, '') AS metric, site, gateway, device, unit, w.time AS weighed_at, net, order_id, limit_check, data -> 'labels' AS labels, data -> 'doubts' AS doubts FROM weighings AS w;
COMMIT;
