name: Order support
description: Tells customers when their orders ship.
version: 0.1.0
supportedInterfaces:
  - {url: "http://127.0.0.1:8080", protocolBinding: HTTP+JSON, protocolVersion: "1.0"}
capabilities: {streaming: true}
defaultInputModes: [text/plain]
defaultOutputModes: [text/plain]
skills:
  - {id: order-status, name: Order status, description: Finds the day on which an order ships., tags: [orders]}
