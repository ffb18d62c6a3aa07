# Four versions of the agent on the same cases. From the repository's root:
#   proctor run examples/support/variants.yaml
#   proctor report -o variants.html
name: support
agent: agent.py:build
variants:
  full: {}
  terse: {params: {prompt: You are the support agent of a shop. Use the tools.}}
  forgetful: {agent: agent.py:agent_v2}
  dry-run: {agent: agent.py:agent_dry_run}
fixture: shop.py:fresh_shop
cases: ../../datasets/support.yaml
concurrency: 4
timeout: 60
pricing:
  # Illustrative, as in suite.yaml.
  scripted: {input: 0.0004, output: 0.0016}
