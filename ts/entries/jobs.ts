// Jobs, which the core loads at the first `createJobs`.

export { Jobs } from '../jobs/jobs.ts'
