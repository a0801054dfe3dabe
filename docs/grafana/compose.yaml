# This file runs Grafana, a collector, Prometheus, Tempo and Loki on one computer.
# They listen only on 127.0.0.1, because they have no secure login.
services:
  grafana:
    image: grafana/otel-lgtm:0.31.0
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /otel-lgtm/grafana/conf/provisioning/dashboards/harmonyrun/dashboard.json
    volumes:
      - data:/data
      - ./provider.yaml:/otel-lgtm/grafana/conf/provisioning/dashboards/harmonyrun.yaml:ro
      - ./dashboard.json:/otel-lgtm/grafana/conf/provisioning/dashboards/harmonyrun/dashboard.json:ro

volumes:
  data:
