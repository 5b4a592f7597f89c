# A silo on load cells, read through a Modbus transmitter.
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]

scales:
  - id: silo1
    port: tcp://192.0.2.21:502
    protocol: modbus
    modbus: {preset: laumas}
    unit: kg
    live_deadband: 20 kg
    weighing:
      rule: silo
      min_load: 100 kg    # the least change that is an event
      settle: 2s
    alarms:
      - {name: nearly empty, channel: weight, below: 2 t, hysteresis: 500 kg, hold: 30s}
