# From the repository's root: docker build --file deploy/Dockerfile --tag coread .
FROM python:3.11-slim-bookworm

# The fonts draw Chinese, Japanese and Korean labels on key images.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-cjk openssl \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /usr/src/coread
COPY pyproject.toml constraints.txt README.md NOTICE ./
COPY coread coread
COPY node node
COPY pipelines pipelines
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgres]' \
    && useradd --system --uid 10001 --create-home --home-dir /var/lib/coread coread

USER 10001
WORKDIR /var/lib/coread
ENV COREAD_CONFIG=/etc/coread/coread.toml \
    COREAD_DATA_DIR=/var/lib/coread/data \
    NUMBA_CACHE_DIR=/var/lib/coread/kernels
VOLUME /var/lib/coread
EXPOSE 11112 8443
HEALTHCHECK --interval=30s --timeout=20s --start-period=3m CMD ["coread", "health"]
ENTRYPOINT ["coread"]
CMD ["serve"]
