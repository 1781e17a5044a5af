name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/check
        with:
          name: release
          args: --full

  archive:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, flags: -C target-feature=+crt-static}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, flags: -C target-feature=+crt-static}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
          - {target: x86_64-pc-windows-msvc, runner: windows-2025}
          - {target: aarch64-pc-windows-msvc, runner: windows-11-arm}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - name: Install dist
        run: |
          version=$(sed -n 's/^cargo-dist-version = "\(.*\)"/\1/p' dist-workspace.toml)
          cargo install --locked --debug "cargo-dist@$version" cargo-auditable
      - name: Build the archive, and run what is in it
        env:
          TARGET: ${{ matrix.target }}
          RUSTFLAGS: ${{ matrix.flags }}
        run: |
          # This fails unless the tag has the version that is in Cargo.toml.
          dist build --artifacts local --target "$TARGET" --tag "$GITHUB_REF_NAME"
          "target/$TARGET/dist/berth" lint --deny-warnings -f examples/tainted-nodes
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.target }}
          path: |
            target/distrib/*.tar.gz
            target/distrib/*.zip
          if-no-files-found: error

  publish:
    needs: [check, archive]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      id-token: write # For signing without a key.
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: archive-*
          merge-multiple: true
          path: release
      - uses: sigstore/cosign-installer@v4.0.0
      - uses: anchore/sbom-action/download-syft@v0
      - name: Assemble
        run: |
          version=${GITHUB_REF_NAME#v} registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          printf 'VERSION=%s\nREGISTRY=%s\n' "$version" "$registry" >>"$GITHUB_ENV"
          packaging/assemble release "$version" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$registry"
      - name: Push and sign the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          # skopeo, helm and cosign all read Docker's credentials.
          docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          packaging/publish release "$VERSION" "$REGISTRY" >references
          xargs cosign sign --yes <references
      - name: Sign the checksums, and create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cosign sign-blob --yes --bundle release/SHA256SUMS.sigstore.json release/SHA256SUMS
          rm -r release/image
          flags=(--verify-tag --notes "See $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md")
          [[ $VERSION != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" release/*
