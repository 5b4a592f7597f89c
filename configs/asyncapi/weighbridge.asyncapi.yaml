asyncapi: 3.0.0
info:
  title: Weighbridge
  version: "1"
  description: |
    What a Weighbridge gateway sends to RabbitMQ, and the commands that it takes. The operations are the gateway's.

    Delivery is at least once: consume from a quorum queue, record each `id` in the same transaction as its effect,
    and acknowledge afterwards. Within a level of a routing key, `.`, `*`, `#` and `%` are percent-encoded.
defaultContentType: application/cloudevents+json

servers:
  rabbitmq:
    host: "{host}"
    protocol: amqp
    protocolVersion: 0.9.1
    variables:
      host: {default: "localhost:5672"}

channels:
  live:
    address: "{site}.{gateway}.{device}.{age}"
    description: One value a second. The broker drops those that nobody is bound for.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      device: {$ref: "#/components/parameters/device"}
      age: {enum: [current, backfill], description: backfill marks a value that is sent late.}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.live, type: topic, durable: true, autoDelete: false}}
    messages:
      LIVE_VALUE: {$ref: "#/components/messages/LIVE_VALUE"}
  events:
    address: "{site}.{gateway}.{device}.{type}"
    description: Also kept in the stream weighbridge.archive.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      device: {$ref: "#/components/parameters/device"}
      type: {description: The message's type.}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.events, type: topic, durable: true, autoDelete: false}}
    messages:
      WEIGHT_MEASURED: {$ref: "#/components/messages/WEIGHT_MEASURED"}
      WEIGHING_MISSED: {$ref: "#/components/messages/WEIGHING_MISSED"}
      WEIGHT_CHANGED: {$ref: "#/components/messages/WEIGHT_CHANGED"}
      READING_TAKEN: {$ref: "#/components/messages/READING_TAKEN"}
      READING_IGNORED: {$ref: "#/components/messages/READING_IGNORED"}
      SCALE_TARED: {$ref: "#/components/messages/SCALE_TARED"}
      SCALE_ZEROED: {$ref: "#/components/messages/SCALE_ZEROED"}
      ALARM_RAISED: {$ref: "#/components/messages/ALARM_RAISED"}
      ALARM_CLEARED: {$ref: "#/components/messages/ALARM_CLEARED"}
      STATE_CHANGED: {$ref: "#/components/messages/STATE_CHANGED"}
      DEVICE_CONNECTED: {$ref: "#/components/messages/DEVICE_CONNECTED"}
      DEVICE_DISCONNECTED: {$ref: "#/components/messages/DEVICE_DISCONNECTED"}
      ORDER_STARTED: {$ref: "#/components/messages/ORDER_STARTED"}
      PRODUCTION_COMPLETED: {$ref: "#/components/messages/PRODUCTION_COMPLETED"}
      COMMAND_RESULT: {$ref: "#/components/messages/COMMAND_RESULT"}
      CONFIG_PUSHED: {$ref: "#/components/messages/CONFIG_PUSHED"}
      CONFIG_RESULT: {$ref: "#/components/messages/CONFIG_RESULT"}
      DATA_DROPPED: {$ref: "#/components/messages/DATA_DROPPED"}
      DEVICE_EVENT: {$ref: "#/components/messages/DEVICE_EVENT"}
  aggregates:
    address: "{site}.{gateway}.{device}"
    description: Also kept in the stream weighbridge.archive.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      device: {$ref: "#/components/parameters/device"}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.aggregates, type: topic, durable: true, autoDelete: false}}
    messages:
      AGGREGATE: {$ref: "#/components/messages/AGGREGATE"}
  invalid:
    address: "{site}.{gateway}.{device}"
    description: Kept in the queue weighbridge.invalid.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      device: {$ref: "#/components/parameters/device"}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.invalid, type: topic, durable: true, autoDelete: false}}
    messages:
      INVALID_MESSAGE: {$ref: "#/components/messages/INVALID_MESSAGE"}
  health:
    address: "{site}.{gateway}.{device}"
    description: Sent only while the gateway is connected. The device is _gateway.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      device: {$ref: "#/components/parameters/device"}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.health, type: topic, durable: true, autoDelete: false}}
    messages:
      GATEWAY_HEALTH: {$ref: "#/components/messages/GATEWAY_HEALTH"}
  mqtt:
    address: "{site}.{gateway}.{topic}"
    description: What nobody is bound for is kept in the queue weighbridge.unrouted.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      topic: {description: The MQTT topic with dots for its slashes.}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.mqtt, type: topic, durable: true, autoDelete: false}}
    messages:
      FORWARDED: {$ref: "#/components/messages/FORWARDED"}
  commands:
    address: "{site}.{gateway}.{device}"
    description: Publish as mandatory. A command for an unknown gateway is returned.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      device: {$ref: "#/components/parameters/device"}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.commands, type: topic, durable: true, autoDelete: false}}
    messages:
      COMMAND: {$ref: "#/components/messages/COMMAND"}
  replies:
    address: "{site}.{gateway}.{name}"
    description: >-
      For a command whose reply_to is weighbridge.replies.{name}. Any other reply_to names a queue, which the gateway
      reaches only if it may write to the default exchange. The result carries the command's correlation_id.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
      name: {description: The sender's own choice.}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.replies, type: topic, durable: true, autoDelete: false}}
    messages:
      COMMAND_RESULT: {$ref: "#/components/messages/COMMAND_RESULT"}
      CONFIG_RESULT: {$ref: "#/components/messages/CONFIG_RESULT"}
  config:
    address: "{site}.{gateway}._gateway"
    description: Publish as mandatory and persistent. A push for a gateway that has no queue for pushes is returned.
    parameters:
      site: {$ref: "#/components/parameters/site"}
      gateway: {$ref: "#/components/parameters/gateway"}
    bindings:
      amqp: {is: routingKey, exchange: {name: weighbridge.config, type: topic, durable: true, autoDelete: false}}
    messages:
      CONFIG_PUSH: {$ref: "#/components/messages/CONFIG_PUSH"}

operations:
  sendLiveValue: {action: send, channel: {$ref: "#/channels/live"}}
  sendEvent: {action: send, channel: {$ref: "#/channels/events"}}
  sendAggregate: {action: send, channel: {$ref: "#/channels/aggregates"}}
  sendInvalidMessage: {action: send, channel: {$ref: "#/channels/invalid"}}
  sendHealth: {action: send, channel: {$ref: "#/channels/health"}}
  forward: {action: send, channel: {$ref: "#/channels/mqtt"}}
  takeCommand:
    action: receive
    channel: {$ref: "#/channels/commands"}
    description: Always set the AMQP expiration, which holds even when the gateway's clock is wrong. The result is an event too.
    bindings:
      amqp: {expiration: 10000, deliveryMode: 2}
    reply:
      channel: {$ref: "#/channels/replies"}
  takePush:
    action: receive
    channel: {$ref: "#/channels/config"}
    description: Only with push.accept in the gateway's file. The reply_to must be weighbridge.replies.{name}.
    reply:
      channel: {$ref: "#/channels/replies"}

components:
  parameters:
    site: {description: The gateway's site.}
    gateway: {description: The gateway's name.}
    device: {description: "The device's id, or _gateway."}
  messageTraits:
    partitioned:
      description: The id and the type are repeated in the AMQP properties message_id and type.
      headers:
        type: object
        properties:
          partition: {type: integer, minimum: 0, maximum: 63, description: "The 32-bit FNV-1a of the device's id, modulo 64."}
  messages:
    LIVE_VALUE:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/LIVE_VALUE"}
    AGGREGATE:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/AGGREGATE"}
    WEIGHT_MEASURED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/WEIGHT_MEASURED"}
    WEIGHING_MISSED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/WEIGHING_MISSED"}
    WEIGHT_CHANGED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/WEIGHT_CHANGED"}
    READING_TAKEN:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/READING_TAKEN"}
    READING_IGNORED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/READING_IGNORED"}
    SCALE_TARED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/SCALE_TARED"}
    SCALE_ZEROED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/SCALE_ZEROED"}
    ALARM_RAISED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/ALARM_RAISED"}
    ALARM_CLEARED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/ALARM_CLEARED"}
    STATE_CHANGED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/STATE_CHANGED"}
    DEVICE_CONNECTED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/DEVICE_CONNECTED"}
    DEVICE_DISCONNECTED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/DEVICE_DISCONNECTED"}
    ORDER_STARTED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/ORDER_STARTED"}
    PRODUCTION_COMPLETED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/PRODUCTION_COMPLETED"}
    COMMAND_RESULT:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/COMMAND_RESULT"}
    DATA_DROPPED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/DATA_DROPPED"}
    INVALID_MESSAGE:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/INVALID_MESSAGE"}
    GATEWAY_HEALTH:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/GATEWAY_HEALTH"}
    DEVICE_EVENT:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/DEVICE_EVENT"}
    COMMAND:
      payload: {$ref: "messages.schema.json#/definitions/COMMAND"}
    CONFIG_PUSHED:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/CONFIG_PUSHED"}
    CONFIG_RESULT:
      traits: [{$ref: "#/components/messageTraits/partitioned"}]
      payload: {$ref: "messages.schema.json#/definitions/CONFIG_RESULT"}
    CONFIG_PUSH:
      payload: {$ref: "messages.schema.json#/definitions/CONFIG_PUSH"}
    FORWARDED:
      description: An MQTT payload, byte for byte. Its AMQP message_id stays the same when it is resent.
      contentType: application/octet-stream
      headers:
        type: object
        required: [topic]
        properties:
          topic: {type: string, description: The MQTT topic.}
        patternProperties:
          "^mqtt-": {type: string, description: An MQTT 5 user property.}
      payload: {type: string, format: binary}
