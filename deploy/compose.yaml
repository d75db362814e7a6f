# A lake on MinIO, with a Dask scheduler and workers, on one machine. See docs/deploy.md.
name: strainlake

x-strainlake: &strainlake
  image: strainlake
  build: {context: .., dockerfile: deploy/Dockerfile}

x-client: &client
  <<: *strainlake
  environment:
    STRAINLAKE_URI: s3://strainlake/lake
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: ${MINIO_ROOT_USER:?choose a user name}
    AWS_SECRET_ACCESS_KEY: ${MINIO_ROOT_PASSWORD:?choose a password}
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    # Every container that reads your files sees them at one path.
    - {type: bind, source: "${STRAINLAKE_DATA:?name the folder of your files}", target: /data, read_only: true}
  working_dir: /data

services:
  minio:
    # MinIO publishes no more images of its own. This is the build that the tests use.
    build:
      dockerfile_inline: |
        FROM docker.io/mambaorg/micromamba:2
        RUN micromamba install --yes --name base --channel conda-forge minio-server
        USER root
    command: [minio, server, --quiet, --address, ":9000", /store]
    environment:
      MINIO_ROOT_USER: ${MINIO_ROOT_USER:?choose a user name}
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?choose a password}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["store:/store"]
    restart: unless-stopped

  bucket:
    <<: *client
    command:
      - python
      - -c
      - import s3fs; s3 = s3fs.S3FileSystem(); s3.exists("strainlake") or s3.mkdir("strainlake")
    depends_on: [minio]
    restart: on-failure:5

  # Whoever reaches this can run code on the workers, so it publishes no port.
  scheduler:
    <<: *strainlake
    command: [dask, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:8787"]
    restart: unless-stopped

  worker:
    <<: *client
    command:
      [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 3GiB,
       --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    deploy:
      replicas: ${STRAINLAKE_WORKERS:-2}
    depends_on: [scheduler]
    restart: unless-stopped

  strainlake:
    <<: *client
    profiles: [command]
    entrypoint: [tini, --, strainlake]
    command: [status]
    depends_on:
      bucket: {condition: service_completed_successfully}
      worker: {condition: service_started}

volumes:
  store:
