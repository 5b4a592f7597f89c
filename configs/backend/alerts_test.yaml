# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: weighbridge_backend_broker_up, values: 1x30}
      - {series: 'weighbridge_backend_queue_messages{queue="dead",kind="dead",group="mes"}', values: 0 0 3x28}
      - {series: 'weighbridge_backend_queue_messages{queue="work",kind="work",group="mes"}', values: 50x30}
      - {series: 'weighbridge_backend_queue_consumers{queue="work",kind="work",group="mes"}', values: 1 1 0x28}
      - {series: 'weighbridge_backend_queue_consumers{queue="dead",kind="dead",group="quality"}', values: 0x30}
      - {series: 'weighbridge_backend_gateway_silent_seconds{site="p",gateway="well"}', values: 10x30}
      - {series: 'weighbridge_backend_gateway_silent_seconds{site="p",gateway="silent"}', values: 0+60x30}
      - {series: 'weighbridge_backend_gateway_silent_seconds{site="p",gateway="forgotten"}', values: 10 10 stale}
      - {series: 'weighbridge_backend_gateway_report_interval_seconds{site="p",gateway="well"}', values: 30x30}
      - {series: 'weighbridge_backend_gateway_report_interval_seconds{site="p",gateway="silent"}', values: 30x30}
      - {series: 'weighbridge_backend_gateway_buffer_ratio{site="p",gateway="well"}', values: 0.1 0.6x29}
      - {series: 'weighbridge_backend_site_link_up{site="p"}', values: 1 1 0x28}
      - {series: 'weighbridge_backend_messages_total{channel="history",outcome="reused"}', values: 0 0 4x28}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname, gateway, group) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="WeighbridgeMessagesSetAside",group="mes"}'}
          - {value: 1, labels: '{alertname="WeighbridgeGroupWithoutConsumer",group="mes"}'}
          - {value: 1, labels: '{alertname="WeighbridgeGatewaySilent",gateway="silent"}'}
          - {value: 1, labels: '{alertname="WeighbridgeGatewaySilent",gateway="forgotten"}'}
          - {value: 1, labels: '{alertname="WeighbridgeGatewayFilling",gateway="well"}'}
          - {value: 1, labels: '{alertname="WeighbridgeSiteLinkDown"}'}
          - {value: 1, labels: '{alertname="WeighbridgeGatewayRestored"}'}
