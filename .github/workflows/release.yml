name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The oldest Linux runners, since an addon needs a glibc as new as its builder's.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2022, windows-11-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm ci
      - run: cargo test --locked --workspace
      - uses: actions/upload-artifact@v4
        with:
          name: native-${{ matrix.runner }}
          path: native/
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/download-artifact@v4
        with:
          pattern: native-*
          path: native
          merge-multiple: true
      - run: chmod +x native/spawnkeep-keeper.*
      - run: npm ci --ignore-scripts
      - run: node scripts/build.mjs --js
      - run: node scripts/pack-release.mjs release
      - uses: actions/upload-artifact@v4
        with:
          name: tarballs
          path: release/

  try:
    needs: pack
    strategy:
      matrix:
        node: [20, 22, 24]
        platform:
          - { runner: ubuntu-22.04, triple: linux-x64-gnu }
          - { runner: ubuntu-22.04-arm, triple: linux-arm64-gnu }
          - { runner: macos-15, triple: darwin-arm64 }
          - { runner: macos-15-intel, triple: darwin-x64 }
          - { runner: windows-2022, triple: win32-x64-msvc }
          - { runner: windows-11-arm, triple: win32-arm64-msvc }
    runs-on: ${{ matrix.platform.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v4
        with:
          name: tarballs
          path: ${{ runner.temp }}/project
      - name: Install the tarballs outside the checkout, and use them
        working-directory: ${{ runner.temp }}/project
        shell: bash
        env:
          TRIPLE: ${{ matrix.platform.triple }}
        run: |
          npm init -y
          npm install --ignore-scripts ./spawnkeep-[0-9]*.tgz "./spawnkeep-$TRIPLE"-*.tgz
          cp "$GITHUB_WORKSPACE/scripts/smoke.mjs" .
          node smoke.mjs

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: try
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/download-artifact@v4
        with:
          name: tarballs
      - name: Publish the platform packages, and then the one that depends on them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          test -f "spawnkeep-${GITHUB_REF_NAME#v}.tgz"
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in ./spawnkeep-[a-z]*.tgz ./spawnkeep-[0-9]*.tgz; do
            npm publish --access public "$tarball"
          done
