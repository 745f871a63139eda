# From the top of the repository: docker build -f packaging/Dockerfile -t donegate .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY packaging/apparmor packaging/apparmor
COPY packaging/plugins packaging/plugins
RUN cargo build --profile packaged --locked

# `--build-context release=FOLDER` puts an unpacked release archive in place of that build.
FROM scratch AS release
COPY --from=build /source/target/packaged/donegate /bin/

# Agents and tests see this image's programs, so add your projects' toolchains to it.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 donegate \
    && install -d -m 700 -o donegate /state
COPY --from=release /bin/donegate /usr/local/bin/
USER donegate
ENV DONEGATE_HOME=/state
# A container's own file system cannot carry an overlay.
VOLUME /state
ENTRYPOINT ["donegate"]
