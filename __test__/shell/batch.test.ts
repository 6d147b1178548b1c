// How a script for cmd becomes a batch file. This needs no cmd, so it runs on every system.

import { expect, test } from 'vitest'
import { toBatch } from '../../ts/shell/session/dialects/batch.ts'

/** In each script, `§` marks the places where `call` belongs. */
test.for([
  '§npm install\n§npm test',
  'cd app && §npm ci || §"C:\\my tools\\fix.BAT" & §.venv\\Scripts\\activate',
  '@§npm ci >log 2>&1',
  'if exist package.json §npm ci',
  'if not "%A%"=="a b" (§npm ci) else §yarn',
  'if %errorlevel% neq 0 (\n  §npm ci\n) else (\n  §dotnet-tool\n)',
  'for %%i in (a b) do §npm i %%i',
  'for %%i in (\n  one\n  two\n) do §npm i %%i',
  '§start.cmd & §set-up',
  'git log --format=%%h & node.exe x & tool.py',
  'call npm ci',
  'echo "a & npm" ^& npm\necho.\necho(text\ncd..\ncd\\\nD:\nset A=(npm',
  'rem a & npm\n:: npm & npm\n:label',
  'npm ls | findstr x',
  'echo one ^\nnpm',
  '%TOOL% x',
])('%s', (marked) => {
  const lines = toBatch(marked.replaceAll('§', ''), (name) => name === 'git')
  expect(lines.join('\n')).toBe(marked.replaceAll('§', 'call '))
})
