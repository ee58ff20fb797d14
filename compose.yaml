# For trying phasetree on a laptop: docker compose up --build
# Nothing here has a password, so every port is published on localhost only.
name: phasetree

services:
  collector:
    build: .
    environment:
      # The engine as a container sees it.
      ENGINE: ${ENGINE:-http://host.docker.internal:8000}
      GOGC: "400"
      GOMEMLIMIT: 700MiB
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    read_only: true
    mem_limit: 1g
    stop_grace_period: 60s
    volumes:
      - ./deploy/compose/collector.yaml:/etc/phasetree/config.yaml:ro
      - queue:/var/lib/phasetree

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --enable-feature=exemplar-storage
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor # may use Explore, where exemplars lead
      GF_USERS_VIEWERS_CAN_EDIT: "true" # the same, where Grafana allows only anonymous viewers
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/phasetree.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/compose/grafana-datasources.yaml:/etc/grafana/provisioning/datasources/phasetree.yaml:ro
      - ./deploy/compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/phasetree.yaml:ro
      - ./dashboards/phasetree.json:/etc/grafana/dashboards/phasetree.json:ro

volumes:
  queue:
