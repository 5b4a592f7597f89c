# Every message goes on to RabbitMQ, with publisher confirms.
http:
  enabled: false
metrics:
  none: {}
{{- if .SQLite}}
input:
  batched:
    policy:
      count: 500
      period: 100ms
    child: {{template "mqtt" .}}
buffer:
  sqlite:
    path: buffer.db
    post_processors:
      - split: {}
{{- else}}
input: {{template "mqtt" .}}
{{- end}}
output:
  amqp_0_9:
    urls: ["{{.Uplink}}"]
    exchange: amq.topic
    key: ${! @mqtt_topic }
    persistent: true
    max_in_flight: 256
    metadata:
      exclude_prefixes: [mqtt_]
{{- define "mqtt" -}}
{mqtt: {urls: ["tcp://{{.Broker}}"], client_id: bento, clean_session: false, topics: ["#"], qos: 1}}
{{- end}}
