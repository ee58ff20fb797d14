PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
IMAGE ?= phasetree:$(VERSION)
IMAGE_ARCH ?= $(shell go env GOARCH)
IMAGE_FILES ?= bin/image-files
IMAGE_BUILDER ?= $(if $(shell command -v buildah),buildah,docker)
CA_BUNDLE ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem))

RELEASE_BUILD := go build -ldflags '-s -w'
CYCLONEDX_VERSION := v1.9.0
CYCLONEDX := bin/tools/cyclonedx-gomod-$(CYCLONEDX_VERSION)/cyclonedx-gomod
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: dist image image-files

dist: $(CYCLONEDX) ## Write archives of both programs, with SBOMs and checksums, to dist/; PLATFORMS=linux/amd64 picks some
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=phasetree_$(VERSION)_$${os}_$$arch; \
		GOOS=$$os GOARCH=$$arch $(RELEASE_BUILD) -o dist/$$name/ ./cmd/...; \
		for program in dist/$$name/*; do \
			$(CYCLONEDX) bin -json -std -version v$(VERSION) -output dist/$${program##*/}_$(VERSION)_$${os}_$$arch.cdx.json $$program; \
		done; \
		cp -R LICENSE $(wildcard README.md config) dist/$$name/; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(SHA256) *.tar.gz *.cdx.json >phasetree_$(VERSION)_checksums.txt

$(CYCLONEDX):
	GOBIN=$(abspath $(@D)) go install github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@$(CYCLONEDX_VERSION)

image: image-files ## Build the container image with buildah or Docker; IMAGE=name:tag names it
	$(IMAGE_BUILDER) build $(IMAGE_FLAGS) --platform linux/$(IMAGE_ARCH) --build-context files=$(IMAGE_FILES) -t $(IMAGE) .

# What the Dockerfile copies into the image.
image-files:
	$(if $(CA_BUNDLE),,$(error found no CA certificates: set CA_BUNDLE to a PEM file of them))
	umask 022 && mkdir -p $(IMAGE_FILES)/queue $(IMAGE_FILES)/image/etc/ssl/certs && \
		GOOS=linux GOARCH=$(IMAGE_ARCH) $(RELEASE_BUILD) -o $(IMAGE_FILES)/image/usr/local/bin/ ./cmd/...
	install -m 644 $(CA_BUNDLE) $(IMAGE_FILES)/image/etc/ssl/certs/ca-certificates.crt
	install -m 644 LICENSE $(IMAGE_FILES)/image/LICENSE
