# Sparkplug B
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]
mqtt:
  listen: 127.0.0.1:1883

routes:
  # A scale whose metrics have other names than weight and stable
  - topic: spBv1.0/hall/+/edge1/scale
    format: sparkplug
    fields:
      weight: {from: Scale/Net, unit: kg}
      stable: Scale/Still
    keep_others: true

  # Every other node and device. Each metric is a channel of <group>/<node>/<device>.
  - topic: spBv1.0/#
    format: sparkplug
