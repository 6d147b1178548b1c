// Turns what a person would type to cmd into the lines of a batch file, where two things work differently.

/** cmd's own commands. `call` would change the meaning of some. */
const INTERNAL =
  /^(assoc|break|call|cd|chdir|cls|color|copy|date|del|dir|dpath|echo|else|endlocal|erase|exit|for|ftype|goto|if|keys|md|mkdir|mklink|move|path|pause|popd|prompt|pushd|rd|rem|ren|rename|rmdir|set|setlocal|shift|start|time|title|type|ver|verify|vol)(?![\w-])/i

const OPERAND = String.raw`(?:"[^"]*"|[^\s"=])+`
const CONDITION = String.raw`(?:(?:exist|defined|errorlevel)\s+|${OPERAND}(?:\s*==\s*|\s+(?:equ|neq|lss|leq|gtr|geq)\s+))${OPERAND}`

/** What can come before a command's name. */
const LEAD = new RegExp(
  String.raw`^(?:[\s@()]|(?:else|do)(?=[\s(])|if\s+(?:/i\s+)?(?:not\s+)?${CONDITION}|for\s.*?\sin\s*\(.*?\)\s*do\b)*`,
  'i',
)

/** One command of a line. Quotes, a caret and a redirection such as `2>&1` hide a separator. */
const COMMAND = /(?:"[^"]*"?|\^.?|[<>]&|[^&|])+/g

/** One command of a line that has an `if`, where `) else` begins another command. */
const COMMAND_OR_BRANCH = /\)?(?:"[^"]*"?|\^.?|[<>]&|(?!\)\s*else[\s(])[^&|])+/gi

/** `isProgram` says whether a bare name is known to be that of a program, and so not of a batch file. */
export function toBatch(script: string, isProgram: (name: string) => boolean): string[] {
  let [isContinued, isInList] = [false, false]
  return script.split(/\r?\n/).map((line) => {
    // The rest of a line that ends in a caret, and the list of a `for` over many lines, hold no command.
    const isData = isContinued || (isInList && !line.includes(')'))
    isContinued = line.endsWith('^')
    isInList = isInList ? !line.includes(')') : /\bfor\s.*\sin\s*\([^)]*$/i.test(line)
    return leavingOnlyTheScript(isData ? line : callingBatchFiles(line, isProgram))
  })
}

/** Without `call`, a batch file such as `npm.cmd` takes the script's place, and the later lines never run. */
function callingBatchFiles(line: string, isProgram: (name: string) => boolean): string {
  let isComment = false
  return line.replace(/\bif\s/i.test(line) ? COMMAND_OR_BRANCH : COMMAND, (command, at: number) => {
    const [lead = ''] = LEAD.exec(command) ?? []
    const [word = ''] = /^(?:"[^"]*"|[^\s"<>()])+/.exec(command.slice(lead.length)) ?? []
    isComment ||= /^(rem$|:)/i.test(word)
    // Each side of a pipe runs in a cmd of its own.
    const [left, right] = [line.slice(Math.max(at - 2, 0), at), line.slice(at + command.length).slice(0, 2)]
    const isPiped = /[^|]\|$/.test(left) || /^\|(?!\|)/.test(right)
    if (isComment || isPiped || !mayBeBatchFile(word.replaceAll('"', ''), isProgram)) return command
    return `${lead}call ${command.slice(lead.length)}`
  })
}

/** A name that is not found yet counts, since the script may first install it, or enter its folder. */
function mayBeBatchFile(name: string, isProgram: (name: string) => boolean): boolean {
  if (/^[\w-]+\.(cmd|bat)$/i.test(name)) return true
  if (INTERNAL.test(name)) return false
  if (/\.(cmd|bat)$/i.test(name)) return true
  // A variable may stand for any command, and neither a drive nor a descriptor's number is one.
  return /[a-z]/i.test(name) && !/[%!]|:$|\.\w+$/.test(name) && !isProgram(name)
}

/** Nothing runs after a plain `exit`, so it becomes `exit /b`. Text in quotes is left as it is. */
function leavingOnlyTheScript(line: string): string {
  const command =
    /"[^"]*"?|\^.|((?:^\s*if\s[^&|(]*\s|^|[&|(]|\belse\s)\s*@?exit)(?=(?:\s+(?:-?\d+|%\w+%))?\s*(?:$|[&|)]))/gi
  return line.replace(command, (match, exit?: string) => (exit ? `${exit} /b` : match))
}
