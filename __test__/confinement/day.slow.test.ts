// An ordinary day under `workspacePolicy`: the package managers, against a mirror on the loopback.

import { execFileSync } from 'node:child_process'
import { readdirSync, realpathSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { isBrokered } from '../support/confinement.ts'
import { expectSameWork } from '../support/day.ts'
import { describePolicy, livedIn, REPOSITORY } from '../support/home.ts'
import { forRegistry, isRoot, nodes, repository } from '../support/index.ts'
import { startMirror } from '../support/mirror.ts'

const hosts = `${repository}__test__/hosts/node_modules`
const sh = (script, ...args) =>
  execFileSync('bash', ['-ec', script, 'bash', ...args], {
    encoding: 'utf8',
    env: { ...process.env, ...forRegistry },
  }).trim()

/** The copy's files may be links to the original's, so only its folders change their owner. */
function install(from, to) {
  sh(
    'mkdir -p "${2%/*}"; cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$1" "$2"; }',
    realpathSync(from),
    to,
  )
  if (isRoot()) sh('find "$1" -type d -exec chown 65534:65534 {} +', to)
}

const withHusky = (more) => `${REPOSITORY} echo DUMMY >.env
  echo '${JSON.stringify({ name: 'mine', scripts: { prepare: 'husky' }, dependencies: { old: '1.0.0', husky: '*' }, ...more })}' >package.json`
const BOTH = `-p 'require("old") + " " + require("fresh")'`

const adding = (tool) => ({
  setUp: `${withHusky()}; ${tool} install; test -f .husky/_/h`,
  calls: [`${tool} add fresh >&2`, `${tool} install >&2`, `node ${BOTH}; ls -A | grep -c store || :`],
  prints: 'old fresh\n0\n',
  afterwards: `${tool} remove old; ${tool} add old; node ${BOTH}`,
})

const PYTHON = 'python -c "import old, fresh; print(old.word, fresh.word)"'

const WORK = {
  npm: adding('npm'),
  'pnpm 10': adding('pnpm10'),
  'pnpm 11': adding('pnpm11'),
  'Yarn by Corepack': {
    setUp: `${withHusky({ packageManager: 'yarn@4.19.0' })}; corepack yarn install`,
    calls: ['COREPACK_ENABLE_NETWORK=0 corepack yarn add fresh >&2', `corepack yarn node ${BOTH}`],
    prints: 'old fresh\n',
    afterwards: `corepack yarn install; corepack yarn node ${BOTH}`,
  },
  'vitest and Vite': {
    setUp: `mv ~/modules-$([ -d ~/modules-1 ] && echo 1 || echo 2) node_modules; echo VITE_KEY=DUMMY >.env
      echo '<script type="module">console.log(1)</script>' >index.html; echo 'test("it", () => {})' >a.test.js`,
    calls: [
      'node node_modules/vitest/vitest.mjs run --globals >&2',
      'node node_modules/vite/bin/vite.js build >&2; ls dist',
      'NO_COLOR=1 timeout 60 node node_modules/vite/bin/vite.js --host 127.0.0.1 &>log & server=$!',
      'until url=$(grep -o "http://[0-9.:]*" log); do sleep 0.1; done; curl -s $url | grep -c @vite/client; kill $server',
    ],
    prints: 'assets\nindex.html\n1\n',
  },
  pip: {
    setUp: 'python3 -m venv --without-pip .env; pip3 --python .env/bin/python install old',
    calls: ['. .env/bin/activate; pip3 --python .env/bin/python install fresh >&2', PYTHON],
    prints: 'old fresh\n',
    afterwards: `.env/bin/${PYTHON}`,
  },
  uv: {
    setUp: 'uv init -q --name mine --bare; uv add old',
    calls: ['uv add fresh', `uv run ${PYTHON}`],
    prints: 'old fresh\n',
    afterwards: `uv run ${PYTHON}`,
  },
  cargo: {
    setUp: `cargo init -q --name mine; echo 'old = "1"' >>Cargo.toml; cargo fetch`,
    calls: [
      'cargo check --offline',
      `echo 'fresh = "1"' >>Cargo.toml; echo 'fn main() { println!("{} {}", old::WORD, fresh::WORD) }' >src/main.rs; cargo run`,
    ],
    prints: 'old fresh\n',
    afterwards: 'cargo run',
  },
  Java: {
    setUp: `echo 'public class Lib { public static String word = "old"; }' >Lib.java; javac -d ~/.m2/repository/lib Lib.java; rm Lib.java
      echo 'class Main { public static void main(String[] a) { System.out.println(Lib.word); } }' >Main.java`,
    calls: ['export CLASSPATH=~/.m2/repository/lib:.; javac Main.java', 'java Main'],
    prints: 'old\n',
  },
}

/** The broker has no overlays. As the manual says, these tools then need to write to the user's own cache. */
const NEEDS = isBrokered ? { pnpm: ['~/.local/share/pnpm/store'], cargo: ['~/.cargo/registry'] } : {}

describePolicy('an ordinary day', () => {
  let mirror, user
  beforeAll(async () => {
    mirror = await startMirror([`${hosts}/husky`, `${hosts}/@yarnpkg/cli-dist`])
    const { origin } = mirror
    user = livedIn({
      files: {
        '.npmrc': `registry=${origin}/npm/\n//example.invalid/:_authToken=DUMMY\naudit=false\nupdate-notifier=false\n`,
        '.config/pnpm/config.yaml': 'updateNotifier: false\n',
        '.yarnrc.yml': `npmRegistryServer: "${origin}/npm"\nunsafeHttpWhitelist:\n  - 127.0.0.1\nenableTelemetry: false\nnpmAuthToken: DUMMY\n`,
        '.config/pip/pip.conf': `[global]\nindex-url = ${origin}/pypi\ndisable-pip-version-check = true\n`,
        '.config/uv/uv.toml': `python-downloads = "never"\n[[index]]\nurl = "${origin}/pypi"\ndefault = true\n`,
        '.cargo/config.toml': `[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+${origin}/crates/"\n`,
        '.nvm/node/bin/.keep': '',
        '.nvm/node/lib/.keep': '',
        '.rustup/.keep': '',
      },
      env: (home) => ({
        PATH: `${home}/.nvm/node/bin:${home}/.rustup/stable/bin:${home}/.local/bin:/usr/bin:/bin`,
        COREPACK_NPM_REGISTRY: `${origin}/npm`,
        COREPACK_INTEGRITY_KEYS: '0',
      }),
    })
    const prefix = `${user.home}/.nvm/node`
    install(nodes.at(-1).path, `${prefix}/bin/node`)
    for (const name of ['npm', 'corepack'])
      install(sh(`dirname "$(dirname "$(realpath "$(command -v ${name})")")"`), `${prefix}/lib/${name}`)
    for (const name of ['pnpm', 'pnpm11']) install(`${hosts}/${name}`, `${prefix}/lib/${name}`)
    // Rust's documentation and the caches in node_modules are some 80,000 files, which no tool here reads.
    const sysroot = sh('rustc --print sysroot')
    for (const part of ['bin', 'lib']) install(`${sysroot}/${part}`, `${user.home}/.rustup/stable/${part}`)
    for (const name of readdirSync(`${repository}node_modules`).filter((each) => !each.startsWith('.')))
      for (const round of [1, 2])
        install(`${repository}node_modules/${name}`, `${user.home}/modules-${round}/${name}`)
    if (isRoot()) sh('chown 65534:65534 "$1"/modules-? "$1"/.rustup/stable', user.home)
    sh('pip3 install -q --target "$1/.local/lib/uv" "uv>=0.9,<1"', user.home)
    await user.outside(`cd ${prefix}/bin; ln -s ../lib/npm/bin/npm-cli.js npm; ln -s ../lib/corepack/dist/corepack.js corepack
      ln -s ../lib/pnpm/bin/pnpm.cjs pnpm10; ln -s ../lib/pnpm11/bin/pnpm.mjs pnpm11; ln -s ../lib/uv/bin/uv ~/.local/bin/uv`)
  })
  afterAll(async () => (mirror?.close(), await user?.close()))

  test.for(Object.entries(WORK))('%s', { timeout: 240_000 }, ([name, work]) =>
    expectSameWork(user, {
      ...work,
      options: { write: NEEDS[name.split(' ')[0]], network: { hostPorts: [mirror.port] } },
    }),
  )

  test("a download never reaches the user's own cache", { timeout: 60_000 }, async () => {
    const listing = () => user.outside('find .npm -type f -exec cksum {} + | sort')
    const root = await user.project('rm -rf ~/.npm; npm cache add old')
    const before = await listing()
    const script = `npm install ${isBrokered ? '' : '--offline'} old >&2 && npm install fresh >&2 && ls node_modules`
    const { stdout } = await user.inside(script, root, { network: { hostPorts: [mirror.port] } })
    expect([stdout, await listing()]).toEqual(['fresh\nold\n', before])
  })
})
