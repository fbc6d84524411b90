FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package graff && cp target/release/graff /graff && .ci/notices >/THIRD-PARTY.txt

# glibc and libgcc, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /graff /usr/local/bin/graff
COPY --from=build /src/LICENSE /THIRD-PARTY.txt /usr/share/doc/graff/
USER 65532:65532
ENTRYPOINT ["graff"]
