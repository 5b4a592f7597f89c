# A truck scale, with an RFID reader at its gate.
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]

scales:
  - id: bridge
    port: /dev/ttyUSB0
    protocol: toledo-continuous
    live_heartbeat: 60s
    weighing:
      rule: highest       # the whole truck, not its first axle
      min_load: 500 kg    # a person or a bicycle is no load
      settle: 1s
      labels_from: [{device: gate, before: 2m}]
  - id: gate
    port: tcp://192.0.2.30:4001
    protocol: reader
    reader: {label: truck}
