// Checks what a command may touch.

import { isIP } from 'node:net'
import { domainToASCII } from 'node:url'
import type { Handle } from '../../index.js'
import { codedError } from '../protocol/errors.ts'
import type { Confine, Domain, PrivateNetwork } from '../protocol/wire.ts'
import * as check from './check.ts'

const KEYS = [
  'read',
  'write',
  'readOnly',
  'hide',
  'except',
  'overlay',
  'contents',
  'tmp',
  'network',
  'sockets',
  'signals',
] as const

/** In rules that are a merge, the spec's own. What the default gives back lifts none of those. */
export const FIRM = Symbol('firm')

/** The most names that a pattern has from its first `*` on. */
const MAX_PATTERN_PARTS = 60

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
const [tmpKind, isOwn] = [check.oneOf('private', 'folder'), check.oneOf('own')]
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
  const tmp = check.optional(tmpKind, given.tmp, `${name}.tmp`)
  const rules = {
    read: check.optional(paths, given.read, `${name}.read`),
    write: check.optional(paths, given.write, `${name}.write`),
    ...protections(given, name),
    overlay: check.optional(paths, given.overlay, `${name}.overlay`) ?? [],
    privateTmp: tmp === 'private',
    folderTmp: tmp === 'folder',
    denyNetwork: network === 'deny',
    privateNetwork: typeof network === 'object' ? network : undefined,
    ownSockets: check.optional(isOwn, given.sockets, `${name}.sockets`) !== undefined,
    ownSignals: check.optional(isOwn, given.signals, `${name}.signals`) !== undefined,
  }
  const { readOnly, hide, except, overlay, contents, ...others } = rules
  const count = readOnly.length + hide.length + overlay.length + Object.keys(contents).length
  if (count === 0 && !Object.values(others).some(Boolean)) return undefined
  const firm: object | undefined = Reflect.get(given, FIRM)
  return {
    ...rules,
    except: readOnly.length + hide.length > 0 ? except : [],
    firm: firm && protections(firm, name),
  }
}

function protections(given: Partial<Record<(typeof KEYS)[number], unknown>>, name: string) {
  return {
    readOnly: check.optional(patterns, given.readOnly, `${name}.readOnly`) ?? [],
    hide: check.optional(patterns, given.hide, `${name}.hide`) ?? [],
    except: check.optional(patterns, given.except, `${name}.except`) ?? [],
    contents: check.optional(files, given.contents, `${name}.contents`) ?? {},
  }
}

function files(value: unknown, name: string): Record<string, string> {
  const entries = Object.entries(check.record(value, name)).map(([path, text]) => {
    if (typeof text !== 'string') throw check.wrongType(text, `${name}['${path}']`, 'a string')
    return [check.word(path, `a path in ${name}`), Buffer.from(text).toString()]
  })
  return Object.fromEntries(entries)
}

/** A mistake in a pattern would protect nothing, and nobody would notice. */
function patterns(value: unknown, name: string): string[] {
  return paths(value, name).map((entry, index) => {
    const parts = entry.replaceAll('\\*', '_').split('/')
    const first = parts.findIndex((part) => part.includes('*'))
    const wild = first === -1 ? [] : parts.slice(first)
    const fault =
      (wild.some((part) => part !== '**' && part.includes('**')) &&
        "has a '**' that is not a whole name; for any depth, write it as in '**/*.pem'") ||
      (wild.includes('..') && "has '..' after a '*'") ||
      (wild.length > MAX_PATTERN_PARTS && `has more than ${MAX_PATTERN_PARTS} names from its first '*' on`)
    if (fault) throw check.invalid(`${name}[${index}] ${fault}`)
    return entry
  })
}

function paths(value: unknown, name: string): string[] {
  return check.texts(value, name).map((path, index) => check.word(path, `${name}[${index}]`))
}

function checkNetwork(value: unknown, name: string): 'allow' | 'deny' | PrivateNetwork {
  if (typeof value !== 'object' || value === null) return access(value, name)
  const given = check.fields(value, name, ['hostPorts', 'domains'])
  return {
    hostPorts: check.optional(ports, given.hostPorts, `${name}.hostPorts`) ?? [],
    domains: check.optional(checkDomains, given.domains, `${name}.domains`),
  }
}

function ports(value: unknown, name: string): number[] {
  if (!Array.isArray(value)) throw check.wrongType(value, name, 'an array of numbers')
  const distinct = new Set(Array.from(value, (port, index) => portNumber(port, `${name}[${index}]`)))
  if (distinct.size > MAX_HOST_PORTS) throw check.invalid(`${name} may hold at most ${MAX_HOST_PORTS} ports`)
  return [...distinct]
}

export function checkDomains(value: unknown, name: string): Domain[] {
  return check.texts(value, name).map((text, index) => domain(text, `${name}[${index}]`))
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
