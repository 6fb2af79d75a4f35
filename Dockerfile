# The default target is Plimsoll's image. Nothing here depends on the platform:
#   docker buildx build --platform linux/amd64,linux/arm64 --tag plimsoll:0.1.0 .
ARG RUST_IMAGE=rust:1.95-trixie
ARG BASE_IMAGE=gcr.io/distroless/cc-debian13:nonroot

# The manifests, with an empty file for each crate's root. It changes only when they do.
FROM ${RUST_IMAGE} AS skeleton
WORKDIR /src
COPY . .
RUN find . -name Cargo.toml -o -name Cargo.lock -o -name lib.rs -o -name main.rs -o -name build.rs \
        -o -path '*/src/bin/*.rs' -o -path ./crates/cli/src/plugin.rs -o -path ./tests/burner.rs \
    | while read -r file; do \
        mkdir -p "/skeleton/${file%/*}"; \
        case "$file" in *.rs) echo 'fn main() {}' ;; *) cat "$file" ;; esac > "/skeleton/$file"; \
    done

FROM ${RUST_IMAGE} AS build
ENV PACKAGES="-p plimsoll-collector -p plimsoll-aggregator -p plimsoll-annotator -p plimsoll-scheduler -p plimsoll-credentials -p plimsoll-runtime"
WORKDIR /src
# This layer holds the dependencies, and outlasts a change to the source.
COPY --from=skeleton /skeleton .
RUN cargo build --release --locked $PACKAGES
COPY . .
RUN find crates protos services -name '*.rs' -exec touch {} + \
    && cargo build --release --locked $PACKAGES \
    && mkdir /out \
    && for name in collector aggregator annotator scheduler credentials probe; do cp "target/release/plimsoll-$name" /out; done \
    && ln -s plimsoll-scheduler /out/kube-scheduler

FROM build AS build-playground
RUN cargo build --release --locked -p plimsoll-sandbox --bin plimsoll-playground

# Stand-in nodes for the compose file.
FROM ${BASE_IMAGE} AS playground
COPY --from=build-playground /src/target/release/plimsoll-playground /out/plimsoll-probe /usr/local/bin/
USER 65532:65532

# For kubeadm's static pod, which names no user and has a kubeconfig that only root can read.
FROM ${BASE_IMAGE} AS kube-scheduler
COPY --from=build /out /usr/local/bin
USER 0:0

FROM ${BASE_IMAGE} AS plimsoll
COPY --from=build /out /usr/local/bin
USER 65532:65532
