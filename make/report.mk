# The page of `explain --html`. Its built files are committed, so only these targets need Node.
PAGE := internal/cli/report
PAGE_TOOLS := $(PAGE)/node_modules/.package-lock.json

.PHONY: lint-page generate-page

lint: lint-page
generate: generate-page

lint-page: $(PAGE_TOOLS) ## Lint and type-check the script of the HTML report; part of lint
	cd $(PAGE) && npm run --silent lint

generate-page: $(PAGE_TOOLS) ## Bundle that script and copy its plotting library; part of generate
	cd $(PAGE) && npm run --silent generate

$(PAGE_TOOLS): $(PAGE)/package.json $(PAGE)/package-lock.json
	cd $(PAGE) && npm ci --no-audit --no-fund
