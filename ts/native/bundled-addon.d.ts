declare module '#bundled-addon' {
  /** Under Bun, a plain `require` of the addon, which `bun build --compile` can see and embed. */
  const load: ((triple: string) => unknown) | undefined
  export default load
}
