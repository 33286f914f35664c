# The app with PostgreSQL. The password goes into a URL, so make it of letters and digits.
name: optiacoustic

services:
  app:
    build: ..
    environment:
      OPTIACOUSTIC_STORE: postgresql://optiacoustic:${POSTGRES_PASSWORD:?choose one}@database/optiacoustic
      OPTIACOUSTIC_SECRET: ${OPTIACOUSTIC_SECRET:?choose one of at least 12 characters}
    ports:
      - "${OPTIACOUSTIC_ADDRESS:-127.0.0.1}:7860:7860"
    volumes:
      - data:/data # for exports and backups
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: optiacoustic
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first sets up the database answers on the socket alone.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "optiacoustic"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  data:
  database:
