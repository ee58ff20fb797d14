package startupsummaryextension

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/confmap"
)

type pipeline struct {
	Receivers  []string `mapstructure:"receivers"`
	Processors []string `mapstructure:"processors"`
	Exporters  []string `mapstructure:"exporters"`
}

func kindOf(id string) string {
	kind, _, _ := strings.Cut(id, "/")
	return kind
}

// summarize tells only of components that are in a pipeline.
func summarize(config *confmap.Conf) string {
	var whole struct {
		Service struct {
			Pipelines map[string]pipeline `mapstructure:"pipelines"`
		} `mapstructure:"service"`
	}
	if config == nil || config.Unmarshal(&whole, confmap.WithIgnoreUnused()) != nil {
		return "" // The Collector has accepted it, and a summary is not worth a failed start.
	}
	var traced pipeline
	var exporters []string
	for id, p := range whole.Service.Pipelines {
		exporters = append(exporters, p.Exporters...)
		if kindOf(id) == "traces" {
			traced.Receivers, traced.Processors = append(traced.Receivers, p.Receivers...), append(traced.Processors, p.Processors...)
		}
	}

	s := summary{config: config}
	s.WriteString("\nphasetree is ready.\n")
	takesSpans := false
	for _, id := range slices.Compact(slices.Sorted(slices.Values(traced.Receivers))) {
		switch at := "receivers::" + id; kindOf(id) {
		case "inference":
			takesSpans = true
			s.otlp(at + "::otlp")
		case "otlp":
			takesSpans = true
			s.otlp(at)
		case "inference_proxy":
			s.address("Point clients at", at, "")
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(exporters))) {
		switch at := "exporters::" + id; kindOf(id) {
		case "prometheus":
			s.address("Read metrics at", at, "/metrics")
		case "file":
			s.line("Recording to", s.text(at+"::path"))
		}
	}
	if takesSpans && !slices.ContainsFunc(traced.Processors, func(id string) bool { return kindOf(id) == "phasetree" }) {
		s.WriteString("  No traces pipeline has the phasetree processor, so this collector adds no phases.\n")
	}
	return s.String() + "\n"
}

type summary struct {
	strings.Builder
	config *confmap.Conf
}

func (s *summary) text(key string) string {
	text, _ := s.config.Get(key).(string)
	return text
}

func (s *summary) line(what, where string) { fmt.Fprintf(s, "  %-16s %s\n", what, where) }

func (s *summary) address(what, server, after string) {
	scheme := "http://"
	if cmp.Or(s.text(server+"::tls::cert_file"), s.text(server+"::tls::cert_pem")) != "" {
		scheme = "https://"
	}
	if endpoint := s.text(server + "::endpoint"); endpoint != "" {
		s.line(what, scheme+endpoint+after)
	}
}

func (s *summary) otlp(receiver string) {
	if s.config.Get(receiver) == nil {
		s.line("Send traces to", "http://localhost:4317 (OTLP/gRPC)")
		s.line("Send traces to", "http://localhost:4318 (OTLP/HTTP)")
		return
	}
	s.address("Send traces to", receiver+"::protocols::grpc", " (OTLP/gRPC)")
	s.address("Send traces to", receiver+"::protocols::http", " (OTLP/HTTP)")
}
