# Values for the prometheus-adapter Helm chart. They offer the recorded load of rules.yml to the autoscaler.
rules:
  custom:
    - seriesQuery: '{__name__=~"motserve:.+"}'
      name: {matches: "^motserve:(.+)$", as: "motserve_${1}"}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: max by (<<.GroupBy>>) (<<.Series>>{<<.LabelMatchers>>})
