name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  xtask:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        task: [test, compat]
    steps:
      - uses: actions/checkout@v4
        with:
          # `compat` builds the last release.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          key: ${{ matrix.task }}-${{ hashFiles('Cargo.lock', 'rust-toolchain.toml', 'crates/tools/src/lib.rs') }}
          path: |
            ~/.cache/plimsoll
            ~/.cargo/registry
            target
      # Ubuntu has no package of Chromium, and the runner has Chrome.
      - run: mkdir -p ~/.cache/plimsoll/tools && ln -sf "$(command -v google-chrome)" ~/.cache/plimsoll/tools/chromium-headless-shell
      - run: cargo xtask ${{ matrix.task }}
