// The command lines of ssh, docker and kubectl. A name is always placed where it cannot be an option.

import type { DockerOptions, KubectlOptions, SshOptions } from '../../types/remote.js'
import type { Transport } from '../runtime/runtime.ts'
import * as check from '../spec/check.ts'
import { carriedBy, COMMAND_TRANSPORT_KEYS } from './command.ts'

const CLIENT_KEYS = [...COMMAND_TRANSPORT_KEYS, 'command', 'args'] as const

/** What the user has set up for their own logins, such as a tunnel whose port is busy, must not break a link. */
const SSH_DEFAULTS = [
  'BatchMode=yes',
  'RemoteCommand=none',
  'ClearAllForwardings=yes',
  'PermitLocalCommand=no',
]

export function ssh(host: string, options: SshOptions = {}): Transport {
  const given = check.fields(options, 'options', [...CLIENT_KEYS, 'port', 'identity', 'user', 'options'])
  const port = check.optional(check.integer(1, 65_535), given.port, 'port')
  const settings = Object.entries(check.optional(check.record, given.options, 'options') ?? {})
  const argv = [
    executable(given, 'ssh'),
    // If this client became a master, ending it would end every ssh session that shares it. It can
    // still use a master that exists. ssh takes the first value of each setting, so nothing overrides this.
    '-o',
    'ControlMaster=no',
    ...(port === undefined ? [] : ['-p', String(port)]),
    ...option('-i', given.identity, 'identity'),
    ...option('-l', given.user, 'user'),
    ...settings.flatMap(([key, value]) => ['-o', `${key}=${check.text(value, `options.${key}`)}`]),
    ...extra(given),
    // The caller's settings come before these, and so override them.
    ...SSH_DEFAULTS.flatMap((setting) => ['-o', setting]),
    '-T',
    '--',
    check.word(host, 'host'),
    'sh',
  ]
  return carriedBy(`ssh ${host}`, argv, options)
}

export function docker(container: string, options: DockerOptions = {}): Transport {
  const given = check.fields(options, 'options', [...CLIENT_KEYS, 'user', 'context'])
  const argv = [
    executable(given, 'docker'),
    ...option('--context', given.context, 'context'),
    'exec',
    '-i',
    ...option('--user', given.user, 'user'),
    ...extra(given),
    '--',
    check.word(container, 'container'),
    'sh',
  ]
  return carriedBy(`docker ${container}`, argv, options)
}

export function kubectl(pod: string, options: KubectlOptions = {}): Transport {
  const given = check.fields(options, 'options', [...CLIENT_KEYS, 'namespace', 'container', 'context'])
  const argv = [
    executable(given, 'kubectl'),
    'exec',
    '-i',
    ...option('--context', given.context, 'context'),
    ...option('--namespace', given.namespace, 'namespace'),
    ...option('--container', given.container, 'container'),
    ...extra(given),
    // For kubectl, `--` comes after the name, so the name is guarded by its kind instead.
    check.word(pod, 'pod').startsWith('-') ? `pod/${pod}` : pod,
    '--',
    'sh',
  ]
  return carriedBy(`kubectl ${pod}`, argv, options)
}

function executable(given: { command?: unknown }, usual: string): string {
  return check.optional(check.word, given.command, 'command') ?? usual
}

function extra(given: { args?: unknown }): string[] {
  return check.optional(check.texts, given.args, 'args') ?? []
}

/** All three clients take the next argument as the value, whatever it starts with. */
function option(flag: string, value: unknown, name: string): string[] {
  return value === undefined ? [] : [flag, check.word(value, name)]
}
