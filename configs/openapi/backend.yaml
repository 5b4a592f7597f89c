openapi: 3.1.0
info:
  title: Weighbridge backend
  version: "1"
  description: |
    What `weighbridge-backend serve` answers. It changes nothing. Times are RFC 3339 in UTC. Weights are JSON numbers
    with the scale's own digits, so read them as decimals. Later versions may add properties and states.
    A parameter that is empty counts as not given. A path that takes parameters refuses those that it does not know.
servers:
  - url: http://127.0.0.1:8090
security:
  - {}
  - password: []

paths:
  /api/gateways:
    get:
      operationId: listGateways
      summary: Every gateway, those in trouble first
      responses:
        "200":
          description: The list, as `weighbridge-backend fleet --json` prints it
          content: {application/json: {schema: {$ref: "#/components/schemas/Gateways"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/overview:
    get:
      operationId: getOverview
      summary: Standing alarms, dead letters, holes, and the backend's own problems
      responses:
        "200":
          description: What needs a person
          content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/weighings:
    get:
      operationId: followWeighings
      summary: Each weighing exactly once, in the order in which they were stored
      description: |
        Start without a cursor. Store each answer's `next` in the same transaction as its weighings, and send it as the
        next `cursor`, with the same filter. A weighing that arrives late comes after the cursor, whatever its time.
        A page may be short or empty while `more` is true.
      parameters:
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/site"}
        - {$ref: "#/components/parameters/gateway"}
        - {$ref: "#/components/parameters/device"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/zone"}
        - {$ref: "#/components/parameters/order"}
        - {$ref: "#/components/parameters/check"}
        - {$ref: "#/components/parameters/label"}
      responses:
        "200":
          description: The weighings after the cursor
          content: {application/json: {schema: {$ref: "#/components/schemas/Arrivals"}}}
        "410":
          description: The cursor is from another database, or this one was rebuilt or restored since
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/weighings/search:
    get:
      operationId: searchWeighings
      summary: Weighings by their time, the latest first
      description: This is for people. Paging through it misses what arrives meanwhile. A page may be short or empty while `more` is true.
      parameters:
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/site"}
        - {$ref: "#/components/parameters/gateway"}
        - {$ref: "#/components/parameters/device"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/zone"}
        - {$ref: "#/components/parameters/order"}
        - {$ref: "#/components/parameters/check"}
        - {$ref: "#/components/parameters/label"}
      responses:
        "200":
          description: One page
          content: {application/json: {schema: {$ref: "#/components/schemas/Found"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/weighings.csv:
    get:
      operationId: exportWeighings
      summary: All that a search finds, oldest first, as `history export` writes it
      parameters:
        - {$ref: "#/components/parameters/site"}
        - {$ref: "#/components/parameters/gateway"}
        - {$ref: "#/components/parameters/device"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/zone"}
        - {$ref: "#/components/parameters/order"}
        - {$ref: "#/components/parameters/check"}
        - {$ref: "#/components/parameters/label"}
        - {name: locale, in: query, description: "A spreadsheet's language, such as de", schema: {type: string}}
      responses:
        "200":
          description: The file. After a failure midway, the connection is broken
          content: {text/csv: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/orders:
    get:
      operationId: listOrders
      summary: The starts of orders, the latest first
      parameters:
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/site"}
        - {$ref: "#/components/parameters/gateway"}
        - {$ref: "#/components/parameters/device"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/zone"}
      responses:
        "200":
          description: One run for each device on which an order was started
          content: {application/json: {schema: {$ref: "#/components/schemas/Runs"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/order:
    get:
      operationId: getOrder
      summary: An order's runs, statistics and histogram
      parameters:
        - {name: order, in: query, required: true, schema: {type: string}}
        - {$ref: "#/components/parameters/site"}
        - {$ref: "#/components/parameters/gateway"}
        - {$ref: "#/components/parameters/device"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/zone"}
      responses:
        "200":
          description: Both lists are empty for an unknown order
          content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/tickets:
    get:
      operationId: listTickets
      summary: Truck tickets, the latest first, as `history report tickets` pairs them
      parameters:
        - {name: label, in: query, required: true, description: "The label that tells the trucks apart, such as plate", schema: {type: string}}
        - {name: from, in: query, required: true, description: An ISO 8601 date or time, schema: {type: string}}
        - {name: withinhours, in: query, description: The longest stay, schema: {type: integer, minimum: 1, maximum: 8784, default: 12}}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/site"}
        - {$ref: "#/components/parameters/gateway"}
        - {$ref: "#/components/parameters/device"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/zone"}
      responses:
        "200":
          description: Up to `limit` of each kind
          content: {application/json: {schema: {$ref: "#/components/schemas/Tickets"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/channels:
    get:
      operationId: listChannels
      summary: Channels with their newest values
      parameters:
        - {name: find, in: query, description: Words that must each occur in SITE/GATEWAY/DEVICE/CHANNEL, schema: {type: string}}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: By site, gateway, device, channel and unit
          content: {application/json: {schema: {$ref: "#/components/schemas/Channels"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/curve:
    get:
      operationId: getCurve
      summary: One channel over time, in the shortest step that gives about 1,500 points at most
      parameters:
        - {name: site, in: query, required: true, schema: {type: string}}
        - {name: gateway, in: query, required: true, schema: {type: string}}
        - {name: device, in: query, required: true, schema: {type: string}}
        - {name: channel, in: query, required: true, schema: {type: string}}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/zone"}
      responses:
        "200":
          description: The points by unit, then time. A period without samples has none
          content: {application/json: {schema: {$ref: "#/components/schemas/Curve"}}}
        default: {$ref: "#/components/responses/Failure"}
  /api/openapi.yaml:
    get:
      operationId: getDescription
      summary: This document
      responses:
        "200":
          description: OpenAPI 3.1
          content: {application/yaml: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    password:
      type: http
      scheme: basic
      description: Needed unless the server listens on loopback and the request is made there. Send it unasked.

  parameters:
    cursor: {name: cursor, in: query, description: The `next` of the last answer, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    site: {name: site, in: query, schema: {type: string}}
    gateway: {name: gateway, in: query, schema: {type: string}}
    device: {name: device, in: query, schema: {type: string}}
    from: {name: from, in: query, description: "An ISO 8601 date or time, which is included", schema: {type: string}}
    to: {name: to, in: query, description: "An ISO 8601 date or time, which is not included", schema: {type: string}}
    zone: {name: zone, in: query, description: "The time zone of days, and of times that name none", schema: {type: string, default: UTC}}
    order: {name: order, in: query, schema: {type: string}}
    check: {name: check, in: query, schema: {enum: [under, in, over]}}
    label: {name: label, in: query, description: "NAME:VALUE", schema: {type: string}}

  responses:
    Failure:
      description: "The cause in words. 400: a parameter. 401, 403: the login. 429: too many logins. 503: the database; try again"
      content: {text/plain: {schema: {type: string}}}

  schemas:
    Time: {type: string, format: date-time}
    Count: {type: integer, minimum: 0}

    Gateways:
      type: object
      required: [time, listening, gateways]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        listening: {type: boolean, description: Whether health reports are being heard now}
        gateways: {type: array, items: {$ref: "#/components/schemas/Gateway"}}
    Gateway:
      type: object
      required: [site, gateway, state, config]
      properties:
        site: {type: string}
        gateway: {type: string}
        state: {enum: [silent, alarm, problem, backlog, devices, config, unknown, ok], description: The first of these that holds}
        reason: {type: string, description: The state in words}
        lastheard: {$ref: "#/components/schemas/Time", description: When `health` arrived. Both are left out for a gateway that was never heard}
        health: {$ref: "#/components/schemas/Health"}
        config: {enum: [local, intended, pending, refused], description: Whether the newest settings that were pushed to it are in effect}
    Health:
      type: object
      description: The data of the gateway's last GATEWAY_HEALTH
      required: [version, uptimeseconds, intervalseconds, devices, connected, backlog, bufferbytes, bufferlimit, problems, alarms, troubled]
      properties:
        version: {type: string}
        uptimeseconds: {type: integer}
        intervalseconds: {type: integer}
        devices: {type: integer}
        connected: {type: integer}
        backlog: {$ref: "#/components/schemas/Count"}
        bufferbytes: {type: integer}
        bufferlimit: {type: integer}
        problems: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        alarms: {type: integer}
        standing: {type: array, description: "Up to 1,000 of the alarms. Older agents send none", items: {$ref: "#/components/schemas/Trouble"}}
        troubled: {type: integer}
        trouble: {type: array, description: "Up to 1,000 of the devices in trouble", items: {$ref: "#/components/schemas/Trouble"}}
        config:
          type: object
          description: Left out by a gateway that takes no pushes
          properties:
            version: {$ref: "#/components/schemas/Time"}
            fault: {type: string}
            name: {type: string}
            digest: {type: string}
    Trouble:
      type: object
      required: [device, state, reason]
      properties:
        device: {type: string}
        state: {type: string, description: "One word, or `alarm` and the alarm's name"}
        reason: {type: string}
        reasonseconds: {type: integer, description: How long before the report the reason arose}
    Problem:
      type: object
      required: [code, text, nextstep]
      properties:
        code: {type: string}
        text: {type: string}
        nextstep: {type: string}

    Overview:
      type: object
      required: [time, gateways, troubled, unknown, problems, alarms, standing, deadletters, verification, visitor]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        gateways: {$ref: "#/components/schemas/Count"}
        troubled: {$ref: "#/components/schemas/Count"}
        unknown: {$ref: "#/components/schemas/Count"}
        problems: {type: array, description: The backend's own, items: {$ref: "#/components/schemas/Problem"}}
        alarms: {type: integer}
        standing:
          type: array
          description: Up to 1,000 of the alarms that the gateways' last reports name
          items:
            type: object
            required: [site, gateway, lastheard, device, state, reason]
            properties:
              site: {type: string}
              gateway: {type: string}
              lastheard: {$ref: "#/components/schemas/Time"}
              device: {type: string}
              state: {type: string}
              reason: {type: string}
              reasonseconds: {type: integer, description: The alarm's age at `lastheard`}
        deadletters:
          type: [array, "null"]
          description: Null while RabbitMQ cannot be asked
          items:
            type: object
            required: [queue, messages]
            properties:
              queue: {type: string}
              messages: {$ref: "#/components/schemas/Count"}
        verification:
          type: [object, "null"]
          description: What `history verify` finds in the last 30 days. Null until it has run
          required: [time, missing, dropped, reused, gaps, reuses]
          properties:
            time: {$ref: "#/components/schemas/Time"}
            missing: {$ref: "#/components/schemas/Count"}
            dropped: {$ref: "#/components/schemas/Count"}
            reused: {$ref: "#/components/schemas/Count"}
            gaps: {type: array, items: {$ref: "#/components/schemas/SeriesRun"}}
            reuses: {type: array, items: {$ref: "#/components/schemas/SeriesRun"}}
        visitor:
          type: object
          properties:
            user: {type: string}
            canread: {type: boolean}
            canoperate: {type: boolean}
            cansignin: {type: boolean}
    SeriesRun:
      type: object
      required: [source, device, exchange, seriesid, first, last]
      properties:
        source: {type: string}
        device: {type: string}
        exchange: {type: string}
        seriesid: {type: string}
        first: {$ref: "#/components/schemas/Count"}
        last: {$ref: "#/components/schemas/Count"}
        before: {$ref: "#/components/schemas/Time", description: "Of a gap: the time of the next message that is there"}
        reason: {type: string, description: "Of a gap: that of the DATA_DROPPED that explains it"}
        time: {$ref: "#/components/schemas/Time", description: "Of a reuse: when it began"}

    Arrivals:
      type: object
      required: [weighings, next, more, pruned]
      properties:
        weighings: {type: array, items: {$ref: "#/components/schemas/Weighing"}}
        next: {type: string, minLength: 1}
        more: {type: boolean, description: Whether to ask again at once}
        pruned: {$ref: "#/components/schemas/Count", description: "Weighings between the two cursors that retention has deleted, whatever the filter"}
    Found:
      type: object
      required: [weighings, next, more]
      properties:
        weighings: {type: array, items: {$ref: "#/components/schemas/Weighing"}}
        next: {type: string, description: Empty on the last page}
        more: {type: boolean}
    Weighing:
      type: object
      description: A WEIGHT_MEASURED without its curve
      required: [id, site, gateway, device, time, net]
      properties:
        id: {type: string, description: Unique within its site and gateway}
        site: {type: string}
        gateway: {type: string}
        device: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        timequality: {enum: [replaced, unset]}
        net: {type: number}
        gross: {type: number}
        tare: {type: number}
        unit: {type: string}
        labels: {type: object, additionalProperties: {type: string}}
        firststable: {type: number}
        laststable: {type: number}
        doubts: {type: array, items: {type: string}}
        check: {enum: [under, in, over]}
        order: {type: string}
        orderunconfirmed: {type: boolean}

    Runs:
      type: object
      required: [runs, more]
      properties:
        runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
        more: {type: boolean}
    Run:
      type: object
      required: [order, site, gateway, device, started]
      properties:
        order: {type: string}
        site: {type: string}
        gateway: {type: string}
        device: {type: string}
        started: {$ref: "#/components/schemas/Time"}
        target: {type: number}
        limits: {$ref: "#/components/schemas/Limits"}
        unit: {type: string}
        completed: {$ref: "#/components/schemas/Time", description: Only /api/order gives this and `report`}
        report: {type: object, additionalProperties: true, description: "The data of the newest PRODUCTION_COMPLETED, as in the AsyncAPI document"}
    Limits:
      type: object
      properties:
        under: {type: number}
        over: {type: number}
    Order:
      type: object
      required: [order, runs, units]
      properties:
        order: {type: string}
        runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
        units: {type: array, items: {$ref: "#/components/schemas/Distribution"}}
    Distribution:
      type: object
      description: The net weights in one unit
      required: [unit, count, total, mean, stddev, min, max, step, bins]
      properties:
        unit: {type: string}
        count: {$ref: "#/components/schemas/Count"}
        total: {type: number}
        mean: {type: [number, "null"]}
        stddev: {type: [number, "null"], description: That of a sample}
        min: {type: number}
        max: {type: number}
        terms:
          type: object
          description: The target and limits in this unit, if all runs agree on them
          properties:
            target: {type: number}
            limits: {$ref: "#/components/schemas/Limits"}
            unit: {type: string}
        mixedterms: {type: boolean, description: True if they do not}
        step: {type: number, description: "The scale's, as far as the weights tell"}
        bins:
          type: array
          maxItems: 40
          items:
            type: object
            required: [from, to, count, under, over]
            properties:
              from: {type: number}
              to: {type: number, description: Not included}
              count: {$ref: "#/components/schemas/Count"}
              under: {$ref: "#/components/schemas/Count"}
              over: {$ref: "#/components/schemas/Count"}

    Tickets:
      type: object
      required: [tickets, unpaired, ticketcount, unpairedcount]
      properties:
        tickets: {type: array, items: {$ref: "#/components/schemas/Ticket"}}
        unpaired: {type: array, items: {$ref: "#/components/schemas/Ticket"}}
        ticketcount: {$ref: "#/components/schemas/Count"}
        unpairedcount: {$ref: "#/components/schemas/Count"}
    Ticket:
      type: object
      required: [site, label, unit, first]
      properties:
        site: {type: string}
        label: {type: string, description: The label's value}
        unit: {type: string}
        first: {$ref: "#/components/schemas/TicketWeighing"}
        second: {$ref: "#/components/schemas/TicketWeighing"}
        net: {type: number}
        direction: {enum: [in, out]}
        doubtful: {type: boolean, description: "The truck missed a weighing around this pair, so the two may not belong together"}
    TicketWeighing:
      type: object
      required: [id, gateway, device, time, weight]
      properties:
        id: {type: string}
        gateway: {type: string}
        device: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        weight: {type: number}

    Channels:
      type: object
      required: [channels, more]
      properties:
        more: {type: boolean}
        channels:
          type: array
          items:
            type: object
            required: [site, gateway, device, channel, unit]
            properties:
              site: {type: string}
              gateway: {type: string}
              device: {type: string}
              channel: {type: string}
              unit: {type: string}
              value: {type: number}
              time: {$ref: "#/components/schemas/Time"}
    Curve:
      type: object
      required: [step, zone, points]
      properties:
        step: {enum: [minute, hour, day, month]}
        zone: {type: string}
        points: {type: array, items: {$ref: "#/components/schemas/Point"}}
    Point:
      type: object
      required: [site, gateway, device, unit, period, start, end, count, missing, sum]
      properties:
        site: {type: string}
        gateway: {type: string}
        device: {type: string}
        unit: {type: string}
        period: {type: string}
        start: {$ref: "#/components/schemas/Time"}
        end: {$ref: "#/components/schemas/Time"}
        count: {$ref: "#/components/schemas/Count"}
        missing: {$ref: "#/components/schemas/Count"}
        mean: {type: number}
        stddev: {type: number, description: That of the population}
        min: {type: number}
        max: {type: number}
        first: {type: number}
        last: {type: number}
        sum: {type: number}
        consumption: {type: number}
        inflow: {type: number}
        outflow: {type: number}
