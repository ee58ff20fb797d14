# One set of build flags: any other set compiles every dependency again.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

VERSION := $(shell sed -n 's/^  version: //p' builder-config.yaml)
GOLANGCI_LINT := bin/tools/golangci-lint
GOLANGCI_LINT_VERSION := v2.15.0

.PHONY: build test lint generate e2e clean

build: ## Build both programs into bin/
	go build -o bin/ ./cmd/...

test: ## Run the tests, with the race detector and leak checks
	CGO_ENABLED=1 go test -race ./...

e2e: build ## Run the slow tests against real servers; RUN=regexp picks some
	go test -tags e2e -count=1 -p 1 -timeout 90m -run '$(RUN)' -v ./e2e/...

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	go vet -tags e2e ./...
	$(GOLANGCI_LINT) run

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

generate: ## Write all generated files again
	go tool builder --config builder-config.yaml --skip-compilation --skip-get-modules
	gofmt -w cmd/otelcol-phasetree
	printf '// Code generated from builder-config.yaml by make generate. DO NOT EDIT.\n\n// Package version names this release.\npackage version\n\n// Version is shared by both programs.\nconst Version = "%s"\n' $(VERSION) >internal/version/version.go
	go generate ./...

clean: ## Remove what was built
	rm -rf bin dist

-include make/*.mk
