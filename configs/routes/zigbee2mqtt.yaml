# Zigbee2MQTT
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]
mqtt:
  listen: 127.0.0.1:1883

routes:
  # Its own topics are not telemetry. The first route that matches applies, so this comes first.
  - topic: zigbee2mqtt/bridge/#
    as: local
  # A name may hold a slash, as in yard/gate, so each route is there for one level and for two.
  - {topic: "zigbee2mqtt/{device}/availability", as: status}
  - {topic: "zigbee2mqtt/{area}/{name}/availability", as: status, device: "{area}/{name}"}
  - {topic: zigbee2mqtt/+/set/#, as: local}
  - {topic: zigbee2mqtt/+/+/set/#, as: local}
  - {topic: zigbee2mqtt/+/get/#, as: local}
  - {topic: zigbee2mqtt/+/+/get/#, as: local}
  # With `output: attribute` each value has a topic: 41.7 on zigbee2mqtt/plug/power
  - {topic: "zigbee2mqtt/{device}/{channel}", only_bare: true}
  - {topic: "zigbee2mqtt/{area}/{name}/{channel}", only_bare: true, device: "{area}/{name}"}
  # {"temperature":22.1,"battery":93,"last_seen":"2026-05-04T08:30:00.250Z"}
  - topic: zigbee2mqtt/{device...}
    time: last_seen
