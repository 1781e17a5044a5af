# Builds the same image as `cargo xtask image`: one static binary, run by an unprivileged user.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
# With --target, the flag is kept from build scripts and macros, which cannot be static.
RUN target="$(rustc --print host-tuple)" \
 && RUSTFLAGS="-C target-feature=+crt-static" \
    cargo build --locked --release --target "$target" --package kubectl-berth --bin berth \
 && cp "target/$target/release/berth" /berth

FROM scratch
COPY --from=build /berth /berth
USER 65532:65532
ENTRYPOINT ["/berth"]
