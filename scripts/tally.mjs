// Runs test commands, and adds up their results for the last line of a run: `N passed, N failed`.

import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, existsSync, openSync, readFileSync, rmSync } from 'node:fs'

/** @typedef {Pick<import('node:child_process').SpawnSyncOptions, 'cwd' | 'env'>} Place */

let reports = 0

/**
 * The command that runs vitest, and the file in which it leaves its results.
 *
 * @param {string[]} node
 * @param {string[]} args
 * @returns {[string[], string]}
 */
function vitestCommand(node, args) {
  const report = `node_modules/.vitest-report-${process.pid}-${reports++}.json`
  const options = ['--reporter=dot', '--reporter=json', `--outputFile=${report}`]
  return [[...node, 'node_modules/vitest/vitest.mjs', 'run', ...options, ...args], report]
}

export class Tally {
  passed = 0
  failed = 0
  skipped = 0

  /**
   * Runs a command that has no tests of its own, such as a build. It counts only if it fails.
   *
   * @param {string[]} argv
   * @param {Place} [place]
   * @returns {boolean} Whether it succeeded.
   */
  step([file, ...args], place) {
    const step = spawnSync(file, args, { ...place, stdio: ['ignore', 'inherit', 'inherit'] })
    this.#add(step, [0, 0, 0])
    return step.status === 0
  }

  /**
   * Runs a command whose own last line is `N passed, N failed`. Without that line, it has failed.
   *
   * @param {string[]} argv
   */
  counted(argv) {
    // A guest can run for most of an hour, so its output is shown as it comes.
    const log = `node_modules/.counted-${process.pid}.log`
    const script = ['-o', 'pipefail', '-c', '"$@" | tee "$0"', log, ...argv]
    const step = spawnSync('bash', script, { stdio: ['ignore', 'inherit', 'inherit'] })
    const [, passed = 0, failed = 1] =
      /^(\d+) passed, (\d+) failed\s*$/m.exec(readFileSync(log, 'utf8')) ?? []
    rmSync(log)
    this.#add(step, [Number(passed), Number(failed), 0])
  }

  /**
   * @param {string[]} args What follows `cargo test`.
   * @param {Place} [place]
   */
  cargoTest(args, place) {
    const step = spawnSync('cargo', ['test', '--locked', '--no-fail-fast', '--quiet', ...args], {
      ...place,
      stdio: ['ignore', 'pipe', 'inherit'],
      encoding: 'utf8',
    })
    process.stdout.write(step.stdout ?? '')
    const results = [...(step.stdout ?? '').matchAll(/(\d+) passed; (\d+) failed; (\d+) ignored/g)]
    this.#add(
      step,
      [1, 2, 3].map((column) => results.reduce((sum, result) => sum + Number(result[column]), 0)),
    )
  }

  /**
   * @param {string[]} node The command that runs Node.
   * @param {string[]} args What follows `vitest run`.
   * @param {Place & { cwd?: string }} [place]
   */
  vitest(node, args, place) {
    const [[file, ...rest], report] = vitestCommand(node, args)
    const step = spawnSync(file, rest, { ...place, stdio: ['ignore', 'inherit', 'inherit'] })
    this.#addReport(step, `${place?.cwd ?? '.'}/${report}`)
  }

  /**
   * Like `vitest`, but other steps can run meanwhile. Its output is printed when it has finished.
   *
   * @param {string[]} node
   * @param {string[]} args
   */
  async vitestMeanwhile(node, args) {
    const [[file, ...rest], report] = vitestCommand(node, args)
    // Not a pipe, which nobody would empty during a step that blocks.
    const log = openSync(`${report}.log`, 'w')
    const [status] = await once(spawn(file, rest, { stdio: ['ignore', log, log] }), 'exit')
    closeSync(log)
    process.stdout.write(readFileSync(`${report}.log`))
    rmSync(`${report}.log`)
    this.#addReport({ status }, report)
  }

  /** Prints the last line, and sets the exit code. */
  finish() {
    if (this.skipped > 0)
      console.log(
        `${this.skipped} tests were skipped, as they need something that their run lacks, such as root or another system.`,
      )
    console.log(`${this.passed} passed, ${this.failed} failed`)
    process.exitCode = this.failed === 0 ? 0 : 1
  }

  /**
   * Counts what vitest has reported, and names its slowest files.
   *
   * @param {{ status: number | null, error?: Error }} step
   * @param {string} path
   */
  #addReport(step, path) {
    const report = existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : {}
    rmSync(path, { force: true })
    this.#add(step, [report.numPassedTests ?? 0, report.numFailedTests ?? 0, report.numPendingTests ?? 0])
    /** @type {{ name: string, startTime: number, endTime: number }[]} */
    const files = report.testResults ?? []
    const slowest = files
      .map(({ name, startTime, endTime }) => ({
        name: name.split('__test__/').at(-1),
        ms: endTime - startTime,
      }))
      .toSorted((one, other) => other.ms - one.ms)
      .slice(0, 8)
    if (files.length > slowest.length)
      console.log(
        `Slowest: ${slowest.map(({ name, ms }) => `${name} ${Math.round(ms / 1000)} s`).join(', ')}`,
      )
  }

  /**
   * A step that fails without a failed test, as when it does not compile, counts as one failure.
   *
   * @param {{ status: number | null, error?: Error }} step
   * @param {number[]} counts
   */
  #add({ status, error }, [passed, failed, skipped]) {
    if (error) console.error(error.message)
    this.passed += passed
    this.failed += status === 0 ? failed : Math.max(failed, 1)
    this.skipped += skipped
  }
}
