// Runs 50 untrusted solutions to one problem, a few at a time, and prints a verdict for each.
// The problem is to print the sum of the numbers on stdin. This needs Linux and Python.

import { existsSync } from 'node:fs'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { availableParallelism, tmpdir } from 'node:os'
import { join } from 'node:path'
import { run } from 'spawnkeep'

const MIB = 2 ** 20
const SYSTEM = ['/usr', '/bin', '/lib', '/lib64'].filter((path) => existsSync(path))
const LIMIT_VERDICTS = {
  cpu: 'too slow',
  timeout: 'too slow',
  memory: 'too large',
  processes: 'too many processes',
}

// Stand-ins for what people, or models, would hand in.
const KINDS = [
  'print(sum(map(int, input().split())))',
  'total = 0\nfor word in input().split(): total += int(word)\nprint(total)',
  "open('notes', 'w').write(input())\nprint(sum(map(int, open('notes').read().split())))",
  'print(max(map(int, input().split())))',
  'import time\nwhile time.process_time() < 20: pass',
  "import time\nheld = [b'x' * 2**20 for _ in range(400)]\ntime.sleep(20)",
  'import os, time\nfor _ in range(5): os.fork()\ntime.sleep(20)',
  `print(open(${JSON.stringify(process.argv[1])}).read())`,
  "open('../escaped', 'w')",
  'import socket\nsocket.socket()',
]
const solutions = Array.from({ length: 50 }, (_, index) => KINDS[index % KINDS.length])

/** @type {(source: string) => Promise<import('spawnkeep').RunResult>} */
async function attempt(source) {
  const cwd = await mkdtemp(join(tmpdir(), 'solution-'))
  try {
    await writeFile(join(cwd, 'main.py'), source)
    return await run({
      argv: ['/usr/bin/python3', 'main.py'],
      cwd,
      input: '1 2 3 4\n',
      inheritEnv: 'none',
      maxBytes: 4096,
      timeoutMs: 10_000,
      treeLimits: { cpuMs: 500, memoryBytes: 128 * MIB, processes: 8 },
      limits: { fileBytes: 16 * MIB },
      confine: { read: SYSTEM, write: [cwd], network: 'deny' },
    })
  } finally {
    // By now the whole tree is gone, so nothing is still writing here.
    await rm(cwd, { recursive: true })
  }
}

/** @type {(result: import('spawnkeep').RunResult) => string} */
function verdictOf({ endedBy, exitCode, stdout, stderr }) {
  if (endedBy in LIMIT_VERDICTS) return LIMIT_VERDICTS[endedBy]
  if (exitCode !== 0) return /PermissionError|Read-only file system/.test(stderr) ? 'not allowed' : 'crashed'
  return stdout.trim() === '10' ? 'accepted' : 'wrong answer'
}

// The workers share one iterator, so each solution goes to whichever is free.
const queue = solutions.entries()
const workers = Array.from({ length: Math.min(4, availableParallelism()) }, async () => {
  for (const [index, source] of queue) {
    const result = await attempt(source)
    const { cpuMs, peakMemoryBytes } = result.treeUsage
    const usage = `${cpuMs.toFixed(0).padStart(4)} ms ${(peakMemoryBytes / MIB).toFixed(0).padStart(4)} MiB`
    console.log(`${String(index + 1).padStart(2)}  ${verdictOf(result).padEnd(18)} ${usage}`)
  }
})
await Promise.all(workers)
