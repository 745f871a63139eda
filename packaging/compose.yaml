# A fleet on one Docker host. docs/fleet.md says what to set, and what to change for many hosts.
name: donegate

x-donegate: &donegate
  build: { context: .., dockerfile: packaging/Dockerfile }
  init: true
  restart: unless-stopped
  # Longer than a worker's --drain.
  stop_grace_period: 70s
  # The keys of models and forges.
  env_file: [{ path: keys.env, required: false }]
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }
    s3: { condition: service_healthy }

x-stores: &stores
  DONEGATE_DATABASE_URL: postgres://donegate:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/donegate?sslmode=disable
  DONEGATE_TEMPORAL: temporal:7233
  DONEGATE_BLOBS_URL: s3://donegate
  AWS_ENDPOINT: http://s3:9000
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: donegate
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it to at least 12 characters}

services:
  serve:
    <<: *donegate
    command: [serve, --listen, "0.0.0.0:8787", --allow-repo, /repos]
    environment:
      <<: *stores
      DONEGATE_TOKEN: ${DONEGATE_TOKEN:?set the first admin token}
    ports: ["127.0.0.1:8787:8787"]
    volumes:
      - ${REPOS:?set it to the folder of your repositories}:/repos:ro
      - ${CONFIG:?set it to the folder of your config.toml}:/home/donegate/.config/donegate:ro
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8787/healthz"]

  worker:
    <<: *donegate
    command: [worker, --listen, "0.0.0.0:8788"]
    environment: *stores
    deploy: { replicas: 2 }
    # So that donegate can build its own sandbox. It needs no added capability.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    volumes:
      # Actions run in the folder of the file that defines them.
      - ${CONFIG}:/home/donegate/.config/donegate:ro
      # Only for delivery from a folder, which writes a branch there.
      - ${REPOS}:/repos
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8788/healthz"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: donegate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, donegate]
      interval: 2s
      retries: 30

  # Temporal's one-process server. It has no password, so its port is not published.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command: >-
      server start-dev --headless --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
      --dynamic-config-value matching.numTaskqueueReadPartitions=1
      --dynamic-config-value matching.numTaskqueueWritePartitions=1
    environment: { TEMPORAL_VERSION_CHECK_DISABLED: "1" }
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, -n, default]
      interval: 5s
      retries: 30

  s3:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/donegate && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: donegate
      MINIO_ROOT_PASSWORD: ${S3_SECRET}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      retries: 30

volumes:
  postgres:
  temporal:
  s3:
