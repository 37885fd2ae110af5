# A group of workers with Kafka, Prometheus and Grafana, for trying on one machine. See docs/production.md.
name: stream-cls

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    restart: unless-stopped

  topics:
    image: apache/kafka:4.4.0
    command:
      - sh
      - -ec
      - |
        for topic in events predictions; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --topic $$topic --partitions 6
        done
    depends_on: [kafka]
    restart: on-failure:5

  worker:
    image: stream-cls:0.2.0
    pull_policy: build
    build: {context: .., dockerfile: deploy/Dockerfile}
    command:
      - run
      - --group=classifier
      - --input=kafka://kafka:19092/events
      - --output=kafka://kafka:19092/predictions
      - --state=/var/lib/stream-cls
      - --http=0.0.0.0:9640
    environment:
      API_TOKEN: ${API_TOKEN:?put API_TOKEN=<a long random word> in deploy/.env}
      HF_HOME: /var/lib/stream-cls/.cache/huggingface # So that a restart does not fetch an encoder again.
      STREAM_CLS_HTTP_TOKEN_FROM: env:API_TOKEN
    deploy:
      replicas: 3
      resources: {limits: {memory: 1536M}}
    depends_on:
      topics: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9640/readyz')"]
      interval: 10s
      start_period: 5m
    ports: ["127.0.0.1::9640"]
    volumes: [/var/lib/stream-cls] # Unnamed, so that each replica gets its own.
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 75s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-cls.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/stream-cls.json:ro
    restart: unless-stopped

volumes:
  kafka:
  prometheus:
