// Repairs a fault in the bench's own copy of Wine 10, which would otherwise crash it under the tests.
//
// If a job is killed while one of its members is still being created, and somebody holds a handle to
// that member, Wine's server later gets a message from a process that has no threads. Its `receive_fd`
// is ready for a missing thread, but first passes the null pointer to `grab_object`, which is not.
// Windows allows all this, and spawnkeep holds such handles for the proof, so any test that ends a tree
// could crash the server. The repair makes `grab_object` return a null pointer as it is.

import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

/** Debian's build of Wine, for which the repair was written. */
export const WINE_VERSION = '10.0~repack-6'

/** The machine code at the start of `grab_object`, by which it is found. */
const FAULTY = [
  'f30f1efa', // endbr64
  '8b17', // mov edx, [rdi]
  '81fafeffff7f', // cmp edx, 0x7ffffffe
].join('')

/** The whole function, which adds one to an object's count of references and returns the object. */
export const REPAIRED = [
  'f30f1efa', // endbr64
  '4889f8', // mov rax, rdi
  '4885ff', // test rdi, rdi
  '7402', // jz to the ret
  'ff07', // inc dword [rdi]
  'c3', // ret
].join('')

/**
 * A mirror drops a version once Debian has replaced it. A later build is then repaired if it has the
 * same code, and is otherwise used as it is.
 *
 * @param {string} root The Debian folder in which Wine is installed.
 */
export function repairServer(root) {
  const path = join(root, 'usr/lib/wine/wineserver64')
  const server = readFileSync(path)
  const start = server.indexOf(FAULTY, 'hex')
  if (start === -1 || start !== server.lastIndexOf(FAULTY, 'hex'))
    return console.warn(`This Wine is not ${WINE_VERSION}, and cannot be repaired. Its server may crash.`)
  server.write(REPAIRED, start, 'hex')
  writeFileSync(path, server)
}
