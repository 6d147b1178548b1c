name: CI

on:
  push:
    branches: [main]
  pull_request:
  # The release runs this first.
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - name: Get what the benches take for granted on Debian
        run: sudo apt-get update -qq && sudo apt-get install -y -qq debian-archive-keyring
      - name: Allow user namespaces, which Ubuntu refuses to ordinary users
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  # Ubuntu as it comes, where the broker confines.
  without-namespaces:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: sudo apt-get update -qq && cut -d ':' -f 2 .ci/packages | xargs sudo apt-get install -y -qq --no-install-recommends
      - run: npm ci
      - run: node scripts/hosts.mjs
      - run: node dist/cli.cjs doctor --json | jq --exit-status '.ok and .capabilities.confinement == "broker"'
      - run: npx vitest run --project=main __test__/broker __test__/confinement/{day,histories,policy}.test.ts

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
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ matrix.node }}
      - run: npm start
      - run: node dist/cli.cjs doctor
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: npm test

  macos:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: macos-15, node: 20 }
          - { runner: macos-26, node: 24 }
          - { runner: macos-15-intel, node: 22 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ matrix.node }}
      - run: npm start
      - run: node dist/cli.cjs doctor
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: npm test
