# Tasmota
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]
mqtt:
  listen: 127.0.0.1:1883

routes:
  # {"Time":"2026-05-04T08:30:00","ENERGY":{"Power":340},"TempUnit":"C"}
  - topic: tele/{device}/SENSOR
    timezone: Europe/Berlin   # Tasmota writes local time, with no zone
  - topic: tele/{device}/LWT
    as: status
    commands:   # weighbridge send pump SWITCH_ON
      SWITCH_ON:
        topic: cmnd/{device}/POWER
        payload: "ON"
        answer: {topic: "stat/{device}/RESULT", done: {POWER: "ON"}, rejected: {Command: "*"}, reason: Command}
      SWITCH_OFF:
        topic: cmnd/{device}/POWER
        payload: "OFF"
        answer: {topic: "stat/{device}/RESULT", done: {POWER: "OFF"}, rejected: {Command: "*"}, reason: Command}
      # One of several relays: weighbridge send panel SWITCH '{"relay":2,"state":"ON"}'
      SWITCH:
        topic: cmnd/{device}/POWER{data.relay}
        payload: "{data.state}"
        answer: {topic: "stat/{device}/RESULT", done: {"POWER{data.relay}": "*"}, rejected: {Command: "*"}, reason: Command}
