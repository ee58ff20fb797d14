.PHONY: check-deploy

check-deploy: build ## Check the chart, its rendered configs and the alerts; installs Helm and promtool if need be
	go test -tags e2e -count=1 -run '^(TestRender|TestAlerts)' ./e2e/chart ./e2e/dashboard
