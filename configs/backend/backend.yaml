# weighbridge-backend history --config backend.yaml
# See docs/backend.md. The keys of topology.yaml may stand here too.

amqp:
  urls:
    - "amqp://backend:${AMQP_PASSWORD}@rabbit1/"
    - "amqp://backend:${AMQP_PASSWORD}@rabbit2/"
    - "amqp://backend:${AMQP_PASSWORD}@rabbit3/"

management:
  url: http://rabbit1:15672     # only for `topology` and `dead`

history:
  postgres: "postgres://history:${POSTGRES_PASSWORD}@db1/plant"
  # sqlite: /var/lib/weighbridge-backend/history.db
  # keep: {live: 7d, minutes: 90d}   # everything is kept for ever unless you say otherwise

http:
  listen: 127.0.0.1:9464        # /metrics, for alerts.yaml

serve:
  listen: 127.0.0.1:8090        # the fleet page; see docs/fleet.md

gateways: [plant1/gw1, plant1/gw2]

groups:
  - name: history
    bind:
      events: ["#"]
      aggregates: ["#"]
      # live: ["#"]             # a row a second for each channel
