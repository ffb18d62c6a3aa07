# From the repository's root, the first version and then the one that retrieves worse:
#   proctor run examples/rag/suite.yaml
#   proctor run examples/rag/suite.yaml --agent examples/rag/assistant.py:agent_v2 --baseline latest
name: rag
agent: assistant.py:agent
scorers: [{retrieval: {k: 2}}, grounded]
judge_model: stand_ins.py:judge  # or a real one, such as openai:gpt-4o-mini
pricing:
  scripted: {input: 0.0004, output: 0.0016}
cases:
  - {id: price, input: "What does a city bike cost?", documents: [prices.md], contains: 12 euros}
  - {id: deposit, input: "How much deposit do you hold?", documents: [deposit.md], contains: 100 euros}
  - {id: sunday, input: "When does the shop close on Sunday?", documents: [hours.md], contains: "14"}
  - {id: flat-tyre, input: "Who mends a flat tyre?", documents: [punctures.md], contains: workshop}
  - {id: helmet, input: "Can a helmet be borrowed?", documents: [helmets.md], contains: 2 euros}
  - {id: cancel, input: "Can I cancel my booking?", documents: [cancelling.md], contains: noon}
  - {id: battery, input: "How far does a full battery last?", documents: [batteries.md], contains: 60 kilometres}
  - id: stolen
    input: What do I pay or report for a stolen bike?
    documents: [theft.md, insurance.md]
    contains: [police, 50 euros]
