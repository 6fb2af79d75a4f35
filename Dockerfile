# The default target is Plimsoll's image. Nothing here depends on the platform:
#   docker buildx build --platform linux/amd64,linux/arm64 --tag plimsoll:0.1.0 .
ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --workspace --bins \
    && mkdir /out /out/plimsoll /out/playground \
    && cd target/release \
    && for name in collector aggregator annotator scheduler credentials probe; do cp "plimsoll-$name" /out/plimsoll; done \
    && cp plimsoll-playground plimsoll-probe /out/playground \
    && rm -rf /src/target

# Stand-in nodes for the compose file.
FROM ${BASE_IMAGE} AS playground
COPY --from=build /out/playground /usr/local/bin
USER 65532:65532

FROM ${BASE_IMAGE} AS plimsoll
COPY --from=build /out/plimsoll /usr/local/bin
USER 65532:65532
