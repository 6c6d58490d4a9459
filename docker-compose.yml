# A master, honest workers and a malicious minority, over mutual TLS: docker compose up
# docs/reference/compose.md explains the variables.
name: byzmd

x-container: &container
  image: byzmd
  working_dir: /job
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-job-folder: &job-folder
  type: bind
  source: ${BYZMD_FOLDER:-./examples}
  target: /job
  read_only: true

x-member: &member
  <<: *container
  pull_policy: never # The master's service builds the image.
  volumes: ["ca:/ca:ro", *job-folder]
  environment: &member-variables
    OMP_NUM_THREADS: "1"
    no_grpc_proxy: master # Docker hands its own proxy settings to every container.

x-after-master: &after-master
  master:
    condition: service_healthy

services:
  master:
    <<: *container
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        EXTRAS: ${BYZMD_EXTRAS:-}
        OMIT: ${BYZMD_OMIT-docker,joblib,matplotlib}
    pull_policy: build
    command: byzmd compose-master ${BYZMD_JOB:-} ${BYZMD_FLAGS:-}
    environment:
      BYZMD_PROBLEM: ${BYZMD_PROBLEM:-}
      BYZMD_DATA: ${BYZMD_DATA:-}
      BYZMD_TARGET: ${BYZMD_TARGET:-}
      BYZMD_DEFENSE: ${BYZMD_DEFENSE:-}
      BYZMD_ROUNDS: ${BYZMD_ROUNDS:-}
      BYZMD_PACE: ${BYZMD_PACE:-}
      BYZMD_SEED: ${BYZMD_SEED:-}
      BYZMD_HONEST: ${BYZMD_HONEST:-7}
      BYZMD_ATTACKERS: ${BYZMD_ATTACKERS:-3}
      BYZMD_PORT: ${BYZMD_PORT:-8080}
      BYZMD_KEEP_DASHBOARD: ${BYZMD_KEEP_DASHBOARD:-}
      BYZMD_PROJECT: ${COMPOSE_PROJECT_NAME}
      no_grpc_proxy: master
      BYZMD_CLUSTER: /tmp/cluster # The keys stay in this container's memory, and end with it.
    labels:
      byzmd.role: master
    ports: ["127.0.0.1:${BYZMD_PORT:-8080}:${BYZMD_PORT:-8080}"]
    volumes: ["runs:/runs", "ca:/ca", *job-folder]
    healthcheck: # The credentials exist, and the desk that hands out invites is open.
      test: [CMD, python, -Sc, "import socket; socket.create_connection(('127.0.0.1', 50050))"]
      interval: 2s
      start_period: 60s
    stop_grace_period: 30s

  worker:
    <<: *member
    command: [byzmd, compose-worker]
    volumes: ["ca:/ca:ro", "state:/state", *job-folder]
    environment: {<<: *member-variables, XDG_STATE_HOME: /state}
    depends_on: *after-master
    deploy:
      replicas: ${BYZMD_HONEST:-7}

  attacker:
    <<: *member
    command:
      [byzmd, compose-worker, "--attack=${BYZMD_ATTACK:-sign-flip:4}", "--attack-from=${BYZMD_ATTACK_FROM:-1}"]
    depends_on: *after-master
    deploy:
      replicas: ${BYZMD_ATTACKERS:-3}

  # docker compose up -d --scale injected=2 injected
  # It depends on nothing, so that this command never restarts the master with other variables.
  injected:
    <<: *member
    command: [byzmd, compose-worker, "--attack=${BYZMD_INJECT:-gaussian:10}"]
    deploy:
      replicas: 0

volumes:
  runs:
  ca: # The CA's certificate, without its key.
  state: # The honest workers' privacy ledgers.
