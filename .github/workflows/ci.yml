name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: bash .ci/run

  windows:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: windows-2022, node: 20 }
          - { runner: windows-2025, node: 22 }
          - { runner: windows-2025, node: 24 }
          - { runner: windows-11-arm, node: 24 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - run: npm start
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: npm test

  macos-compiles:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup target add aarch64-apple-darwin
      - run: cargo check --locked --workspace --target aarch64-apple-darwin
