# From the repository's root: proctor run examples/support/suite.yaml
name: support
agent: agent.py:agent
cases: ../../datasets/support.yaml
concurrency: 4
timeout: 60
pricing:
  # Illustrative, in USD per 1,000 tokens: the script costs nothing. A real model is priced by its own name.
  scripted: {input: 0.0004, output: 0.0016}
