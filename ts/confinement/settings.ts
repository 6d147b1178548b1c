// Takes the credentials out of a package manager's settings, and keeps the rest as it is written.
// It goes line by line, so a file that its own tool could not parse comes out no better and no worse.

export type Format = 'ini' | 'toml' | 'yaml' | 'yarn' | 'gradle' | 'maven'

const QUOTED = String.raw`"[^"]*"|'[^']*'`

/** Each finds the name at the start of a line. npm takes a bare name for true. */
const NAMES: Record<Exclude<Format, 'maven'>, RegExp> = {
  ini: /^\s*([\w.-]+(?=\s*:\s|\s*$|:https?:)|[^=\s]+(?=\s*=))/,
  toml: new RegExp(String.raw`^\s*((?:${QUOTED}|[\w.-])+)\s*=`),
  yaml: new RegExp(String.raw`^\s*(?:-\s+)?(${QUOTED}|\S+?)\s*:(?:\s|$)`),
  yarn: new RegExp(String.raw`^\s*(${QUOTED}|\S+)\s+\S`),
  gradle: /^\s*((?:org\.gradle|android|kotlin|systemProp)\.[\w.-]+(?=\s*[=:])|[\w.-]+(?=\s*=\s*https?\\?:))/,
}

const SECRET_NAME =
  /passw|secret|token|credential|(auth|ident|pass|passphrase|pwd|key|otp|username|header|cookiefile|[_-]pat)s?$/i
const SECRET_VALUE =
  /\b(gh[pousr]_|github_pat_|glpat-|npm_|xox[abp]-|sk-)[\w-]{20}|\b(bearer|authorization:)\s+\S/i
const PAIR = new RegExp(
  String.raw`(?<=[{,]\s*)(${QUOTED}|[\w-]+)\s*[=:]\s*(${QUOTED}|[^\s,{}[\]]+)\s*,?`,
  'g',
)

/**
 * Whether a setting must go. The last part of a name decides, so `@auth0:registry` stays. In a private
 * network the user's own proxy cannot be reached, and would only overrule the confinement's.
 */
export function isWithheld(name: string, value: string, dropsProxy: boolean): boolean {
  const last = name.replaceAll(/["']/g, '').split(/[.:/]/).at(-1) ?? ''
  return (
    (!last.startsWith('@') && SECRET_NAME.test(last)) ||
    SECRET_VALUE.test(`${name} ${value}`) ||
    (dropsProxy && /proxy(_servers|host|port)?$/i.test(last) && last !== 'GOPROXY')
  )
}

/** Takes the user, the password and any token out of each URL. */
export function cleanUrls(text: string): string {
  return text
    .replaceAll(/\b(https?\\?:\/\/)(?:[^\s/"'<]*@|[^\s/"'<:@]*:(?!\d+\/)[^\s"'<@]*@)/gi, '$1')
    .replaceAll(/(:\/\/[^\s/"'<:@]*):[^\s/"'<]*@/g, '$1@')
    .replaceAll(/(:\/\/[^\s/]+)\/t\/[\w-]+/g, '$1')
    .replaceAll(/([?&][\w-]*(?:token|key|secret|password|sig)=)[^\s&"'<]+/gi, '$1')
}

/** A tool skips a byte order mark only at the start of a file, and this text may end up elsewhere. */
export function withoutMark(text: string): string {
  return text.replace(/^\uFEFF/, '')
}

export function withoutCredentials(text: string, format: Format, dropsProxy: boolean): string {
  if (format === 'maven') return cleanMaven(text)
  const kept: string[] = []
  // The setting that the following lines may belong to.
  let open: { indent: number; isKept: boolean; text: string } | undefined
  for (const line of withoutMark(text).split(/\r\n?|\n/)) {
    const isInside = open !== undefined && format === 'toml' && isUnfinished(open.text)
    if (/^\s*([#;]|$)/.test(line)) continue
    const [indent, name] = [line.search(/\S/), NAMES[format].exec(line)?.[1]]
    const isItem = format === 'yaml' && line[indent] === '-'
    const isBeneath = open !== undefined && (indent > open.indent || (isItem && indent === open.indent))
    // In YAML, what is beneath a setting belongs to it. Elsewhere, indenting a setting means nothing.
    const continues = isInside || (isBeneath && (name === undefined || (format === 'yaml' && !open?.isKept)))
    if (open && continues) open.text += `\n${line}`
    else if (name !== undefined) open = { indent, isKept: !isWithheld(name, line, dropsProxy), text: line }
    else open = /^\s*\[.*\]/.test(line) ? { indent, isKept: true, text: '' } : undefined
    if (open?.isKept && !SECRET_VALUE.test(line)) kept.push(cleanLine(line))
  }
  return kept.map((line) => `${line}\n`).join('')
}

function cleanLine(line: string): string {
  const withoutPairs = line.replaceAll(PAIR, (pair, name: string) =>
    isWithheld(name, '', false) ? '' : pair,
  )
  return cleanUrls(withoutPairs.replace(/,\s*}/g, ' }').replace(/\s+[#;][^"']*$/, ''))
}

/** Whether a value of TOML goes on in the next line. */
function isUnfinished(text: string): boolean {
  const bare = text.replaceAll(/"""[^]*?"""|'''[^]*?'''|"(?!"")(?:\\.|[^"\\\n])*"|'(?!'')[^'\n]*'|#.*/g, '')
  return /["']/.test(bare) || bare.split(/[[{]/).length > bare.split(/[\]}]/).length
}

function cleanMaven(text: string): string {
  const settings =
    /<settings[^]*<\/settings>/.exec(text.replaceAll(/<!--[^]*?-->/g, ''))?.[0] ?? '<settings/>'
  const cleaned = settings
    .replaceAll(/<(servers|proxies)\b[^]*?<\/\1\s*>/g, '')
    .replaceAll(/<([\w.-]+)>((?:<!\[CDATA\[[^]*?]]>|[^<])*)<\/\1>/g, (element, name: string, value: string) =>
      isWithheld(name, value, false) ? '' : element,
    )
  return `${cleanUrls(cleaned)}\n`
}

/** The values of these settings in a cleaned file, if they are paths. */
export function pathsIn(text: string, names: RegExp, home: string): string[] {
  const settings = text.matchAll(/^\s*([\w.-]+)\s*[=: ]\s*["']?((?:~|\$\{HOME\})?\/[^"'\n]*?)["']?\s*$/gm)
  return [...settings]
    .filter(([, name = '']) => names.test(name))
    .map(([, , path = '']) => path.replace(/^[^/]+/, () => home))
}
