# From the repository's root: docker build -f deploy/Dockerfile -t strainlake .
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential ca-certificates python3-dev python3-venv zlib1g-dev \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/strainlake UV_PYTHON=/usr/bin/python3 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-install-project
COPY README.md LICENSE ./
COPY lake lake
COPY jobs jobs
COPY sql sql
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-editable

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates kraken2 python3 tini \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home strainlake
COPY --from=build /opt/strainlake /opt/strainlake
# Workers hold nothing that Dask can spill, so one that paused would never resume. A refresh finds
# out by itself which unit kills its worker.
ENV PATH=/opt/strainlake/bin:$PATH \
    DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False \
    DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=0
USER 1000
WORKDIR /home/strainlake
# The demo tries the image, and leaves compiled kernels for machines with the builder's processor.
RUN strainlake demo > /dev/null && rm -r strainlake-demo
ENTRYPOINT ["tini", "--"]
CMD ["strainlake", "--help"]
