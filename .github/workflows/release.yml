name: Release

on:
  push:
    tags: ['v*']
  # A run by hand does everything except publish.
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, targets: x86_64-unknown-linux-gnu x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, targets: aarch64-unknown-linux-gnu aarch64-unknown-linux-musl }
          - { runner: macos-15, targets: aarch64-apple-darwin }
          - { runner: macos-15-intel, targets: x86_64-apple-darwin }
          - { runner: windows-2025, targets: x86_64-pc-windows-msvc }
          - { runner: windows-11-arm, targets: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TARGETS: ${{ matrix.targets }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - run: npm ci --ignore-scripts
      - run: xargs rustup target add <<<"$TARGETS"
      - name: Build with Zig, which links against an old glibc and against musl
        if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          export PATH="$RUNNER_TEMP/zig/bin:$PATH"
          pip install ziglang==0.17.1 cargo-zigbuild==0.24.1
          for target in $TARGETS; do node scripts/build.mjs --portable --target "$target"; done
          node scripts/check-portable.mjs native
      - name: Build with the system's own linker
        if: runner.os != 'Linux'
        run: node scripts/build.mjs --target "$TARGETS"
      - if: runner.os == 'macOS'
        run: node scripts/check-portable.mjs native
      - name: Test the binaries that will be published
        run: npx vitest run --project=main __test__/conformance/ __test__/child-process/differential.test.ts
      - uses: actions/upload-artifact@v7
        with:
          name: native-${{ matrix.runner }}
          path: native/
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v8
        with:
          pattern: native-*
          path: native
          merge-multiple: true
      - run: chmod +x native/spawnkeep-keeper.*
      - run: npm ci --ignore-scripts
      - run: node scripts/build.mjs --js
      - run: node scripts/pack-release.mjs release --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-artifact@v7
        with:
          name: tarballs
          path: release/

  try:
    needs: pack
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
        platform:
          - { runner: ubuntu-24.04, triple: linux-x64-gnu }
          - { runner: ubuntu-24.04, triple: linux-x64-musl }
          - { runner: ubuntu-24.04-arm, triple: linux-arm64-gnu }
          - { runner: ubuntu-24.04-arm, triple: linux-arm64-musl }
          - { runner: macos-15, triple: darwin-arm64 }
          - { runner: macos-15-intel, triple: darwin-x64 }
          - { runner: windows-2025, triple: win32-x64-msvc }
          - { runner: windows-11-arm, triple: win32-arm64-msvc }
    runs-on: ${{ matrix.platform.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ matrix.node }}
          package-manager-cache: false
      - uses: actions/download-artifact@v8
        with:
          name: tarballs
          path: ${{ runner.temp }}/project
      - name: Install the tarballs outside the checkout, and use them
        working-directory: ${{ runner.temp }}/project
        env:
          TRIPLE: ${{ matrix.platform.triple }}
          NODE: ${{ matrix.node }}
        run: |
          here() {
            if [[ $TRIPLE == *-musl ]]; then
              docker run --rm --init --volume "$PWD:/project" --workdir /project "node:$NODE-alpine" "$@"
            else
              "$@"
            fi
          }
          cp "$GITHUB_WORKSPACE/scripts/smoke.mjs" .
          here npm init -y
          here npm install --ignore-scripts ./spawnkeep-[0-9]*.tgz "./spawnkeep-$TRIPLE"-*.tgz
          here node smoke.mjs
          here npx --no-install spawnkeep doctor

  publish:
    if: github.event_name == 'push'
    needs: [test, try]
    runs-on: ubuntu-24.04
    permissions:
      # npm exchanges this for the right to publish, so there is no secret. That takes npm 11.5.1 or later.
      id-token: write
    steps:
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v8
        with:
          name: tarballs
      - name: Publish the platform packages, and then the one that depends on them
        run: |
          version=${GITHUB_REF_NAME#v}
          if [ ! -f "spawnkeep-$version.tgz" ]; then
            echo "The tag $GITHUB_REF_NAME does not match the version in package.json." >&2
            exit 1
          fi
          tag=latest
          if [[ $version == *-* ]]; then tag=next; fi
          for tarball in spawnkeep-[a-z]*.tgz "spawnkeep-$version.tgz"; do
            # A run that failed half way can be repeated.
            name=$(tar -xOf "$tarball" package/package.json | jq -r .name)
            if [ -n "$(npm view "$name@$version" version 2>/dev/null)" ]; then continue; fi
            npm publish --access public --tag "$tag" "./$tarball"
          done
