// Waiting for output, a port or an answer, which the core loads at the first `waitFor` or poll.

export { waitFor } from '../wait/ready.ts'
export { search } from '../wait/search.ts'
export { Wait } from '../wait/wait.ts'
