/** Limits for each process of the tree, which the kernel enforces. Each defaults to the host's. */
export interface Limits {
  /** Its processor time (`RLIMIT_CPU`). Past it, the process is killed. */
  cpuSeconds?: number | undefined
  /** Its descriptors (`RLIMIT_NOFILE`). Past it, opening one fails with `EMFILE`. */
  openFiles?: number | undefined
  /** The size of a file that it writes (`RLIMIT_FSIZE`). Past it, the process gets SIGXFSZ. */
  fileBytes?: number | undefined
  /** Its heap and other private memory (`RLIMIT_DATA`). Past it, allocations fail. */
  dataBytes?: number | undefined
}

/** Limits for the whole tree. One that passes a limit is killed at once, and `endedBy` names the limit. */
export interface TreeLimits {
  /** The memory of all members together. A page that they share counts once. Default: no limit. */
  memoryBytes?: number | undefined
  /** The processor time of all members, living and dead. Default: no limit. */
  cpuMs?: number | undefined
  /** The number of living members, the root included. Default: no limit. */
  processes?: number | undefined
}

/** What the root, and the children that it waited for, used. */
export interface Usage {
  /** Processor time in their own code. */
  userMs: number
  /** Processor time in the kernel. */
  systemMs: number
  /** The peak resident memory of the largest of them. */
  maxRssBytes: number
}

/** What a whole tree has used, including members that were orphaned or killed. */
export interface TreeUsage {
  /** Processor time, in their own code and in the kernel. */
  cpuMs: number
  /** With `treeLimits.memoryBytes`, the highest total that was seen. Otherwise, the peak of the largest process. */
  peakMemoryBytes: number
}
