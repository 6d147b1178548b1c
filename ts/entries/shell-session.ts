// Shell sessions, which the core loads at their first use.

export { createShellSession } from '../shell-session/create.ts'
