// The build turns each script here into a string, without its comment lines and its indentation.

declare module '*.sh' {
  const code: string
  export default code
}

declare module '*.ps1' {
  const code: string
  export default code
}
