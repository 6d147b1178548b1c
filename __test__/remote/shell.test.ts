import { createRuntime } from 'spawnkeep'
import { viaCommand } from 'spawnkeep/remote'
import { conformance } from '../conformance/index.ts'
import { scratch } from '../support/index.ts'

const env = { XDG_CACHE_HOME: scratch() }

conformance((options) => createRuntime({ transport: viaCommand(['sh'], { env }), ...options }))
