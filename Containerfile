# docs/clusters.md shows both images in use.
#
#   podman build --target static -t wavestub:static .    one file, to copy into any image
#   podman build -t wavestub .                           a sidecar, which can debug GPUs too
FROM docker.io/library/rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && cp target/release/wavestub /wavestub \
    && scripts/package/static /wavestub-static

FROM scratch AS static
COPY --from=build /wavestub-static /wavestub
ENTRYPOINT ["/wavestub"]

FROM docker.io/library/debian:bookworm-slim
COPY --from=build /wavestub /usr/local/bin/wavestub
ENTRYPOINT ["wavestub"]
