# Put POSTGRES_PASSWORD and STEPCUE_ADMIN_TOKEN in a file named .env, then: docker compose up --detach
services:
  stepcue:
    build: .
    restart: unless-stopped
    ports:
      - 127.0.0.1:8000:8000 # for a TLS proxy on this host
    environment:
      STEPCUE_DATABASE_URL: postgresql://stepcue@postgres/stepcue
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      STEPCUE_ADMIN_TOKEN: ${STEPCUE_ADMIN_TOKEN:?choose a long random admin token}
      STEPCUE_DASHBOARD_PASSWORD: ${STEPCUE_DASHBOARD_PASSWORD:-}
      STEPCUE_RATE_LIMIT: ${STEPCUE_RATE_LIMIT:-}
      STEPCUE_CORS_ORIGINS: ${STEPCUE_CORS_ORIGINS:-}
      STEPCUE_ALERT_URL: ${STEPCUE_ALERT_URL:-}
      STEPCUE_KEEP_ALIVE: ${STEPCUE_KEEP_ALIVE:-}
    volumes:
      - files:/data
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stepcue
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "stepcue"]
      interval: 5s
      retries: 20

volumes:
  database:
  files:
