// `spawnkeep/remote`: the transports. `types/remote.d.ts` describes them.

export { docker, kubectl, ssh } from '../remote/clients.ts'
export { viaCommand } from '../remote/command.ts'
export { e2b } from '../remote/e2b/connection.ts'
