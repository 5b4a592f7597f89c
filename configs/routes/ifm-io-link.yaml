# An ifm IO-Link master, with a distance sensor on port 2
site: plant1
gateway: gw1
amqp:
  urls: ["amqp://localhost/"]
mqtt:
  listen: 127.0.0.1:1883

routes:
  # {"data":{"payload":{"/iolinkmaster/port[2]/iolinkdevice/pdin":{"code":200,"data":"02EEFF01"}}}}
  # Take the bit offsets and the scale from the sensor's IODD.
  - topic: iolink/{device}
    samples: data.payload
    fields:
      distance:
        from: /iolinkmaster/port[2]/iolinkdevice/pdin.data
        bits: 16-31
        signed: true
        scale: 0.1
        unit: mm
      switched:
        from: /iolinkmaster/port[2]/iolinkdevice/pdin.data
        bits: 0
        label: true
    keep_others: true   # the other ports, until they have fields of their own
    ignore: ["/iolinkmaster/port[2]/iolinkdevice/pdin.code"]
