# docker compose up                      coread and Redis; name your PACS in coread.toml first
# docker compose --profile orthanc up    with an Orthanc that forwards what it receives

x-coread: &coread
  image: coread
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  volumes:
    - coread:/var/lib/coread
    - ./coread.toml:/etc/coread/coread.toml:ro

services:
  # The monitor never speaks plain HTTP beyond loopback. Replace this certificate with your own.
  certificate:
    <<: *coread
    healthcheck:
      disable: true
    entrypoint: [sh, -c]
    command:
      - >-
        test -f monitor.pem || openssl req -x509 -newkey rsa:3072 -nodes -days 825
        -subj /CN=coread -addext subjectAltName=DNS:localhost,DNS:coread
        -keyout monitor.key -out monitor.pem

  coread:
    <<: *coread
    restart: unless-stopped
    init: true
    stop_grace_period: 20s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, coread, health]
      interval: 30s
      timeout: 20s
      start_period: 3m
    depends_on:
      certificate:
        condition: service_completed_successfully
      redis:
        condition: service_healthy
    ports:
      - "11112:11112"
      - "8443:8443"

  # It needs no volume: the ledger rebuilds the queues.
  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      timeout: 3s

  orthanc:
    image: jodogne/orthanc-plugins:1.12.4
    profiles: [orthanc]
    restart: unless-stopped
    volumes:
      - orthanc:/var/lib/orthanc/db
      - ./orthanc.json:/etc/orthanc/orthanc.json:ro
      - ./forward.lua:/etc/orthanc/forward.lua:ro
    # For a trial on this machine: it has no login.
    ports:
      - "127.0.0.1:4242:4242"
      - "127.0.0.1:8042:8042"

volumes:
  coread:
  orthanc:
