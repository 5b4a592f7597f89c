CREATE TABLE public.history_channels (
    id bigint NOT NULL,
    site text NOT NULL COLLATE pg_catalog."C",
    gateway text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    channel text NOT NULL COLLATE pg_catalog."C",
    unit text NOT NULL COLLATE pg_catalog."C",
    start_micros bigint,
    value numeric,
    value_micros bigint
);
CREATE TABLE public.history_minutes (
    channel_id bigint NOT NULL,
    window_start timestamp with time zone NOT NULL,
    end_micros bigint NOT NULL,
    parts bigint NOT NULL,
    count bigint NOT NULL,
    missing bigint NOT NULL,
    first_micros bigint,
    last_micros bigint,
    mean double precision,
    stddev double precision,
    sum numeric NOT NULL,
    min numeric,
    max numeric,
    first numeric,
    last numeric,
    consumption numeric,
    inflow numeric,
    outflow numeric,
    sum_squares numeric
);
ALTER TABLE ONLY public.history_minutes REPLICA IDENTITY FULL;
CREATE VIEW public.aggregates AS
 SELECT c.site,
    c.gateway,
    c.device,
    w.window_start,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.end_micros)::double precision * '00:00:00.000001'::interval)) AS window_end,
    c.channel,
    c.unit,
    w.parts,
    w.count,
    w.missing,
    w.sum,
    w.min,
    w.max,
    w.mean,
    w.stddev,
    w.first,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.first_micros)::double precision * '00:00:00.000001'::interval)) AS first_time,
    w.last,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.last_micros)::double precision * '00:00:00.000001'::interval)) AS last_time,
    w.consumption,
    w.sum_squares,
    w.inflow,
    w.outflow
   FROM (public.history_channels c
     CROSS JOIN public.history_minutes w)
  WHERE ((w.channel_id = c.id) AND (c.kind = 'samples'::text));
CREATE TABLE public.history_days (
    channel_id bigint NOT NULL,
    window_start timestamp with time zone NOT NULL,
    end_micros bigint NOT NULL,
    parts bigint NOT NULL,
    count bigint NOT NULL,
    missing bigint NOT NULL,
    first_micros bigint,
    last_micros bigint,
    mean double precision,
    stddev double precision,
    sum numeric NOT NULL,
    min numeric,
    max numeric,
    first numeric,
    last numeric,
    consumption numeric,
    inflow numeric,
    outflow numeric,
    sum_squares numeric
)
WITH (fillfactor='70');
CREATE VIEW public.aggregates_daily AS
 SELECT c.site,
    c.gateway,
    c.device,
    w.window_start,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.end_micros)::double precision * '00:00:00.000001'::interval)) AS window_end,
    c.channel,
    c.unit,
    w.parts,
    w.count,
    w.missing,
    w.sum,
    w.min,
    w.max,
    w.mean,
    w.stddev,
    w.first,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.first_micros)::double precision * '00:00:00.000001'::interval)) AS first_time,
    w.last,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.last_micros)::double precision * '00:00:00.000001'::interval)) AS last_time,
    w.consumption,
    w.sum_squares,
    w.inflow,
    w.outflow
   FROM (public.history_channels c
     CROSS JOIN public.history_days w)
  WHERE ((w.channel_id = c.id) AND (c.kind = 'samples'::text));
CREATE TABLE public.history_hours (
    channel_id bigint NOT NULL,
    window_start timestamp with time zone NOT NULL,
    end_micros bigint NOT NULL,
    parts bigint NOT NULL,
    count bigint NOT NULL,
    missing bigint NOT NULL,
    first_micros bigint,
    last_micros bigint,
    mean double precision,
    stddev double precision,
    sum numeric NOT NULL,
    min numeric,
    max numeric,
    first numeric,
    last numeric,
    consumption numeric,
    inflow numeric,
    outflow numeric,
    sum_squares numeric
)
WITH (fillfactor='70');
CREATE VIEW public.aggregates_hourly AS
 SELECT c.site,
    c.gateway,
    c.device,
    w.window_start,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.end_micros)::double precision * '00:00:00.000001'::interval)) AS window_end,
    c.channel,
    c.unit,
    w.parts,
    w.count,
    w.missing,
    w.sum,
    w.min,
    w.max,
    w.mean,
    w.stddev,
    w.first,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.first_micros)::double precision * '00:00:00.000001'::interval)) AS first_time,
    w.last,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.last_micros)::double precision * '00:00:00.000001'::interval)) AS last_time,
    w.consumption,
    w.sum_squares,
    w.inflow,
    w.outflow
   FROM (public.history_channels c
     CROSS JOIN public.history_hours w)
  WHERE ((w.channel_id = c.id) AND (c.kind = 'samples'::text));
CREATE TABLE public.events (
    id text NOT NULL COLLATE pg_catalog."C",
    site text NOT NULL COLLATE pg_catalog."C",
    gateway text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    "time" timestamp with time zone NOT NULL,
    time_quality text,
    type text NOT NULL,
    order_id text,
    data json NOT NULL
);
CREATE VIEW public.grafana_days AS
 SELECT aggregates_daily.window_start AS "time",
    ((((((((aggregates_daily.site || '/'::text) || aggregates_daily.gateway) || '/'::text) || aggregates_daily.device) || ' '::text) || aggregates_daily.channel) || ' '::text) || aggregates_daily.unit) AS metric,
    aggregates_daily.site,
    aggregates_daily.gateway,
    aggregates_daily.device,
    aggregates_daily.channel,
    aggregates_daily.unit,
    aggregates_daily.window_start,
    aggregates_daily.count,
    aggregates_daily.mean,
    aggregates_daily.min,
    aggregates_daily.max,
    aggregates_daily.last,
    aggregates_daily.consumption
   FROM public.aggregates_daily;
CREATE VIEW public.grafana_hours AS
 SELECT aggregates_hourly.window_start AS "time",
    ((((((((aggregates_hourly.site || '/'::text) || aggregates_hourly.gateway) || '/'::text) || aggregates_hourly.device) || ' '::text) || aggregates_hourly.channel) || ' '::text) || aggregates_hourly.unit) AS metric,
    aggregates_hourly.site,
    aggregates_hourly.gateway,
    aggregates_hourly.device,
    aggregates_hourly.channel,
    aggregates_hourly.unit,
    aggregates_hourly.window_start,
    aggregates_hourly.count,
    aggregates_hourly.mean,
    aggregates_hourly.min,
    aggregates_hourly.max,
    aggregates_hourly.last,
    aggregates_hourly.consumption
   FROM public.aggregates_hourly;
CREATE VIEW public.grafana_minutes AS
 SELECT aggregates.window_start AS "time",
    ((((((((aggregates.site || '/'::text) || aggregates.gateway) || '/'::text) || aggregates.device) || ' '::text) || aggregates.channel) || ' '::text) || aggregates.unit) AS metric,
    aggregates.site,
    aggregates.gateway,
    aggregates.device,
    aggregates.channel,
    aggregates.unit,
    aggregates.window_start,
    aggregates.count,
    aggregates.mean,
    aggregates.min,
    aggregates.max,
    aggregates.last,
    aggregates.consumption
   FROM public.aggregates;
CREATE TABLE public.weighings (
    id text NOT NULL COLLATE pg_catalog."C",
    site text NOT NULL COLLATE pg_catalog."C",
    gateway text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    "time" timestamp with time zone NOT NULL,
    time_quality text,
    net numeric NOT NULL,
    gross numeric,
    tare numeric,
    unit text,
    limit_check text,
    order_id text,
    order_unconfirmed boolean NOT NULL,
    data json NOT NULL,
    arrival bigint
);
CREATE VIEW public.grafana_weighings AS
 SELECT w."time",
    ((((((w.site || '/'::text) || w.gateway) || '/'::text) || w.device) || ' '::text) || COALESCE(w.unit, ''::text)) AS metric,
    w.site,
    w.gateway,
    w.device,
    w.unit,
    w."time" AS weighed_at,
    w.net,
    w.order_id,
    w.limit_check,
    (w.data -> 'labels'::text) AS labels,
    (w.data -> 'doubts'::text) AS doubts
   FROM public.weighings w;
CREATE TABLE public.history_arrivals (
    id integer NOT NULL,
    newest bigint NOT NULL
);
ALTER TABLE public.history_channels ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.history_channels_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.history_gateways (
    site text NOT NULL COLLATE pg_catalog."C",
    gateway text NOT NULL COLLATE pg_catalog."C",
    heard timestamp with time zone NOT NULL,
    health json
)
WITH (fillfactor='70');
CREATE TABLE public.history_marks (
    name text NOT NULL,
    "time" timestamp with time zone NOT NULL
);
CREATE VIEW public.latest_values AS
 SELECT c.site,
    c.gateway,
    c.device,
    c.channel,
    c.unit,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((c.value_micros)::double precision * '00:00:00.000001'::interval)) AS "time",
    c.value
   FROM public.history_channels c
  WHERE ((c.kind = 'samples'::text) AND (c.value IS NOT NULL));
CREATE TABLE public.live_values (
    id text NOT NULL COLLATE pg_catalog."C",
    site text NOT NULL COLLATE pg_catalog."C",
    gateway text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    "time" timestamp with time zone NOT NULL,
    time_quality text,
    channel text NOT NULL COLLATE pg_catalog."C",
    value numeric,
    unit text,
    stable boolean,
    labels json
);
CREATE TABLE public.weighbridge_bookmarks (
    name text NOT NULL,
    next_offset bigint NOT NULL
);
CREATE TABLE public.weighbridge_receipts (
    source text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    exchange text NOT NULL COLLATE pg_catalog."C",
    series_id text NOT NULL COLLATE pg_catalog."C",
    block bigint NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    receipts bytea NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.weighbridge_schemas (
    name text NOT NULL,
    version integer NOT NULL
);
CREATE TABLE public.weighbridge_version1 (
    oldest timestamp with time zone
);
CREATE VIEW public.weighing_aggregates AS
 SELECT c.site,
    c.gateway,
    c.device,
    w.window_start,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.end_micros)::double precision * '00:00:00.000001'::interval)) AS window_end,
    c.channel,
    c.unit,
    w.parts,
    w.count,
    w.missing,
    w.sum,
    w.min,
    w.max,
    w.mean,
    w.stddev,
    w.first,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.first_micros)::double precision * '00:00:00.000001'::interval)) AS first_time,
    w.last,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.last_micros)::double precision * '00:00:00.000001'::interval)) AS last_time,
    w.consumption,
    w.sum_squares,
    w.inflow,
    w.outflow
   FROM (public.history_channels c
     CROSS JOIN public.history_minutes w)
  WHERE ((w.channel_id = c.id) AND (c.kind = 'weighings'::text));
CREATE VIEW public.weighing_aggregates_daily AS
 SELECT c.site,
    c.gateway,
    c.device,
    w.window_start,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.end_micros)::double precision * '00:00:00.000001'::interval)) AS window_end,
    c.channel,
    c.unit,
    w.parts,
    w.count,
    w.missing,
    w.sum,
    w.min,
    w.max,
    w.mean,
    w.stddev,
    w.first,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.first_micros)::double precision * '00:00:00.000001'::interval)) AS first_time,
    w.last,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.last_micros)::double precision * '00:00:00.000001'::interval)) AS last_time,
    w.consumption,
    w.sum_squares,
    w.inflow,
    w.outflow
   FROM (public.history_channels c
     CROSS JOIN public.history_days w)
  WHERE ((w.channel_id = c.id) AND (c.kind = 'weighings'::text));
CREATE VIEW public.weighing_aggregates_hourly AS
 SELECT c.site,
    c.gateway,
    c.device,
    w.window_start,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.end_micros)::double precision * '00:00:00.000001'::interval)) AS window_end,
    c.channel,
    c.unit,
    w.parts,
    w.count,
    w.missing,
    w.sum,
    w.min,
    w.max,
    w.mean,
    w.stddev,
    w.first,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.first_micros)::double precision * '00:00:00.000001'::interval)) AS first_time,
    w.last,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.last_micros)::double precision * '00:00:00.000001'::interval)) AS last_time,
    w.consumption,
    w.sum_squares,
    w.inflow,
    w.outflow
   FROM (public.history_channels c
     CROSS JOIN public.history_hours w)
  WHERE ((w.channel_id = c.id) AND (c.kind = 'weighings'::text));
INSERT INTO public.events VALUES ('floor1-weighbridge.events-1', 'plant1', 'gw1', 'floor1', '2025-01-02 04:00:01+00', NULL, 'ORDER_STARTED', 'A-17', '{"order":"A-17"}');
INSERT INTO public.history_arrivals VALUES (1, 1);
INSERT INTO public.history_channels VALUES (1, 'plant1', 'gw1', 'floor1', 'samples', 'weight', 'kg', 1735790400000000, 1.10, 1735790401000000);
INSERT INTO public.history_days VALUES (1, '2025-01-02 00:00:00+00', 1735862400000000, 2, 3, 2, 1735790400000000, 1735790400002000, 2, 0.816496580927726, 6.000, 1.000, 3.000, 1.000, 3.000, NULL, NULL, NULL, 14.00000000000000000000000000000000000);
INSERT INTO public.history_hours VALUES (1, '2025-01-02 04:00:00+00', 1735794000000000, 2, 3, 2, 1735790400000000, 1735790400002000, 2, 0.816496580927726, 6.000, 1.000, 3.000, 1.000, 3.000, NULL, NULL, NULL, 14.00000000000000000000000000000000000);
INSERT INTO public.history_minutes VALUES (1, '2025-01-02 04:00:00+00', 1735790460000000, 2, 3, 2, 1735790400000000, 1735790400002000, 2, 0.816496580927726, 6.000, 1.000, 3.000, 1.000, 3.000, NULL, NULL, NULL, 14.00000000000000000000000000000000000);
INSERT INTO public.live_values VALUES ('floor1-weighbridge.live-1', 'plant1', 'gw1', 'floor1', '2025-01-02 04:00:01+00', NULL, 'weight', 1.10, 'kg', NULL, NULL);
INSERT INTO public.weighbridge_receipts VALUES ('/plant1/gw1', 'floor1', 'weighbridge.events', 'floor1-weighbridge.events', 0, 'history', '\x031a666c6f6f72312d77656967686272696467652e6576656e74732d02d0d7dcd284650402d00f');
INSERT INTO public.weighbridge_receipts VALUES ('/plant1/gw1', 'floor1', 'weighbridge.aggregates', 'floor1-weighbridge.aggregates', 0, 'history', '\x031e666c6f6f72312d77656967686272696467652e616767726567617465732d02d0d7dcd284650402d00f');
INSERT INTO public.weighbridge_receipts VALUES ('/plant1/gw1', 'floor1', 'weighbridge.live', 'floor1-weighbridge.live', 0, 'history', '\x0318666c6f6f72312d77656967686272696467652e6c6976652d02d0d7dcd28465');
INSERT INTO public.weighbridge_schemas VALUES ('inbox', 2);
INSERT INTO public.weighbridge_schemas VALUES ('history', 2);
INSERT INTO public.weighbridge_version1 VALUES (NULL);
INSERT INTO public.weighings VALUES ('floor1-weighbridge.events-2', 'plant1', 'gw1', 'floor1', '2025-01-02 04:00:02+00', NULL, 12.340, NULL, 1.200, 'kg', NULL, 'A-17', false, '{"net":12.340,"tare":1.200,"unit":"kg","order":"A-17"}', 1);
SELECT pg_catalog.setval('public.history_channels_id_seq', 2, true);
ALTER TABLE ONLY public.history_arrivals
    ADD CONSTRAINT history_arrivals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.history_channels
    ADD CONSTRAINT history_channels_device_channel_site_gateway_kind_unit_key UNIQUE (device, channel, site, gateway, kind, unit);
ALTER TABLE ONLY public.history_channels
    ADD CONSTRAINT history_channels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.history_days
    ADD CONSTRAINT history_days_pkey PRIMARY KEY (channel_id, window_start, end_micros);
ALTER TABLE ONLY public.history_gateways
    ADD CONSTRAINT history_gateways_pkey PRIMARY KEY (site, gateway);
ALTER TABLE ONLY public.history_hours
    ADD CONSTRAINT history_hours_pkey PRIMARY KEY (channel_id, window_start, end_micros);
ALTER TABLE ONLY public.history_marks
    ADD CONSTRAINT history_marks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.weighbridge_bookmarks
    ADD CONSTRAINT weighbridge_bookmarks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.weighbridge_receipts
    ADD CONSTRAINT weighbridge_receipts_pkey PRIMARY KEY (source, subject, exchange, series_id, block, consumer);
ALTER TABLE ONLY public.weighbridge_schemas
    ADD CONSTRAINT weighbridge_schemas_pkey PRIMARY KEY (name);
CREATE INDEX events_by_device ON public.events USING btree (device, "time");
CREATE INDEX events_by_order ON public.events USING btree (order_id) WHERE (order_id IS NOT NULL);
CREATE INDEX events_by_time ON public.events USING btree ("time");
CREATE INDEX events_by_type ON public.events USING btree (type, "time");
CREATE INDEX history_minutes_by_channel ON public.history_minutes USING btree (channel_id, window_start);
CREATE INDEX live_values_by_device ON public.live_values USING btree (device, "time");
CREATE INDEX live_values_by_time ON public.live_values USING btree ("time");
CREATE UNIQUE INDEX weighings_by_arrival ON public.weighings USING btree (arrival);
CREATE INDEX weighings_by_device ON public.weighings USING btree (device, "time");
CREATE INDEX weighings_by_order ON public.weighings USING btree (order_id) WHERE (order_id IS NOT NULL);
CREATE INDEX weighings_by_time ON public.weighings USING btree ("time");
