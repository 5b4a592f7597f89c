# Prometheus rules for gateways that are scraped under the job name "weighbridge".
groups:
  - name: weighbridge-gateway
    rules:
      - alert: WeighbridgeAgentDown
        expr: up{job="weighbridge"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: Check its power and network, then run `systemctl status weighbridge` on it.

      - alert: WeighbridgeNotStoring
        expr: weighbridge_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} acknowledges no samples"
          description: Its buffer or disk is full, or its disk hangs. `weighbridge status` says which.

      - alert: WeighbridgeUplinkDown
        expr: avg_over_time(weighbridge_uplink_up[5m]) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets nothing through to RabbitMQ"
          description: It keeps collecting. `weighbridge status` gives the cause, and the time until the buffer is full.

      - alert: WeighbridgeBacklogOld
        expr: weighbridge_backlog_age_seconds > 3600 and weighbridge_uplink_up == 1 and deriv(weighbridge_buffer_message_bytes[15m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.instance }} does not drain"
          description: The link is too slow, or RabbitMQ refuses one exchange. See `weighbridge buffer`.

      - alert: WeighbridgeBufferFilling
        expr: >-
          weighbridge_buffer_message_bytes > 0.8 * weighbridge_buffer_capacity_bytes
          or predict_linear(weighbridge_buffer_message_bytes[1h], 4 * 3600) > weighbridge_buffer_capacity_bytes
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The buffer of {{ $labels.instance }} is over 80% full, or will be full within 4 hours"
          description: Restore the uplink, free some disk space, or raise buffer.max_size.

      - alert: WeighbridgeDataDropped
        expr: increase(weighbridge_dropped_total{reason=~"unstorable|shed|damaged|session_lost"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has dropped data: {{ $labels.reason }}"
          description: Its DATA_DROPPED events say what was lost.

      - alert: WeighbridgeScaleDisconnected
        expr: weighbridge_scale_connected == 0 or weighbridge_opcua_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} does not answer"
          description: "`weighbridge status` gives the likely cause."

      - alert: WeighbridgeMessagesMissing
        expr: increase(weighbridge_missing_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages that devices numbered never reached {{ $labels.instance }}"
          description: Its DATA_DROPPED events with the reason sequence_gap name the devices.

      - alert: WeighbridgeAlarm
        expr: weighbridge_device_alarm == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The alarm {{ $labels.alarm }} stands for {{ $labels.device }} on {{ $labels.instance }}"
          description: "`weighbridge status` gives the value and the limit."

      - alert: WeighbridgeDeviceUnreadable
        expr: weighbridge_device_trouble{state="unreadable"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read what {{ $labels.device }} sends"
          description: "`weighbridge status` gives the cause."

      # Whatever has no rule of its own, such as set-aside messages, invalid messages or an unset clock.
      - alert: WeighbridgeProblem
        expr: weighbridge_problem{code!~"scale_(port.*|silent|unreadable)|buffer_(full|shedding|unwritable)|disk_.*"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.code }}"
          description: "`weighbridge status` explains it, with the next step."
