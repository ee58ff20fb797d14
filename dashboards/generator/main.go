// Command generator writes the Grafana dashboard, and gives the chart its own
// copies of the dashboard and the alerts, since Helm reads nothing outside it.
// It also writes the lists of engines that the alerts and the chart use.
package main

import (
	"errors"
	"log"
	"os"
)

//go:generate go run .

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	board, err := build()
	if err != nil {
		return err
	}
	alerts, err := os.ReadFile("../alerts.yaml")
	if err != nil {
		return err
	}
	alerts = fillEngineLists(alerts)
	engines, err := describeEngines()
	if err != nil {
		return err
	}
	const (
		chart  = "../../charts/phasetree/files/"
		notice = "# Generated from dashboards/alerts.yaml by make generate. DO NOT EDIT.\n"
	)
	return errors.Join(
		os.WriteFile("../phasetree.json", board, 0o644),
		os.WriteFile("../alerts.yaml", alerts, 0o644),
		os.WriteFile(chart+"engines.json", engines, 0o644),
		os.WriteFile(chart+"phasetree.json", board, 0o644),
		os.WriteFile(chart+"alerts.yaml", append([]byte(notice), alerts...), 0o644),
	)
}
