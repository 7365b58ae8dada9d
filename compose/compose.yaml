# A shared server with Prometheus and Grafana. docs/admin.md explains it.
#
# All use the host's network, and listen on its loopback alone. The engine mounts jobs' folders
# and databases from the host, so the server must see them at the host's own paths.

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  network_mode: host

x-fumehood: &fumehood
  image: ${FUMEHOOD_IMAGE:-fumehood/server}
  environment:
    FUMEHOOD_HOME: ${FUMEHOOD_HOME:-/var/lib/fumehood}
    FUMEHOOD_SOCKETS: /run/fumehood

services:
  fumehood:
    <<: [*hardened, *fumehood]
    build:
      context: ..
      dockerfile: compose/Dockerfile
      network: host
    # To hand jobs' folders to the tools' uid, and to take them back.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    tmpfs: [/tmp]
    stop_grace_period: 15s
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - ${FUMEHOOD_HOME:-/var/lib/fumehood}:${FUMEHOOD_HOME:-/var/lib/fumehood}
      - ${FUMEHOOD_DATA:-/srv/databases}:${FUMEHOOD_DATA:-/srv/databases}:ro
      - ${FUMEHOOD_SOCKETS:-/run/fumehood}:/run/fumehood
      # For the names of the users who connect.
      - /etc/passwd:/etc/passwd:ro

  # Makes Prometheus's token, once.
  token:
    <<: [*hardened, *fumehood]
    restart: on-failure
    depends_on: [fumehood]
    entrypoint: [sh, -c]
    command: ["[ -s /token/metrics ] || fumehood token create --metrics > /token/metrics"]
    volumes:
      - ${FUMEHOOD_SOCKETS:-/run/fumehood}:/run/fumehood
      - token:/token

  prometheus:
    <<: *hardened
    image: prom/prometheus:v3.5.0
    depends_on: [token]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=1y
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - token:/token:ro
      - prometheus:/prometheus

  # It has no accounts and shows only the dashboard, which names no user.
  grafana:
    <<: *hardened
    image: grafana/grafana:12.1.0
    tmpfs: [/tmp]
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/fumehood.json
    volumes:
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

volumes:
  token:
  prometheus:
  grafana:
