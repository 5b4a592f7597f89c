# A station where crates are filled, and some is taken back out.
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]

scales:
  - id: filler
    port: /dev/ttyUSB0
    protocol: st-gs
    weighing:
      rule: last          # what was in it when it left
      min_load: 200 g
      limits: {under: 9.9 kg, over: 10.2 kg}
