site: bench
gateway: gw1
data_dir: {{.DataDir}}
amqp:
  urls: ["{{.Uplink}}"]
http:
  listen: {{.HTTPAddr}}
mqtt:
  listen: {{.Listen}}
{{- with .TLS}}
  tls:
    listen: {{$.TLSListen}}
    cert_file: {{.Server.CertFile}}
    key_file: {{.Server.KeyFile}}
{{- end}}
{{- with .Broker}}
  subscribe:
    url: mqtt://{{.}}
{{- end}}
{{- if eq .Shape "vendor"}}
routes:
  - topic: vendor/{device}/telemetry
    time: meta.sampledAt
    fields:
      weight: reading.net
      unit: reading.uom
      stable: reading.steady
      seq: meta.counter
{{- end}}
{{.Keys}}
