# From the repository's root, the first version and then the one with a regression:
#   proctor run examples/support/suite.yaml
#   proctor run examples/support/suite.yaml --agent examples/support/agent.py:agent_v2 --baseline latest
# And one that says that it has cancelled an order, and has not:
#   proctor run examples/support/suite.yaml --agent examples/support/agent.py:agent_dry_run
name: support
agent: agent.py:agent
fixture: shop.py:fresh_shop
cases: ../../datasets/support.yaml
concurrency: 4
timeout: 60
pricing:
  # Illustrative, in USD per 1,000 tokens: the script costs nothing. A real model is priced by its own name.
  scripted: {input: 0.0004, output: 0.0016}
