// The program that the doctor's checks run, since Node is the only one that every machine is sure to have.

import { act } from '../cli/doctor/actor.ts'

act(process.argv.slice(2))
