# Stores for development, on loopback only. docs/docker.md has their URLs.
name: farlock

services:
  redis:
    image: redis:8.2.1
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  mysql:
    image: mysql:8.4.6
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: farlock
      MYSQL_USER: farlock
      MYSQL_PASSWORD: farlock
    ports: ["127.0.0.1:3306:3306"]
    healthcheck:
      # Over TCP, since the server that runs during set-up listens only on its socket.
      test: [CMD, mysql, --host=127.0.0.1, --user=farlock, --password=farlock, --execute=SELECT 1, farlock]
      interval: 2s
      retries: 60

  zookeeper:
    image: zookeeper:3.9.3
    environment:
      # Sessions may be as short and as long, and as many, as the conformance suite needs.
      ZOO_TICK_TIME: "200"
      ZOO_MAX_CLIENT_CNXNS: "0"
      ZOO_CFG_EXTRA: maxSessionTimeout=60000
    ports: ["127.0.0.1:2181:2181"]
    healthcheck:
      test: [CMD, zkServer.sh, status]
      interval: 5s
      retries: 30
