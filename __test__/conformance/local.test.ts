import { createRuntime } from 'spawnkeep'
import { conformance } from './index.ts'

conformance(createRuntime)
