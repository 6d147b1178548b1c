import { createRuntime } from 'spawnkeep'
import { conformance } from './conformance/index.ts'

conformance(createRuntime)
