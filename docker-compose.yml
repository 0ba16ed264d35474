# Replicas behind a TLS proxy, with Prometheus and Grafana. Start it with `deploy/up.sh gpu` or `deploy/up.sh cpu`,
# which first makes the secrets. See docs/deployment.md.
name: motserve

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: {driver: local} # Rotates, which the default does not.

x-replica: &replica
  <<: *confined
  init: true
  stop_grace_period: 20s # More than the server's 10 s of draining.
  networks:
    inside: {aliases: [replicas]} # The proxy and Prometheus find every replica under this name.
  secrets: [token]
  tmpfs: [/tmp]
  volumes: ["cache:/var/cache/motserve"]

x-settings: &settings
  MOTSERVE_INSECURE: "true" # TLS ends at the proxy. The token is still enforced.
  MOTSERVE_TOKEN_FILE: /run/secrets/token
  MOTSERVE_PRIVATE_HEALTH: "true"
  MOTSERVE_SHED_QUEUE_SECONDS: "0.1"

services:
  gpu:
    <<: *replica
    profiles: ["", gpu] # The empty name starts it when no profile is chosen.
    image: motserve:0.3.0-gpu
    build: {context: ., target: gpu}
    pull_policy: build
    environment:
      <<: *settings
      MOTSERVE_MODEL: ${MOTSERVE_MODEL:-psmot-balance}
    deploy:
      replicas: ${REPLICAS:-2}
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${GPU:-0}"], capabilities: [gpu]}

  cpu:
    <<: *replica
    profiles: [cpu]
    image: motserve:0.3.0-cpu
    build: {context: ., target: cpu}
    pull_policy: build
    environment:
      <<: *settings
      MOTSERVE_MODEL: ${MOTSERVE_MODEL:-psmot-fast}
    deploy:
      replicas: ${REPLICAS:-2}

  proxy:
    <<: *confined
    image: haproxy:3.2.26-alpine
    networks: [inside, outside]
    ports: ["${GRPC_PORT:-50051}:50051"] # The only port that other hosts can reach.
    secrets: [tls.crt, tls.key]
    ulimits: {nofile: 65536}
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

  watcher:
    <<: *confined
    profiles: [watch] # deploy/up.sh chooses it once there is a deploy/site/site.toml.
    build: {context: ., target: cpu}
    pull_policy: build
    init: true
    command: [watch, /site/site.toml]
    user: ${WATCHER_USER:-65532:65532} # The owner of deploy/site, where it keeps its state and saves drawn shapes.
    env_file: [{path: deploy/site/cameras.env, required: false}]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 9465))"]
    networks: [outside]
    ports: ["127.0.0.1:9465:9465"]
    secrets: [page-token, tls.crt, token]
    tmpfs: [/tmp]
    volumes: ["./deploy/site:/site"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.13.2
    networks: [inside, outside]
    ports: ["127.0.0.1:9090:9090"]
    secrets: [page-token]
    volumes:
      - ./deploy/monitoring:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.4.11
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/motserve.json
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    networks: [outside]
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana-password]
    tmpfs: [/tmp]
    volumes:
      - ./deploy/monitoring/dashboard.json:/etc/grafana/dashboards/motserve.json:ro
      - ./deploy/monitoring/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/motserve.yml:ro
      - ./deploy/monitoring/grafana/datasources.yml:/etc/grafana/provisioning/datasources/motserve.yml:ro
      - grafana:/var/lib/grafana

networks:
  inside: {internal: true} # Replicas have no route off this machine.
  outside: {}

secrets:
  grafana-password: {file: deploy/secrets/grafana-password}
  page-token: {file: deploy/secrets/page-token}
  tls.crt: {file: deploy/secrets/tls.crt}
  tls.key: {file: deploy/secrets/tls.key}
  token: {file: deploy/secrets/token}

volumes:
  cache: {}
  grafana: {}
  prometheus: {}
