FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p machinewright \
    && config/image/rootfs target/release/machinewright /rootfs

FROM scratch
COPY --from=build /rootfs /
# Any other user does as well: nothing is written.
USER 65532:65532
ENTRYPOINT ["/machinewright"]
