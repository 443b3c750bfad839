# PostgreSQL, the dashboard and workers on one machine. See docs/service.md.

x-hpo: &hpo
  build: . # with no `image`, as services that build one tag together race
  init: true
  environment:
    HPO_STORAGE: postgresql://hpo@database/hpo
    PGPASSWORD: ${HPO_DATABASE_PASSWORD:?set HPO_DATABASE_PASSWORD}
    HPO_DASHBOARD_PASSWORD: ${HPO_DASHBOARD_PASSWORD:?set HPO_DASHBOARD_PASSWORD}
  volumes:
    - data:/data
    - runs:/runs
    - cache:/home/hpo/.cache # pretrained weights and prepared images
  shm_size: 2gb # for an objective's data loaders
  depends_on:
    database:
      condition: service_healthy

x-gpus: &gpus
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: -1 # all of them
          capabilities: [gpu]

services:
  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: hpo
      POSTGRES_PASSWORD: ${HPO_DATABASE_PASSWORD:?set HPO_DATABASE_PASSWORD}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hpo]
      interval: 5s
      retries: 12

  dashboard:
    <<: *hpo
    restart: unless-stopped
    command: [dashboard, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8080:8080

  # It creates the study and trains. It ends with the study; started again, it resumes.
  launch:
    <<: *hpo
    profiles: [cpu]
    restart: on-failure:3
    command: [launch, "${HPO_STUDY:-omniglot}", --name, "${HPO_NAME:-search}"]

  launch-gpu:
    <<: *hpo
    profiles: [gpu]
    restart: on-failure:3
    command: [launch, "${HPO_STUDY:-omniglot-gpu}", --name, "${HPO_NAME:-search}", --device, cuda]
    deploy: *gpus

  # One more worker, on one core, for each copy: --profile workers up --scale worker=4
  worker:
    <<: *hpo
    profiles: [workers]
    restart: on-failure:3
    command: [worker, --wait, --workers, "1", --threads, "1", --name, "${HPO_NAME:-search}"]

  # Workers on the GPUs, for a study that was launched elsewhere: --profile gpu-workers up
  worker-gpu:
    <<: *hpo
    profiles: [gpu-workers]
    restart: on-failure:3
    command: [worker, --wait, --device, cuda, --name, "${HPO_NAME:-search}"]
    deploy: *gpus

volumes:
  cache:
  database:
  data:
  runs:
