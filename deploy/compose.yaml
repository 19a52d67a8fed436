# Serves the bundles in deploy/models to callers that hold a token of deploy/secrets/tokens.
#   docker compose -f deploy/compose.yaml --profile cpu up    # or gpu
name: linkwell

x-server: &server
  environment:
    LINKWELL_HTTP_PORT: "8080"
    LINKWELL_TOKEN_FILE: /secrets/tokens
  ports:
    - 127.0.0.1:50051:50051
    - 127.0.0.1:8080:8080
  volumes:
    - ./models:/models:ro
    # A folder, since a mounted file would not follow an editor that replaces it.
    - ./secrets:/secrets:ro
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  restart: unless-stopped

services:
  cpu:
    <<: *server
    profiles: [cpu]
    build: {context: .., target: cpu}
  gpu:
    <<: *server
    profiles: [gpu]
    build: {context: .., target: gpu}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
