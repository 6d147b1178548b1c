// The messages that cross the addon's boundary as JSON.
// This file is generated from crates/protocol. Change the Rust, and then run `npm run generate`.

/**
 * A command, with everything that the engine does around it.
 */
export type Spec = {
/**
 * The part that the keeper carries out.
 */
program: Program,
/**
 * The name by which other processes can find the tree.
 */
name?: string,
/**
 * One entry for each of the command's descriptors, from 0 up.
 */
stdio: Array<Stdio>,
/**
 * Puts a terminal of this size behind descriptors 0 to 2, in place of pipes.
 */
terminal?: Size,
/**
 * Runs in the host's process group, with its terminal, instead of a new session.
 */
shareGroup?: boolean,
/**
 * Terminates the tree this long after the call, even if it has not started by then.
 */
timeoutMs?: number,
/**
 * Terminates the tree after this long without output.
 */
idleTimeoutMs?: number,
/**
 * How long after the root's exit its output may stay open before the command is done.
 */
drainMs: number,
/**
 * Ends the drain sooner, once the output has been silent for this long.
 */
drainIdleMs?: number,
/**
 * What becomes of processes that outlive the drain.
 */
leftovers?: Leftovers,
/**
 * Ends the timeouts with the drain, even if those processes are kept.
 */
timeoutsSpareLeftovers?: boolean,
/**
 * An output that only the root writes to. It ends with the root, whoever has inherited it.
 */
rootOnlyFd?: number,
/**
 * Whether to describe those processes, which costs a walk.
 */
listLeftovers?: boolean,
/**
 * Whether the command carries a link. It must then outlast the far side's trees when the host exits.
 */
carriesLink?: boolean,
/**
 * Each output's first credit, in bytes.
 */
window?: number,
/**
 * Keeps an emulated screen for the terminal, which also answers the program's queries.
 */
screen?: boolean,
/**
 * How many rows of history that screen keeps.
 */
scrollback?: number,
/**
 * The outputs that are also collected as text.
 */
transcripts?: Array<Transcript>,
/**
 * Whether to report the names that were dropped from the environment.
 */
listDroppedEnv?: boolean, };

/**
 * A process to launch.
 */
export type Program = {
/**
 * A path, or a name to find in the command's `PATH`.
 */
file: string,
/**
 * Runs spawnkeep's own executable in place of `file`, wherever that is.
 */
ownExecutable?: boolean,
/**
 * The arguments, from the zeroth.
 */
argv: readonly string[],
/**
 * What a named tree's record shows in place of `argv`, such as the script of a shell that loads it.
 */
shownArgv?: readonly string[],
/**
 * Absolute, or relative to the host's directory.
 */
cwd?: string,
/**
 * The layers of the environment.
 */
env: Environment,
/**
 * From TERM to KILL.
 */
graceMs: number,
/**
 * Keeps the habits of `execvp`: a file without `#!` goes to `/bin/sh`, and a name that is not
 * found gives `EACCES` if some directory of `PATH` could not be searched.
 */
likeExecvp?: boolean,
/**
 * On Windows, joins the arguments as they are, without quoting them.
 */
windowsVerbatimArguments?: boolean,
/**
 * On Windows, hides a graphical program's first window, and keeps the command off the host's console.
 */
windowsHide?: boolean,
/**
 * When the host exits normally, leaves running any tree that a spawnkeep host within this one has released.
 */
honoursInnerReleases?: boolean,
/**
 * An account's name or decimal id.
 */
user?: string,
/**
 * A bare user id, as Node's `uid` option.
 */
uid?: number,
/**
 * A bare group id, as Node's `gid` option.
 */
gid?: number,
/**
 * The scheduling priority.
 */
nice?: number,
/**
 * The bias of the out-of-memory killer.
 */
oomScoreAdj?: number,
/**
 * Limits for each process.
 */
limits?: Limits,
/**
 * A cgroup v2 directory to start in.
 */
cgroup?: string,
/**
 * Limits for the whole tree.
 */
treeLimits?: TreeLimits,
/**
 * What the tree may touch.
 */
confine?: Confine, };

/**
 * An environment in layers: the filtered base, then the platform's own entries, then the overrides.
 */
export type Environment = {
/**
 * Whether the command is to have a base at all.
 */
inherit: boolean,
/**
 * Drops credentials from the base.
 */
scrub?: boolean,
/**
 * Drops names that match these patterns from the base. `*` is any text; case is ignored.
 */
drop?: Array<string>,
/**
 * Keeps names that match these patterns, whatever `scrub` and `keep_only` say. `drop` wins over it.
 */
keep?: Array<string>,
/**
 * Drops every name that is not in `keep`.
 */
keepOnly?: boolean,
/**
 * `NAME=value` sets a name, and a bare `NAME` removes it.
 */
overrides?: Array<string>, };

/**
 * Resource limits. Each becomes both the soft and the hard limit.
 */
export type Limits = {
/**
 * `RLIMIT_CPU`.
 */
cpuSeconds?: number,
/**
 * `RLIMIT_NOFILE`.
 */
openFiles?: number,
/**
 * `RLIMIT_FSIZE`.
 */
fileBytes?: number,
/**
 * `RLIMIT_DATA`.
 */
dataBytes?: number, };

/**
 * What one of the command's descriptors is connected to.
 */
export type Stdio = { "type": "ignore" } | { "type": "host",
/**
 * Its number in the host.
 */
fd: number,
/**
 * Whether the host made it for this command alone, as it does for a drop-in child's pipes.
 */
fresh?: boolean, } | { "type": "input" } | { "type": "output" } | { "type": "collect" } & Collect | { "type": "duplex" } | { "type": "stdout" } | { "type": "file",
/**
 * Absolute, or relative to the host's directory.
 */
path: string,
/**
 * Whether to keep what the file already holds.
 */
append: boolean, };

/**
 * How much of an output to keep.
 */
export type Collect = {
/**
 * The size of the tail.
 */
maxBytes: number,
/**
 * The size of the head.
 */
headBytes: number,
/**
 * Also sends every byte to the host, as its credit allows.
 */
tee?: boolean,
/**
 * Keeps the whole stream in a file.
 */
spill?: Spill, };

/**
 * When and where to write a spill file.
 */
export type Spill = {
/**
 * The file starts once the stream is longer than this.
 */
afterBytes: number,
/**
 * It also starts once the stream has more lines than this.
 */
afterLines?: number,
/**
 * The file is given up once the stream is longer than this.
 */
maxBytes: number,
/**
 * The caller's directory, whose files outlive the runtime.
 */
dir?: string, };

/**
 * The text of stdout or stderr, in a collector of its own. The raw bytes go their usual way too.
 */
export type Transcript = {
/**
 * The output's descriptor.
 */
fd: number,
/**
 * The WHATWG label of the output's encoding, unless that is UTF-8.
 */
encoding?: string,
/**
 * Renders plain text, with lines clipped to this length.
 */
maxLineChars?: number,
/**
 * How much of the text to keep.
 */
keep: Collect, };

/**
 * A terminal's size, in characters.
 */
export type Size = {
/**
 * The height.
 */
rows: number,
/**
 * The width.
 */
cols: number, };

/**
 * What becomes of processes that outlive the root and the drain.
 */
export type Leftovers = "keep" | "terminate" | "release";

/**
 * Limits on a whole tree. It is killed when it passes one.
 */
export type TreeLimits = {
/**
 * The memory of all members together.
 */
memoryBytes?: number,
/**
 * The processor time of all members, living and dead.
 */
cpuMs?: number,
/**
 * The number of living members.
 */
processes?: number, };

/**
 * What a tree has used so far.
 */
export type TreeUsage = {
/**
 * The processor time of all members, living and dead.
 */
cpuMs: number,
/**
 * The peak of the largest member or, under a memory limit, the highest total if that is more.
 */
peakMemoryBytes: number, };

/**
 * What a tree may touch. The default restricts nothing.
 */
export type Confine = {
/**
 * The only places that it may read and execute from, besides `write`.
 */
read?: Array<string>,
/**
 * The only places that it may change.
 */
write?: Array<string>,
/**
 * Places that it may not change, move or remove.
 */
readOnly?: Array<string>,
/**
 * Places whose contents it may not read or change.
 */
hide?: Array<string>,
/**
 * Places inside `read_only` or `hide` to which that rule does not apply.
 */
except?: Array<string>,
/**
 * Folders whose changes are its own, and go with it.
 */
overlay?: Array<string>,
/**
 * Read-only files that it sees with this text.
 */
contents?: Record<string, string>,
/**
 * If these rules are a merge, the spec's own. No `except` or `contents` of the default lifts those.
 */
firm?: Confine,
/**
 * Whether it has a folder of its own as `TMPDIR`.
 */
folderTmp?: boolean,
/**
 * Whether it has a `/tmp` and a `/dev/shm` of its own.
 */
privateTmp?: boolean,
/**
 * Whether it is refused every network socket.
 */
denyNetwork?: boolean,
/**
 * Gives it a network of its own.
 */
privateNetwork?: PrivateNetwork,
/**
 * Whether it may connect only to Unix sockets that were made inside.
 */
ownSockets?: boolean,
/**
 * Whether it may signal only processes inside.
 */
ownSignals?: boolean,
/**
 * The key of a shared confinement. The engine's platform puts its rules in place of these.
 */
shared?: string, };

/**
 * What a confinement must know of its commands, besides their rules.
 */
export type Occupant = {
/**
 * Where relative paths start. A private `/tmp` does not hide it.
 */
cwd?: string,
/**
 * The name or decimal id of the account whose home `~/` is, if that is not the engine's own.
 */
user?: string,
/**
 * The `HOME` that its commands are given, if they do not inherit it.
 */
home?: string,
/**
 * The most that a private `/tmp` holds, if not the default.
 */
tmpBytes?: number, };

/**
 * A loopback of a tree's own, and the ways out of it.
 */
export type PrivateNetwork = {
/**
 * The ports of the machine's loopback that appear on it.
 */
hostPorts: Array<number>,
/**
 * What the proxy lets through. Without this list there is no proxy.
 */
domains?: Array<Domain>, };

/**
 * One entry of the proxy's list.
 */
export type Domain = {
/**
 * An address without brackets, or a name in lower case, which may begin with `*.`.
 */
host: string,
/**
 * Any port, if absent.
 */
port?: number, };

/**
 * Which keys of `confine` a machine can enforce.
 */
export type ConfineSupport = { read: boolean, write: boolean, readOnly: boolean, hide: boolean, except: boolean, overlay: boolean, contents: boolean, tmp: boolean, network: boolean, privateNetwork: boolean, sockets: boolean, signals: boolean,
/**
 * Whether the broker stands in for namespaces.
 */
isBrokered: boolean, };

/**
 * A connection that the proxy has turned down.
 */
export type RefusedConnection = {
/**
 * The name or address that was asked for.
 */
host: string,
/**
 * The port that was asked for.
 */
port: number, };

/**
 * What the host starts under an id. Whichever it is, it then gets requests and gives events.
 */
export type Start = { "command": Spec } | { "attach": TreeAddress } | { "connect": { tree: number, port: number, window: number, } } | { "listen": { tree: number, port: number, localPort: number, } };

/**
 * A tree that is alive, or has ended within a day.
 */
export type NamedTree = {
/**
 * The name that it was given.
 */
name: string,
/**
 * Tells it from other trees that have had that name.
 */
id: string,
/**
 * The command.
 */
argv: Array<string>,
/**
 * The root's id.
 */
pid: number,
/**
 * In milliseconds since 1970.
 */
startedAt: number,
/**
 * Whether its keeper still holds it.
 */
alive: boolean,
/**
 * The file that stdout goes to. A listing leaves it out.
 */
stdout: OutputFile | null,
/**
 * The file that stderr goes to, unless it shares stdout's.
 */
stderr: OutputFile | null, };

/**
 * Which tree to attach to.
 */
export type TreeAddress = {
/**
 * See [`NamedTree::name`].
 */
name: string,
/**
 * See [`NamedTree::id`].
 */
id: string, };

/**
 * What the host asks of a running command.
 */
export type Request = { "type": "terminate", signal: string, cause: Cause, } | { "type": "signal", signal: string, tree: boolean, } | { "type": "setReleased", released: boolean, } | { "type": "release" } | { "type": "endInput", fd: number, } | { "type": "credit", fd: number, bytes: number, } | { "type": "closeOutput", fd: number, } | { "type": "tee", fd: number, from?: number, } | { "type": "ask", question: Question, };

/**
 * Why a tree is being terminated.
 */
export type Cause = "terminate" | "abort" | "timeout" | "idle" | "output" | "memory" | "cpu" | "processes" | "leftovers" | "cleanup" | "hostExit" | "hostGone" | "confinementLost";

/**
 * A request that has an answer.
 */
export type Question = { "type": "processes" } | { "type": "resize", size: Size, } | { "type": "foreground", signal?: string, } | { "type": "ports" } | { "type": "screen" } | { "type": "flush" } | { "type": "usage" } | { "type": "refusedConnections" } | { "type": "appeared" };

/**
 * A question about the engine's machine. It has an id of its own, and gets `Answer` then `Closed`.
 */
export type Query = { "type": "capabilities" } | { "type": "resolve", command: string, path?: string, inherit: boolean, } | { "type": "readFile", file: OutputFile, offset: number, } | { "type": "privateDirectory" } | { "type": "shareConfinement", key: string, confine: Confine, occupant: Occupant, } | { "type": "setDomains", key: string, domains: Array<Domain>, } | { "type": "closeConfinement", key: string, } | { "type": "findLinks", patterns: Array<string>, } | { "type": "namedTrees", name?: string, };

/**
 * What happens to a command.
 */
export type Event = { "type": "grew", fd: number, } | { "type": "outputEnded", fd: number, failure: Failure | null, } | { "type": "written", fd: number, failure: Failure | null, } | { "type": "done", leftovers: Array<Process>, } | { "type": "answer", answer: Answer, } | { "type": "closed" } | { "type": "transcribed", stream: number, progress: Transcribed, } | { "type": "screen", screen: Screen, } | { "type": "screenRows", rows: Array<ScreenRow>, } | { "type": "screenChanged" } | { "type": "droppedEnv", names: Array<string>, } | { "type": "writesToFile", fd: number, file: OutputFile, } | { "type": "outputCut", fd: number, } | TreeEvent;

/**
 * Something that has happened to a tree. Nothing follows `Failed`, `Cancelled`, `Gone`, `Unproven` or
 * `LeftRunning`.
 */
export type TreeEvent = { "type": "started", pid: number, } | { "type": "failed", failure: Failure, } | { "type": "cancelled" } | { "type": "released" } | { "type": "terminating", cause: Cause, } | { "type": "escalated" } | { "type": "exited", exit: Exit, } | { "type": "survivors", processes: Array<Process>, } | { "type": "lost", failure: Failure, } | { "type": "gone", usage: TreeUsage | null, refused: Array<RefusedConnection>, appeared: Array<string>, } | { "type": "unproven", failure: Failure, } | { "type": "leftRunning" };

/**
 * The reply to a [`Question`] or a [`Query`].
 */
export type Answer = { "type": "nothing" } | { "type": "refused", failure: Failure, } | { "type": "processes", processes: Array<Process>, } | { "type": "foreground", processGroupId: number, inputWaiting: boolean, } | { "type": "capabilities", capabilities: Capabilities, confine: ConfineSupport, platform: NodeJS.Platform, } | { "type": "resolved", path: string, } | { "type": "ports", ports: Array<Port>, } | { "type": "flushed" } | { "type": "namedTrees", trees: Array<NamedTree>, } | { "type": "fileBytes", bytes: string, size: number, } | { "type": "refusedConnections", connections: Array<RefusedConnection>, } | { "type": "appeared", paths: Array<string>, } | { "type": "links", paths: Array<string>, } | { "type": "listening", port: number, } | { "type": "usage", usage: TreeUsage, };

/**
 * How the root ended, and what it and the children that it waited for used.
 */
export type Exit = { exitCode: number | null, signal: NodeJS.Signals | null, userMs: number, systemMs: number, maxRssBytes: number, };

/**
 * A living member of a tree.
 */
export type Process = { pid: number, ppid: number, argv: Array<string>, };

/**
 * A TCP port on which a member of a tree listens.
 */
export type Port = { port: number, address: string, pid: number,
/**
 * Whether it is in another network than the engine.
 */
isolated: boolean, };

/**
 * What an emulated screen shows, and the cursor's place on it.
 */
export type Screen = {
/**
 * The rows that have joined the history since the last `Screen`, and then those that it shows.
 */
rows: Array<ScreenRow>, height: number,
/**
 * How many of the newest rows the history holds now.
 */
historyLength: number, row: number, col: number, alternate: boolean,
/**
 * Whether the program has asked for the cursor keys' application sequences.
 */
applicationKeys: boolean,
/**
 * Whether the program has asked for pasted text to be marked as such.
 */
bracketedPaste: boolean, };

/**
 * One row of a screen or of its history.
 */
export type ScreenRow = { text: string,
/**
 * `length,foreground,background,attributes;` for each stretch of the text, such as `5,1,#ff8000,bu;`. Lengths
 * are in UTF-16. This is one string so that a host which wants no styles spends next to no time on them.
 */
styles: string,
/**
 * Whether it continues the row above, which was too long.
 */
continues: boolean, };

/**
 * A regular file that one of a command's outputs goes to.
 */
export type OutputFile = {
/**
 * It is absolute.
 */
path: string,
/**
 * Tells this file from another that takes its place.
 */
identity: string,
/**
 * The offset at which the command began to write.
 */
start: number, };

/**
 * How far a transcript has come.
 */
export type Transcribed = {
/**
 * How many bytes of the output it covers.
 */
sourceBytes: number, lines: number,
/**
 * How many characters have been clipped from long lines, and how many lines were cleared away.
 */
leftOut: number,
/**
 * How many bytes have been left out as binary data.
 */
binaryBytes: number,
/**
 * How many bytes there was no time to render.
 */
skippedBytes: number, };

/**
 * What a machine can promise about the trees that run on it.
 */
export type Capabilities = { containment: Containment, survivesHostKill: boolean, };

/**
 * How the members of a tree are known.
 */
export type Containment = "subreaper" | "process-group" | "job-object";

/**
 * An error on its way to becoming a JavaScript `Error`.
 */
export type Failure = {
/**
 * The kind of error.
 */
code: ErrorCode,
/**
 * Names the step that failed and the cause.
 */
message: string,
/**
 * The file or directory at fault.
 */
path: string | null, };

/**
 * The `code` of an error. TypeScript raises some of these by itself, and its type for them is
 * generated from this list. A test checks that `docs/api.md` explains each one.
 */
export type ErrorCode = "ERR_INVALID_ARG_TYPE" | "ERR_INVALID_ARG_VALUE" | "ERR_OUT_OF_RANGE" | "ERR_ACCESS_DENIED" | "SURVIVORS" | "KEEPER_LOST" | "TRANSPORT_LOST" | "DISPOSED" | "UNSUPPORTED" | "UNKNOWN_JOB" | "JOB_LIMIT" | "BAD_FRAME" | "NOT_READY" | "COMMAND_FAILED" | "OUTPUT_LIMIT" | "NAME_TAKEN" | `E${string}`;
