# The farlock command. From the repository's root: docker build --file docker/Dockerfile --tag farlock .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/farlock-cli --root /install

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /install/bin/farlock /usr/local/bin/farlock
USER 65534:65534
ENTRYPOINT ["farlock"]
