apiVersion: harnest.dev/v1alpha1
kind: Agent
metadata:
  name: order-support
  displayName: Order support
spec:
  entrypoint: agent:root_agent
  framework:
    name: langgraph
    mode: managed
  runtime:
    version: "3.12"
    dependencyFile: pyproject.toml
  evaluation:
    runners:
      - name: proctor
        entrypoint: proctor.harnest:run
        options:
          suite: support-regression
          concurrency: 4
