# An energy meter on Modbus TCP. Take the registers from its manual.
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]

modbus:
  - id: meter
    port: tcp://192.0.2.20:502
    channels:
      power: {register: 30001, type: float32, unit: kW}
      energy: {register: 30003, type: uint64, scale: 0.001, unit: kWh}
    window: 15m           # as the utility bills
    live_interval: 10s
    counters: [energy]
    alarms:
      - {name: peak load, channel: power, above: 250, hysteresis: 10, hold: 1m}
