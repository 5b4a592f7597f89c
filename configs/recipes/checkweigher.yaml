# Checkweighers that publish to devices/<id>/raw. Each order brings its own target and limits.
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]

mqtt:
  listen: 127.0.0.1:1883

devices:
  - id: "line*"
    weighing:
      rule: conveyor
      min_load: 50 g      # well below the lightest pack, and above the belt's shaking
