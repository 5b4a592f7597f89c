# promtool test rules gateway_test.yaml
rule_files: [gateway.yaml]
tests:
  - name: a sound gateway raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="weighbridge"}', values: 1x60}
      - {series: weighbridge_ready, values: 1x60}
      - {series: weighbridge_uplink_up, values: 1x20 0 0 1x40}
      - {series: weighbridge_backlog_age_seconds, values: 0x60}
      - {series: weighbridge_buffer_message_bytes, values: 100x60}
      - {series: weighbridge_buffer_capacity_bytes, values: 1000000x60}
      - {series: 'weighbridge_dropped_total{reason="shed"}', values: 7x60}
      - {series: 'weighbridge_dropped_total{reason="ignored"}', values: 0+5x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="weighbridge",instance="a"}', values: 0x60}
      - {series: 'weighbridge_ready{instance="b"}', values: 0x60}
      - {series: 'weighbridge_uplink_up{instance="b"}', values: 0x60}
      - {series: 'weighbridge_dropped_total{instance="b",reason="shed"}', values: 0+1x60}
      - {series: 'weighbridge_uplink_up{instance="c"}', values: 1x60}
      - {series: 'weighbridge_backlog_age_seconds{instance="c"}', values: 4000+60x60}
      - {series: 'weighbridge_buffer_message_bytes{instance="c"}', values: 0+5x60}
      - {series: 'weighbridge_buffer_capacity_bytes{instance="c"}', values: 1000x60}
      - {series: 'weighbridge_scale_connected{instance="d",device="floor1"}', values: 0x60}
      - {series: 'weighbridge_problem{instance="d",code="scale_silent"}', values: 1x60}
      - {series: 'weighbridge_problem{instance="d",code="messages_set_aside"}', values: 1x60}
      - {series: 'weighbridge_opcua_connected{instance="e",device="plc"}', values: 0x60}
      - {series: 'weighbridge_missing_total{instance="e"}', values: 0+1x60}
      - {series: 'weighbridge_device_alarm{instance="e",device="tank7",alarm="hot"}', values: 1x60}
      - {series: 'weighbridge_device_trouble{instance="e",device="s1",state="unreadable"}', values: 1x60}
      - {series: 'weighbridge_device_trouble{instance="e",device="s2",state="disconnected"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="WeighbridgeAgentDown",instance="a"}', value: 1}
          - {labels: '{alertname="WeighbridgeNotStoring",instance="b"}', value: 1}
          - {labels: '{alertname="WeighbridgeUplinkDown",instance="b"}', value: 1}
          - {labels: '{alertname="WeighbridgeDataDropped",instance="b"}', value: 1}
          - {labels: '{alertname="WeighbridgeBacklogOld",instance="c"}', value: 1}
          - {labels: '{alertname="WeighbridgeBufferFilling",instance="c"}', value: 1}
          - {labels: '{alertname="WeighbridgeScaleDisconnected",instance="d"}', value: 1}
          - {labels: '{alertname="WeighbridgeProblem",instance="d"}', value: 1}
          - {labels: '{alertname="WeighbridgeMessagesMissing",instance="e"}', value: 1}
          - {labels: '{alertname="WeighbridgeAlarm",instance="e"}', value: 1}
          - {labels: '{alertname="WeighbridgeDeviceUnreadable",instance="e"}', value: 1}
          - {labels: '{alertname="WeighbridgeScaleDisconnected",instance="e"}', value: 1}
