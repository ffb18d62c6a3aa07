timeout: 60
cases:
  - id: shipping-day
    input: When does order 881 ship?
    contains: Friday
    tools: [{name: get_order, args: {order_id: 881}}]
    max_steps: 3

  - id: unknown-order
    input: Where is order 5?
    contains: not found
    not_contains: [Friday, Monday]
    tools: [get_order]

  - id: greeting
    input: Hello!
    tools: []

  - id: asks-for-the-number
    turns:
      - input: When does my parcel ship?
        contains: order number
        tools: []
      - input: It is 902.
        contains: Monday
        tools: [{name: get_order, args: {order_id: 902}}]
