# CBOR (RFC 8949), and SenML in CBOR
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]
mqtt:
  listen: 127.0.0.1:1883

routes:
  # The same fields as in JSON: {"ts": 1777883400250, "weight": 12.34, "unit": "kg", "stable": true}
  - topic: cbor/{device}/data
    format: cbor
  - topic: cbor/{device}/event
    format: cbor
    as: event
  # [{0: "level", 1: "m", 2: 1.5}]
  - topic: cbor/{device}/senml
    format: senml+cbor
