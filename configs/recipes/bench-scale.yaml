# A bench scale for parcels, with a barcode scanner.
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]

scales:
  - id: bench
    port: /dev/ttyUSB0
    protocol: mt-sics
    live_heartbeat: 60s
    live_deadband: 5 g
    weighing:
      rule: first         # at once, so that a label can be printed
      min_load: 100 g
      labels_from: [{device: scanner, before: 15s}]
  - id: scanner
    port: /dev/ttyUSB1
    protocol: reader
    reader: {label: parcel}
