// Named trees, which the core loads at their first use.

export { attach, listNamed } from '../named/attach.ts'
