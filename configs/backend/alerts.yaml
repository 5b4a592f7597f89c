# Prometheus rules for the metrics of `weighbridge-backend monitor` and `history --listen`.
groups:
  - name: weighbridge-backend
    rules:
      - alert: WeighbridgeMessagesSetAside
        expr: max by (queue, kind, group) (weighbridge_backend_queue_messages{kind=~"dead|invalid|unrouted"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait in {{ $labels.queue }}"
          description: Run `weighbridge-backend dead list`, mend the cause, then retry or discard them.

      - alert: WeighbridgeGroupWithoutConsumer
        expr: min by (group) (weighbridge_backend_queue_consumers{kind="work"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nobody consumes for the group {{ $labels.group }}"
          description: Its messages are kept, and fill RabbitMQ's disk. Start its consumer, or delete the queues of a retired group.

      - alert: WeighbridgeGroupFallingBehind
        expr: sum by (group) (max by (group, queue) (weighbridge_backend_queue_messages{kind="work"})) > 100000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait for the group {{ $labels.group }}"
          description: Look at its consumers and their database, or start more instances.

      - alert: WeighbridgeQueueMissing
        expr: max by (queue) (weighbridge_backend_queue_present) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.queue }} is missing, or has lost its quorum"
          description: Check that most RabbitMQ nodes run, then run `weighbridge-backend topology check`.

      - alert: WeighbridgeConsumerPaused
        expr: weighbridge_backend_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The consumer {{ $labels.channel }} waits for its database"
          description: Nothing is lost meanwhile. Its log names the database's error.

      - alert: WeighbridgeGatewaySilent
        # The second part finds a gateway that was silent already when the monitor started.
        expr: |
          min by (site, gateway) (weighbridge_backend_gateway_silent_seconds)
            > 3 * max by (site, gateway) (weighbridge_backend_gateway_report_interval_seconds)
          or (
            max by (site, gateway) (max_over_time(weighbridge_backend_gateway_silent_seconds[1d]))
              unless max by (site, gateway) (weighbridge_backend_gateway_silent_seconds)
          ) and on () max(weighbridge_backend_broker_up) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The gateway {{ $labels.site }}/{{ $labels.gateway }} has stopped reporting"
          description: Check its power and uplink. If it runs, it keeps collecting until its buffer is full.

      - alert: WeighbridgeGatewayFilling
        expr: max by (site, gateway) (weighbridge_backend_gateway_buffer_ratio) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The buffer of {{ $labels.site }}/{{ $labels.gateway }} is {{ $value | humanizePercentage }} full"
          description: It reaches RabbitMQ, but its backlog is large. Look for a refusing queue, a missing right or a slow link.

      - alert: WeighbridgeGatewayReportsProblem
        expr: max by (site, gateway, code) (weighbridge_backend_gateway_problem) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.gateway }} reports {{ $labels.code }}"
          description: "`weighbridge-backend tail --type GATEWAY_HEALTH --json` shows its words and the next step."

      - alert: WeighbridgeGatewayRestored
        expr: increase(weighbridge_backend_messages_total{outcome="reused"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A gateway uses its series numbers again
          description: It was restored from an older image, or copied. `weighbridge-backend history verify` names it; check its running orders.

      - alert: WeighbridgeSiteLinkDown
        expr: max by (site) (weighbridge_backend_site_link_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The link between {{ $labels.site }} and the centre is down"
          description: The plant works on, and its data waits on its own broker. Check the line, then run `weighbridge-backend topology check --site` there.

      - alert: WeighbridgeMonitorBlind
        expr: absent(weighbridge_backend_broker_up == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No monitor reaches RabbitMQ
          description: No other of these alerts can fire. Check `weighbridge-backend monitor` and RabbitMQ.
