# Adds a journal in PostgreSQL, and takes writes from the tokens of deploy/secrets/writers.
#   JOURNAL_PASSWORD=... docker compose -f deploy/compose.yaml -f deploy/compose.live.yaml --profile cpu up
x-live: &live
  environment:
    LINKWELL_JOURNAL: postgresql://linkwell@journal/linkwell
    LINKWELL_WRITE_TOKEN_FILE: /secrets/writers
    PGPASSWORD: ${JOURNAL_PASSWORD:?}
  depends_on:
    journal: {condition: service_healthy}

services:
  cpu: *live
  gpu: *live
  journal:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: linkwell
      POSTGRES_PASSWORD: ${JOURNAL_PASSWORD:?}
    volumes:
      - journal:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  journal: {}
