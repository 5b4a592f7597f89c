# Cold rooms whose sensors publish temperature and door to devices/<id>/raw.
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]

mqtt:
  listen: 127.0.0.1:1883

devices:
  - id: "cold*"
    window: 15m
    disconnect_after: 30m   # longer than the sensor is ever silent
    live_heartbeat: 10m
    live_deadband: 0.2
    states: [door]
    alarms:
      # An open door or a defrost may warm it for up to 20 minutes.
      - {name: too warm, channel: temperature, above: 8, hysteresis: 1, hold: 20m}
      - {name: freezing, channel: temperature, below: 0, hysteresis: 0.5, hold: 5m}
