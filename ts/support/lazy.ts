// Loading a module at its first use. The build gives each large feature a file of its own.

/** A test runner can empty the cache of `require`, and a second copy of a module would not know the first one's objects. */
export function lazy<Module>(load: () => Module): () => Module {
  let module: Module | undefined
  return () => (module ??= load())
}
