# Shelly plugs and relays
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]
mqtt:
  listen: 127.0.0.1:1883

routes:
  # Gen1 has a topic for each value: 41.70 on shellies/plug-1/relay/0/power
  - topic: shellies/{device}/relay/0/{channel}
    fields:
      power: {unit: W}
    keep_others: true
  - topic: shellies/{device}/online
    as: status
    commands:   # weighbridge send plug-1 SWITCH_ON
      SWITCH_ON:
        topic: shellies/{device}/relay/0/command
        payload: "on"
        answer: {topic: "shellies/{device}/relay/0", done: {value: "on"}, rejected: {value: overpower}, reason: value}
      SWITCH_OFF:
        topic: shellies/{device}/relay/0/command
        payload: "off"
        answer: {topic: "shellies/{device}/relay/0", done: {value: "off"}}
  - {topic: shellies/command, as: local}
  - {topic: shellies/+/command, as: local}
  - {topic: shellies/+/+/+/command, as: local}
  # Its other values become the channels relay.1.power, sensor.temperature and so on.
  - topic: shellies/{device}/{channel...}
    only_bare: true

  # Gen2 and later send what changed: {"method":"NotifyStatus","params":{"ts":1777883400.25,"switch:0":{"apower":41.7}}}
  - topic: "{device}/events/rpc"
    samples: params
    fields:
      power: {from: "switch:0.apower", unit: W}
      energy: {from: "switch:0.aenergy.total", unit: Wh}
      output: "switch:0.output"
    keep_others: true   # switch:1.apower, temperature:0.tC and so on
    ignore: ["switch:0.id", "switch:1.id", "switch:2.id", "switch:3.id"]
  # Their full state becomes the channels switch:0.apower, switch:0.voltage and so on.
  - topic: "{device}/status/{channel}"
  - topic: "{device}/online"
    as: status
    commands:   # They answer on <src>/rpc.
      SWITCH_ON:
        topic: "{device}/rpc"
        payload: '{"id":"{id}","src":"weighbridge/{device}","method":"Switch.Set","params":{"id":0,"on":true}}'
        answer: &rpc
          topic: weighbridge/{device}/rpc
          done: {id: "{id}", result: "*"}
          rejected: {id: "{id}", error: "*"}
          reason: error.message
      SWITCH_OFF:
        topic: "{device}/rpc"
        payload: '{"id":"{id}","src":"weighbridge/{device}","method":"Switch.Set","params":{"id":0,"on":false}}'
        answer: *rpc
  - {topic: weighbridge/+/rpc, as: local}
