apiVersion: 1
providers:
  - name: HarmonyRun
    type: file
    options:
      path: /otel-lgtm/grafana/conf/provisioning/dashboards/harmonyrun
