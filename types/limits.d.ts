/** Limits for each process of the tree. */
export interface Limits {
  cpuSeconds?: number | undefined
  openFiles?: number | undefined
  fileBytes?: number | undefined
  dataBytes?: number | undefined
}

/** Limits for the whole tree. One that passes a limit is killed at once, and `endedBy` names the limit. */
export interface TreeLimits {
  /** The memory of all members together. A page that they share counts once. */
  memoryBytes?: number | undefined
  /** The processor time of all members, living and dead. */
  cpuMs?: number | undefined
  /** The number of living members, the root included. */
  processes?: number | undefined
}

/** What the root, and the children that it waited for, used. */
export interface Usage {
  userMs: number
  systemMs: number
  maxRssBytes: number
}

/** What a whole tree has used, including members that were orphaned or killed. */
export interface TreeUsage {
  cpuMs: number
  /** With `treeLimits.memoryBytes`, the highest total that was seen. Otherwise, the peak of the largest process. */
  peakMemoryBytes: number
}
