// Checks what a command may touch.

import { isIP } from 'node:net'
import { domainToASCII } from 'node:url'
import type { Handle } from '../../index.js'
import { codedError } from '../protocol/errors.ts'
import type { Confine, Domain, PrivateNetwork } from '../protocol/wire.ts'
import * as check from './check.ts'

const KEYS = ['read', 'write', 'readOnly', 'hide', 'tmp', 'network', 'sockets', 'signals'] as const

/** One message hands the gateway two sockets for each. */
const MAX_HOST_PORTS = 100

/** For each object that `createConfinement` has returned: the key by which the engine knows it, and its caller's rules. */
export const confinements = new WeakMap<object, { key: string; given: object }>()

/** The living commands of each shared confinement, by its key, until it is disposed of. */
export const confinedCommands = new Map<
  string,
  Set<Pick<Handle, 'terminate' | 'waitForExit'> & { readonly released: boolean }>
>()

export const portNumber = check.integer(1, 65_535)
const [isPrivate, isOwn] = [check.oneOf('private'), check.oneOf('own')]
const access = check.oneOf('allow', 'deny')

export function isConfinement(value: unknown): boolean {
  return confinements.has(value as object)
}

/** The rules that a shared confinement was made from. Any other object is its own rules. */
export function rulesOf(value: object): object {
  return confinements.get(value)?.given ?? value
}

/** Gives nothing for a request that restricts nothing, so that it needs no support from the system. */
export function checkConfine(value: unknown, name: string): Confine | undefined {
  const shared = confinements.get(value as object)?.key
  if (shared !== undefined && confinedCommands.has(shared)) return { shared }
  if (shared !== undefined) throw codedError('DISPOSED', `${name}: the confinement has been disposed of`)
  const given = check.fields(value, name, KEYS)
  const network = check.optional(checkNetwork, given.network, `${name}.network`)
  const rules = {
    read: check.optional(paths, given.read, `${name}.read`),
    write: check.optional(paths, given.write, `${name}.write`),
    readOnly: check.optional(paths, given.readOnly, `${name}.readOnly`) ?? [],
    hide: check.optional(paths, given.hide, `${name}.hide`) ?? [],
    privateTmp: check.optional(isPrivate, given.tmp, `${name}.tmp`) !== undefined,
    denyNetwork: network === 'deny',
    privateNetwork: typeof network === 'object' ? network : undefined,
    ownSockets: check.optional(isOwn, given.sockets, `${name}.sockets`) !== undefined,
    ownSignals: check.optional(isOwn, given.signals, `${name}.signals`) !== undefined,
  }
  const { readOnly, hide, ...others } = rules
  return readOnly.length + hide.length > 0 || Object.values(others).some(Boolean) ? rules : undefined
}

function paths(value: unknown, name: string): string[] {
  return check.texts(value, name).map((path, index) => check.word(path, `${name}[${index}]`))
}

function checkNetwork(value: unknown, name: string): 'allow' | 'deny' | PrivateNetwork {
  if (typeof value !== 'object' || value === null) return access(value, name)
  const given = check.fields(value, name, ['hostPorts', 'domains'])
  const domains = check.optional(check.texts, given.domains, `${name}.domains`)
  return {
    hostPorts: check.optional(ports, given.hostPorts, `${name}.hostPorts`) ?? [],
    domains: domains?.map((text, index) => domain(text, `${name}.domains[${index}]`)),
  }
}

function ports(value: unknown, name: string): number[] {
  if (!Array.isArray(value)) throw check.wrongType(value, name, 'an array of numbers')
  const distinct = new Set(Array.from(value, (port, index) => portNumber(port, `${name}[${index}]`)))
  if (distinct.size > MAX_HOST_PORTS) throw check.invalid(`${name} may hold at most ${MAX_HOST_PORTS} ports`)
  return [...distinct]
}

function domain(text: string, name: string): Domain {
  const [, written = text, digits] = (isIP(text) ? null : /^(.*):(\d+)$/.exec(text)) ?? []
  const port = digits === undefined ? undefined : portNumber(Number(digits), `the port of ${name}`)
  const address = written.replace(/^\[(.*)\]$/, '$1')
  if (isIP(address) && !address.includes('%')) return { host: address, port }
  const [, wildcard = '', rest = ''] = /^(\*\.)?([^\s/\\?#%]+?)\.?$/.exec(written) ?? []
  // This also turns another spelling of an address, such as 0x7f.1, into an address, which is refused here.
  const ascii = domainToASCII(rest)
  if (/^[\w-]+(\.[\w-]+)*$/.test(ascii) && !isIP(ascii)) return { host: wildcard + ascii, port }
  throw check.invalid(
    `${name} must be a name or an address, such as 'example.com', '*.example.com' or 'example.com:22', not ${JSON.stringify(text)}`,
  )
}
