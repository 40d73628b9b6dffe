# Postgres, Kafka and pgcdc on one machine, to try things out. The passwords are no secret.
#
#   docker compose up --detach --build --wait
#   docker compose exec postgres psql -U shop -c "INSERT INTO orders (item) VALUES ('kettle')"
#   docker compose exec pgcdc pgcdc tail
#   docker compose down --volumes
name: pgcdc

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=4GB]
    environment: {POSTGRES_PASSWORD: postgres}
    configs: [{source: shop, target: /docker-entrypoint-initdb.d/shop.sql}]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      # Over TCP, which the server does not offer while it runs the script.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 30

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]

  pgcdc:
    build: .
    environment:
      PGCDC_NAME: shop
      PGCDC_POSTGRES: postgres://shop:shop@postgres/shop?sslmode=disable
      PGCDC_KAFKA: kafka:19092
      PGCDC_TABLES: public.*
      PGCDC_LISTEN: 0.0.0.0:9480
    ports: ["127.0.0.1:9480:9480"]
    volumes: ["cache:/var/cache/pgcdc"]
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_started} # pgcdc waits for it

volumes:
  cache:

configs:
  shop:
    content: |
      CREATE ROLE shop LOGIN REPLICATION PASSWORD 'shop';
      CREATE DATABASE shop OWNER shop;
      \connect shop shop
      CREATE TABLE orders (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        item text NOT NULL,
        placed timestamptz NOT NULL DEFAULT now()
      );
      INSERT INTO orders (item) VALUES ('teapot');
