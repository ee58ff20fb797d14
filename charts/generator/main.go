// Command generator writes the chart's README from the comments in its values.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:generate go run .

const head = `<!-- Generated from values.yaml by make generate. DO NOT EDIT. -->

# phasetree

A gateway that gives LLM inference servers per-phase traces and one set of metrics. [Kubernetes](../../docs/kubernetes.md) is its manual.

` + "```sh" + `
helm install phasetree charts/phasetree --namespace llm \
  --set image=registry.example.com/phasetree:TAG \
  --set traces.endpoint=http://jaeger.tracing:4317 \
  --set engines.selector=app=vllm
` + "```" + `

Those three values are required. Each ` + "`…Secret`" + ` names a Secret in the release's namespace.

| Value | Default | Meaning |
|---|---|---|
`

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	text, err := os.ReadFile("../phasetree/values.yaml")
	if err != nil {
		return err
	}
	var values yaml.Node
	if err := yaml.Unmarshal(text, &values); err != nil {
		return err
	}
	table, err := rows("", values.Content[0])
	if err != nil {
		return err
	}
	return os.WriteFile("../phasetree/README.md", []byte(head+table), 0o644)
}

// rows has one for each value. A map that is written as a block is a section, with rows of its own.
func rows(prefix string, section *yaml.Node) (string, error) {
	var table strings.Builder
	for i := 0; i < len(section.Content); i += 2 {
		key, value := section.Content[i], section.Content[i+1]
		meaning := strings.TrimPrefix(key.HeadComment+key.LineComment+value.LineComment, "# ")
		if value.Kind == yaml.MappingNode && value.Style != yaml.FlowStyle {
			inner, err := rows(prefix+key.Value+".", value)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&table, "| **%s** | | %s |\n%s", prefix+key.Value, meaning, inner)
			continue
		}
		value.LineComment, value.FootComment = "", ""
		if value.Kind == yaml.SequenceNode {
			value.Style = yaml.FlowStyle
		}
		initial, err := yaml.Marshal(value)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&table, "| `%s` | `%s` | %s |\n", prefix+key.Value, strings.TrimSpace(string(initial)), meaning)
	}
	return table.String(), nil
}
