// Carries the host's frames to the far side's stdin. The far side drops repeats and restores their order.

const MAX_REQUESTS = 8

export class Sender {
  readonly #deliver: (bytes: Buffer) => Promise<unknown>
  readonly #unsent: Buffer[] = []
  #requests = 0

  /** `deliver` makes one request, and repeats it until it works or the link ends. */
  constructor(deliver: (bytes: Buffer) => Promise<unknown>) {
    this.#deliver = deliver
  }

  /** Frames that are sent in one turn of the event loop travel together. */
  send(bytes: Buffer): void {
    if (this.#unsent.push(bytes) === 1) void Promise.resolve().then(() => this.#flush())
  }

  /** Drops what has not left yet. */
  close(): void {
    this.#unsent.length = 0
  }

  async #flush(): Promise<void> {
    while (this.#unsent.length > 0 && this.#requests < MAX_REQUESTS) {
      this.#requests++
      await this.#deliver(Buffer.concat(this.#unsent.splice(0)))
      this.#requests--
    }
  }
}
