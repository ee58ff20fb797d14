apiVersion: v2
name: phasetree
description: A gateway that gives LLM inference servers per-phase traces and one set of metrics
type: application
version: 0.1.0-dev
appVersion: 0.1.0-dev
# For the pod index label and the preStop sleep.
kubeVersion: ">=1.30.0-0"
keywords: [opentelemetry, llm, tracing, prometheus]
