# `docker build .` compiles from source. `make image` compiles outside and puts
# its own folder in place of the stage "files", so it pulls no image.
FROM --platform=$BUILDPLATFORM golang:1.26 AS files
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN make image-files IMAGE_ARCH=$TARGETARCH IMAGE_FILES=/

FROM scratch
COPY --from=files /image/ /
COPY --from=files --chown=65532:65532 /queue/ /var/lib/phasetree/
USER 65532:65532
ENV PATH=/usr/local/bin
# For a memory limiter at 1024 MiB. Set GOMEMLIMIT to three quarters of any other.
ENV GOGC=200 GOMEMLIMIT=768MiB
WORKDIR /var/lib/phasetree
EXPOSE 4317 4318 8889
ENTRYPOINT ["/usr/local/bin/otelcol-phasetree"]
CMD ["--config=/etc/phasetree/config.yaml"]
