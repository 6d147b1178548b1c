// The entries that are imported only for their effect.
// oxlint-disable-next-line unicorn/require-module-specifiers -- this is what makes the file a module
export {}
