import type { Readable } from 'node:stream'
import type { CommandDefaults } from './runtime.js'

/** What `createFiles` takes. A relative path starts from `cwd`. */
export type FilesOptions = Pick<CommandDefaults, 'cwd' | 'user' | 'confine'>

/** `'other'` is a pipe, a socket or a device. */
export type FileType = 'file' | 'directory' | 'symlink' | 'other'

/** What `readFile` takes. */
export interface ReadOptions {
  /** A longer file is refused with `OUTPUT_LIMIT`. Default: 64 MiB. */
  maxBytes?: number | undefined
  /** Ends the read, which then rejects with an `AbortError`. */
  signal?: AbortSignal | undefined
}

/** What `stat` gives. */
export interface FileStatus {
  /** That of a link's target. */
  type: FileType
  /** In bytes. */
  size: number
  /** The type and the permissions, as in `fs.Stats`. */
  mode: number
  /** When the contents last changed, in milliseconds since 1970. */
  mtimeMs: number
}

/** One entry of a directory. */
export interface FileEntry {
  /** Its name, without a path. */
  name: string
  /** Its own type, and not that of what it links to. */
  type: FileType
}

/**
 * The files that a command with the same `user` and `confine` would see, on the same machine. The methods behave
 * as those of `node:fs/promises` do, and fail with the same `code` and `path`.
 */
export interface Files {
  /**
   * Reads a whole file.
   *
   * @throws What `fs.readFile` throws, `EACCES` for a hidden file, and `OUTPUT_LIMIT` past `maxBytes`.
   * @example
   * const image = await files.readFile('logo.png')
   */
  readFile(path: string, options?: ReadOptions & { encoding?: undefined }): Promise<Buffer>
  /**
   * Reads a whole file as text.
   *
   * @throws What `fs.readFile` throws, `EACCES` for a hidden file, and `OUTPUT_LIMIT` past `maxBytes`.
   * @example
   * const source = await files.readFile('src/main.ts', 'utf8')
   */
  readFile(path: string, options: 'utf8' | (ReadOptions & { encoding: 'utf8' })): Promise<string>
  /**
   * Reads a file of any size, only as fast as the stream is read.
   *
   * @throws A `TypeError` or `RangeError` for a bad option. The stream emits the other errors.
   * @example
   * for await (const chunk of files.createReadStream('build.log', { start: 1000 })) console.log(chunk.length)
   */
  createReadStream(
    path: string,
    options?: {
      /** The offset of the first byte. Default: 0. */
      start?: number | undefined
      /** The offset of the last byte. Default: the end of the file. */
      end?: number | undefined
      /** Destroys the stream. */
      signal?: AbortSignal | undefined
    },
  ): Readable
  /**
   * Makes a file, or replaces its contents. If it fails or is aborted, the old contents stay.
   *
   * @throws What `fs.writeFile` throws, and what `data` throws.
   * @example
   * await files.writeFile('notes.txt', 'first\n')
   */
  writeFile(
    path: string,
    data: string | Uint8Array | AsyncIterable<string | Uint8Array>,
    options?:
      | 'utf8'
      | {
          /** The only one that there is, and the default. */
          encoding?: 'utf8' | undefined
          /** Gives the write up, unless all of the data has already been sent. */
          signal?: AbortSignal | undefined
        },
  ): Promise<void>
  /**
   * Describes what a path leads to.
   *
   * @throws What `fs.stat` throws.
   * @example
   * const { size } = await files.stat('package.json')
   */
  stat(path: string): Promise<FileStatus>
  /**
   * Lists a directory, in the order of the names.
   *
   * @throws What `fs.readdir` throws, `EACCES` for a hidden folder, and `OUTPUT_LIMIT` past a million entries.
   * @example
   * const folders = (await files.readdir('.')).filter(({ type }) => type === 'directory')
   */
  readdir(path: string): Promise<FileEntry[]>
  /**
   * Makes a directory.
   *
   * @throws What `fs.mkdir` throws.
   * @example
   * await files.mkdir('src/parts', { recursive: true })
   */
  mkdir(
    path: string,
    options?: {
      /** Makes the directories above it too, and accepts one that exists. Default: false. */
      recursive?: boolean | undefined
    },
  ): Promise<void>
  /**
   * Gives a file or a directory another name.
   *
   * @throws What `fs.rename` throws.
   * @example
   * await files.rename('draft.md', 'README.md')
   */
  rename(from: string, to: string): Promise<void>
  /**
   * Removes a file, a link or a directory.
   *
   * @throws What `fs.rm` throws.
   * @example
   * await files.rm('build', { recursive: true, force: true })
   */
  rm(
    path: string,
    options?: {
      /** Removes a directory, with all that is in it. Default: false. */
      recursive?: boolean | undefined
      /** Accepts a path that does not exist. Default: false. */
      force?: boolean | undefined
    },
  ): Promise<void>
  /**
   * Lists the first 100 paths that match the confinement's `hide` or `readOnly`, and have come to exist since the
   * first call, whoever has made them.
   *
   * @throws `TRANSPORT_LOST` if the link is lost meanwhile.
   * @example
   * await files.writeFile('.mcp.json', '{}')
   * console.log(await files.appeared())
   */
  appeared(): Promise<string[]>
}

/** What `createFiles` gives. */
export interface DisposableFiles extends Files, AsyncDisposable {
  /**
   * Ends the process that does the work. The calls that are under way, and all later ones, fail with `DISPOSED`.
   *
   * @throws `SURVIVORS` if the process outlasts KILL.
   * @example
   * await files.dispose()
   */
  dispose(): Promise<void>
}

declare module './runtime.js' {
  interface Runtime {
    /**
     * Gives the files that a command with these options would see on this runtime's machine.
     *
     * @throws What `run` throws if a command cannot start with these options.
     * @example
     * await using files = await runtime.createFiles({ cwd: root })
     */
    createFiles(options?: FilesOptions): Promise<DisposableFiles>
  }
}
