# Build from the top of the repository, since the schema is in proto/:
#   docker build -t rust-policy -f examples/rust/Dockerfile .
# Alpine's Rust links statically, so the image needs nothing but the program.
FROM rust:1-alpine AS build
RUN apk add --no-cache musl-dev
COPY proto /src/proto
COPY examples/rust /src/examples/rust
RUN cargo install --locked --path /src/examples/rust --root /out

FROM scratch
COPY --from=build /out/bin/rust-policy /rust-policy
ENTRYPOINT ["/rust-policy"]
