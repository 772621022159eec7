name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    # The archive runs wherever the C library is at least as new as this system's.
    container: ubuntu:22.04
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends build-essential ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@stable
      - run: release/archive archive
      - name: Check that the tag is the version
        run: test -f "archive/reprise-${GITHUB_REF_NAME#v}-x86_64-linux.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: archive
          path: archive

  try:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      matrix:
        system: ["ubuntu:22.04", "debian:12"]
    container: ${{ matrix.system }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: archive
      - run: |
          tar --strip-components=1 -C /usr/local -xf reprise-*.tar.gz
          reprise record -- ls /
          reprise verify

  publish:
    needs: try
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: archive
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes reprise-*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
