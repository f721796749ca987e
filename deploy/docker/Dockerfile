# Linted, but never built or run with a container engine. From the top of the checkout:
#   docker build -f deploy/docker/Dockerfile -t kvseal .
#   docker build -f deploy/docker/Dockerfile -t kvseal-llama --target with-llama .

FROM debian:12 AS build
WORKDIR /src
COPY scripts/setup scripts/
RUN scripts/setup build deb
COPY . .
RUN make deb

FROM debian:12 AS llama
WORKDIR /src
COPY requirements requirements
COPY scripts/setup scripts/install_program.py scripts/
RUN scripts/setup llama

FROM debian:12-slim AS runtime
# Libraries are not pinned, so that each build gets Debian's fixes.
# hadolint ignore=DL3008
RUN --mount=from=build,source=/src/build/dist,target=/dist \
    useradd --uid 10001 --user-group --home-dir /var/lib/kvseal --shell /usr/sbin/nologin kvseal \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /dist/kvseal_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && sed -i 's/^listen: 127.0.0.1/listen: 0.0.0.0/' /etc/kvseal/kvseal.yaml
USER 10001:10001
# Commands find kvseal.yaml here without -c.
WORKDIR /etc/kvseal
VOLUME /var/lib/kvseal
EXPOSE 8080
ENTRYPOINT ["kvseal"]
CMD ["serve"]

# With conda-forge's CPU build of llama-server.
FROM runtime AS with-llama
COPY --from=llama /src/.deps/llama /opt/llama
ENV PATH=$PATH:/opt/llama/bin

FROM runtime
