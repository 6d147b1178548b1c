// What lasts from one call of a shell session to the next.

import { existsSync, readFileSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { failureOf, write } from '../support/index.ts'
import { fullShells, open, posixShells, remoteRuntime } from '../support/sessions.ts'

describe.for(posixShells)('$path', (shell) => {
  test('the directory and the variables last, and what is unset stays unset', async () => {
    const { session, run, say, dir } = await open({ shell, env: { GIVEN: 'at first' } })
    expect(session.cwd).toBe(dir)
    const result = await run(
      "mkdir sub; ln -s sub link; cd link; plain='a b'; export shared=1; unset HOME GIVEN",
    )
    expect([result.cwd, session.cwd, 'lostCwd' in result]).toEqual([`${dir}/link`, `${dir}/link`, false])
    expect(await say('echo "$PWD $plain ${HOME-gone} ${GIVEN-gone}"')).toBe(`${dir}/link a b gone gone`)
    expect(await say('env | grep -iE "^(plain|shared|HOME|_*spawnkeep_se.*)="')).toBe('shared=1')
    expect(await say('cd - >/dev/null; pwd')).toBe(dir)
  })

  test.for([
    ['exit 3', 3, ''],
    ['set -e; false; echo no', 1, ''],
    ['f() { false; }; set -e; f; echo no', 1, ''],
    ['f() { exit 4; }; f', 4, ''],
    ["trap 'echo bye $?' EXIT; exit 3", 3, 'bye 3\n'],
    ["trap 'echo bye' 0 INT; set -e; false", 1, 'bye\n'],
    ["trap 'echo bye; exit 7' EXIT", 7, 'bye\n'],
    ["trap 'echo no' EXIT; trap - EXIT; exit 2", 2, ''],
    ["(trap 'echo inner' EXIT; cd /; kept=no); exit 2", 2, 'inner\n'],
    ['exec 3>&- 4>/dev/null 9>lock >/dev/null 2>&1 <&-; exit 5', 5, ''],
    ['PATH=/nowhere; IFS=x; set -f', 0, ''],
  ])('the state is kept after: %s', async ([script, exitCode, stdout]) => {
    const { run, say, dir } = await open({ shell })
    expect(await run(`mkdir sub; cd sub; kept=yes; ${script}`)).toMatchObject({
      exitCode,
      stdout,
      stderr: '',
    })
    expect(await say('false; echo "$PWD" "$kept"')).toBe(`${dir}/sub yes`)
  })

  test('a call that is terminated or replaced leaves the state as it was', async () => {
    const { run, say, dir } = await open({ shell })
    await say('kept=old')
    const change = 'cd /; kept=new'
    const controller = new AbortController()
    const onOutput = () => controller.abort()
    const stopped = await run(`${change}; trap 'exit 0' TERM; echo up; sleep 30 & wait`, {
      onOutput,
      signal: controller.signal,
    })
    expect(stopped).toMatchObject({ cancelled: true, cwd: dir })
    expect(stopped).not.toHaveProperty('stateLost')
    expect(await run(`${change}; exec sh -c 'exit 6'`)).toMatchObject({
      exitCode: 6,
      cwd: dir,
      stateLost: true,
    })
    expect(await run(`${change}; kill -KILL $$`)).toMatchObject({ signal: 'SIGKILL', cwd: dir })
    expect(await say('echo $PWD $kept')).toBe(`${dir} old`)
  })

  test('a call runs in the nearest ancestor of a directory that has gone', async () => {
    const { run, say, dir } = await open({ shell })
    await say('mkdir -p a/b; cd a/b; rm -r ../../a')
    expect(await run('pwd')).toMatchObject({
      stdout: `${dir}\n`,
      stderr: '',
      cwd: dir,
      lostCwd: `${dir}/a/b`,
    })
    expect(await run('rmdir "$PWD"')).not.toHaveProperty('lostCwd')
    expect(await run('true')).toMatchObject({ exitCode: 0, lostCwd: dir })
  })

  test("a call's env holds for that call only", async () => {
    const { say } = await open({ shell, env: { GIVEN: 'session' } })
    await say('export A=state B=state')
    const show = 'echo ${A-no} ${B-no} ${C-no} ${GIVEN-no}'
    const env = { A: 'call', B: undefined, C: 'call', GIVEN: 'call' }
    expect(await say(show, { env })).toBe('call no call call')
    expect(await say('echo ${HOME:+set}', { inheritEnv: 'all' })).toBe('set')
    await say(':', { inheritEnv: 'none' })
    expect(await say(`${show} \${HOME:+set}`)).toBe('state state no session set')
  })

  test('a script never reads itself, and a broken one gets the error of its shell', async () => {
    const { run, say } = await open({ shell })
    expect(await say('cat; read line\necho "[$line]"')).toBe('[]')
    expect(await say('cat', { input: 'given' })).toBe('given')
    const broken = await run("echo 'unclosed")
    expect([broken.exitCode > 0, broken.stderr]).toEqual([
      true,
      expect.stringMatching(/EOF|unmatched|nterminated/),
    ])
    expect((await run('cat <<END\nopen')).stdout.trim()).toBe('open')
    expect((await run('\n\nno-such-program')).stderr).toMatch(shell.kind === 'sh' ? /\b[23]: / : /\b3: /)
  })

  test('a script may take 8 MiB', async () => {
    const { run, say, dir } = await open({ shell })
    const [head, tail] = ["cat >big <<'END'\n", 'END\n']
    const line = `it's é ${'x'.repeat(119)}\n`
    const body = line.repeat(65_535) + 'y'.repeat(127 - head.length - tail.length) + '\n'
    expect(Buffer.byteLength(head + body + tail)).toBe(8 << 20)
    await say(head + body + tail)
    expect(readFileSync(`${dir}/big`, 'utf8') === body).toBe(true)
    expect(await failureOf(run(`${head + body + tail} `))).toMatchObject({ code: 'E2BIG' })
  })

  test('any value and any directory comes back byte for byte', async () => {
    const odd = fc.constantFrom(...Buffer.from('\'"\\$`\n\t !*?[]{}()=#~%-\x01\x7f'), 0xc3, 0xa9, 0xff)
    const byte = fc.oneof(odd, fc.integer({ min: 1, max: 255 }))
    const bytes = fc.array(byte, { maxLength: 30 }).map((list) => Buffer.from(list))
    const isFull = shell.kind !== 'sh'
    for (const LC_ALL of ['C', 'C.UTF-8']) {
      const { run, say, dir } = await open({ shell, env: { LC_ALL } })
      const property = fc.asyncProperty(bytes, async (value) => {
        const name = Buffer.concat([Buffer.from('d'), value.filter((each) => each !== 47)])
        write(dir, 'value', value)
        write(dir, 'name', name)
        const read = (file) => `${file}=$(cat ${dir}/${file}; echo .); ${file}=\${${file}%.}`
        await say(
          `${read('value')}; ${read('name')}; export shared="$value"; mkdir -p "${dir}/$name"; cd "${dir}/$name"`,
        )
        if (isFull) await say('list=("$value" "" "$value")')
        const words = `"$value" "$PWD" ${isFull ? '"${list[@]}"' : '"$value" "" "$value"'}`
        const { stdout } = await run(`printf '%s|' ${words}; printenv shared`, { encoding: 'buffer' })
        const [text, folder] = [value, name].map((each) => each.toString('latin1'))
        expect(stdout.toString('latin1')).toBe(`${text}|${dir}/${folder}|${text}||${text}|${text}\n`)
      })
      await fc.assert(property, { seed: 22, numRuns: Number(process.env.SPAWNKEEP_TEST_RUNS ?? 15) })
    }
  })
})

describe.for(fullShells)('$path', (shell) => {
  const only = (kind, text) => (shell.kind === kind ? text : '')

  test('functions, aliases, arrays, options, the umask and the directory stack last', async () => {
    const { run, say, dir } = await open({ shell })
    await say(`f() { echo "$1"; }; alias l='echo "listed it"'; a=(1 'two words'); typeset -i n=2; readonly r=1
      umask 027; set -C; pushd /usr >/dev/null; ${only('bash', 'shopt -s nullglob')} ${only('zsh', 'setopt nullglob')}`)
    await say(':')
    expect(await say('f x; l; printf "%s|" "${a[@]}" /no-such*; n=n+1; echo $n $r; umask')).toMatch(
      /^x\nlisted it\n1\|two words\|3 1\n0?027$/,
    )
    expect((await run(`: >${dir}/once; true >${dir}/once`)).exitCode).toBe(1)
    expect(await say('popd >/dev/null; pwd')).toBe(dir)
    await say('unset -f f; unalias l; typeset +x HOME')
    expect(await say('! type f l >/dev/null 2>&1 && echo ${HOME:+set}; ! printenv HOME')).toBe('set')
  })

  test('an associative array lasts', async ({ skip }) => {
    const { run, say } = await open({ shell })
    if ((await run('declare -A m')).exitCode !== 0) skip('bash 3 has none')
    await say("declare -A m=([k]=$'x\\ny' ['a ]b']=2)")
    expect(await say('key=\'a ]b\'; echo "${m[k]}" ${m[$key]}')).toBe('x\ny 2')
  })

  test('set -e, -u, -x and pipefail end with their call, and so do traps', async () => {
    const { run, say } = await open({ shell })
    const { stderr } = await run("trap 'echo bye' EXIT; trap 'echo error' ERR; set -euxo pipefail; : traced")
    expect(stderr).toContain('traced')
    expect(stderr).not.toContain('spawnkeep')
    expect(await say('false; echo "on$unset"; false | true')).toBe('on')
  })

  test('the state is kept beside an ERR trap, and local variables stay out of it', async () => {
    const { run, say } = await open({ shell })
    await say('name=global')
    const traps = `set -e; ${only('bash', 'set -E;')} trap 'echo error $?' ERR; trap : EXIT`
    const failed = await run(`${traps}; f() { local name=local other=1; kept=1; false; }; f`)
    expect(failed).toMatchObject({ exitCode: 1, stdout: 'error 1\n', stderr: '' })
    await run('f() { local name=local; local -r other=1; kept=$kept+2; exit; }; f')
    expect(await say('echo $name ${other-no} $kept')).toBe('global no 1+2')
  })

  test("a function's own traps run when they would in any shell", async () => {
    const { say } = await open({ shell })
    const signal = shell.kind === 'bash' ? 'RETURN' : 'EXIT'
    const script = `f() { trap 'echo left; trap - ${signal}' ${signal}; echo in; }; f; g() { :; }; g
      trap 'echo error' ERR; false; trap - ERR; [[ $BASH_VERSINFO == 3 ]] || false; echo end`
    expect(await say(script)).toBe('in\nleft\nerror\nend')
  })

  test.for([
    'for name in cd pwd printf print declare typeset set alias umask eval export shopt exit; do eval "function $name { :; }"; done',
    'function builtin { echo no; }; function command { echo no; }; function trap { echo no; }',
    "alias builtin='echo no' printf='echo no' eval='echo no' unset='echo no'",
    'enable -n printf declare 2>/dev/null || setopt rcquotes kshoptionprint',
    "builtin trap 'echo bye >/dev/null' EXIT; set -a",
  ])('the next call works after: %s', async (script) => {
    const { run, say } = await open({ shell })
    await run(`cd /usr; kept="it's"; ${script}`)
    for (let count = 0; count < 2; count++)
      expect(await say(`/bin/echo $PWD "$kept" 'a''b'`)).toMatch(/^\/usr it's a'?b$/)
  })

  test("a script that takes the report's descriptor gets nothing in its file", async () => {
    const { run, say, dir } = await open({ shell })
    const take = shell.kind === 'bash' ? 'exec 29>mine' : 'fd=29; exec {fd}>&-; : >mine'
    await run(`kept=secret; ${take}`)
    expect([await say('echo on'), readFileSync(`${dir}/mine`, 'utf8')]).toEqual(['on', ''])
  })

  test.for([
    'builtin trap : EXIT; exit',
    'command trap : EXIT; exit',
    'set -o posix; trap : EXIT; exit',
    'fd=29; exec {fd}>&-',
    'enable -n eval',
    'enable -n builtin',
    'disable print typeset',
    'FUNCNEST=1; f() { trap : EXIT; exit; }; f',
    "alias if=: '[['=:",
    'readonly PATH HOME IFS',
    'set -n',
    'echo ${unset?}',
    'echo $((1 / 0))',
    'ulimit -n 5',
  ])('the state is kept, or the result says that it is lost, after: %s', async (script) => {
    const { run, say } = await open({ shell })
    await say('V=old')
    const { stateLost } = await run(`V=new; ${script}`)
    for (let count = 0; count < 2; count++) expect(await say('echo $V')).toBe(stateLost ? 'old' : 'new')
  })

  test('`kill $!` fails in a call that has started no job, and `%1` is the first job', async () => {
    const { run, say } = await open({ shell })
    for (const script of ['kill $!', 'jobs; kill $!'])
      expect(await run(`${script} || echo refused`)).toMatchObject({ stdout: 'refused\n', exitCode: 0 })
    const jobs = 'sleep 40 & one=$!; sleep 41 & jobs; kill -9 %2; wait $!; kill -0 $one && kill -9 %1'
    expect(await run(jobs)).toMatchObject({
      exitCode: 0,
      stdout: expect.stringMatching(/^\[1\].*40.*\n\[2\].*41/),
    })
    expect(await say('type kill')).toContain('builtin')
  })

  test('any function comes back as it was', async () => {
    const { say } = await open({ shell, env: { LC_ALL: 'C.UTF-8' } })
    const unit = fc.constantFrom(...'\'"\\$`\n\t !*(){}#;&éx😀')
    const property = fc.asyncProperty(fc.string({ unit, maxLength: 30 }), async (text) => {
      const word = `'${text.replaceAll("'", "'\\''")}'`
      const body = `case x in x) printf '%s|' ${word} ;; esac\ncat <<'END'\n${text}.\nEND`
      const before = await say(`a-b.c() {\n${body}\n}; typeset -f a-b.c; a-b.c`)
      expect(await say('typeset -f a-b.c; a-b.c')).toBe(before)
      expect(before).toContain(`${text}|${text}.`)
    })
    await fc.assert(property, { seed: 22, numRuns: Number(process.env.SPAWNKEEP_TEST_RUNS ?? 25) })
  })
})

test('an exported function stays exported, and an inherited one can be removed', async () => {
  const { say } = await open({ env: { 'BASH_FUNC_given%%': '() { echo given; }', 'not.a.name': 'passed' } })
  await say(
    'shopt -s extglob; eval "f() { case ab in +(a|b)) given ;; esac; }"; shopt -u extglob; export -f f',
  )
  expect(await say('bash -O extglob -c f; printenv not.a.name')).toBe('given\npassed')
  await say('unset -f given')
  expect(await say('type -t given || echo gone')).toBe('gone')
})

test('a state that cannot be restored gives one clear error, and the session goes on', async () => {
  const { run, say } = await open()
  await say('kept=yes')
  // bash prints this function with a name that it cannot read back.
  await say('function a=b { :; }')
  const error = await failureOf(run('touch ran'))
  expect(error).toMatchObject({
    code: 'COMMAND_FAILED',
    message: expect.stringMatching(/could not restore.*syntax/s),
  })
  expect(await say('ls; echo $kept')).toBe('yes')
})

test('a call whose own env stops its shell leaves the state alone', async () => {
  const { run, say, dir } = await open()
  await say('cd /usr; V=kept')
  const error = await failureOf(run('true', { env: { BASH_ENV: write(dir, 'rc', 'echo why >&2; exit 1') } }))
  expect(error.message).toMatch(/exited before it could run the script.*why/s)
  expect(await say('echo $V $PWD')).toBe('kept /usr')
})

test.for([
  ['set -o posix', {}],
  [':', { POSIXLY_CORRECT: '1' }],
])('bash goes on in POSIX mode after `%s` with %j', async ([script, env]) => {
  const { say } = await open({ env })
  await say(`V=kept; f() { echo f; }; ${script}`)
  await say('V+=!')
  expect(await say('[[ -o posix ]] && echo $V && f; set +o posix')).toBe('kept!\nf')
  expect(await say('[[ -o posix ]] || echo off')).toBe('off')
})

test('a virtualenv can be activated and deactivated, on a far side too', async () => {
  const { say, dir } = await open({ runtime: remoteRuntime() })
  const system = await say('which python3')
  await say('python3 -m venv --without-pip v && . v/bin/activate')
  expect(existsSync(`${dir}/v/bin/python3`)).toBe(true)
  expect(await say('which python3')).toBe(`${dir}/v/bin/python3`)
  await say('deactivate')
  expect(await say('which python3; declare -F deactivate || true')).toBe(system)
})
