/** Commands that shake off `child.kill()`, and how many `sleep`s each has once it is under way. */
export const TREES = [
  { name: 'a background job', script: 'sleep 25 & sleep 25', sleepers: 2 },
  { name: 'TERM ignored', script: "trap '' TERM; sleep 25 & wait", sleepers: 1 },
  { name: 'job control', script: 'set -m; sleep 25 & wait', sleepers: 1 },
  { name: 'under timeout(1)', script: 'timeout 25 sleep 25; :', sleepers: 1 },
  { name: 'a new session', script: 'setsid sleep 25 & sleep 25', sleepers: 2 },
  { name: 'a double fork', script: "(env -i setsid sh -c 'sleep 25 &'); sleep 25", sleepers: 2 },
  { name: 'a stopped job', script: 'sleep 25 & kill -STOP $!; sleep 25', sleepers: 1 },
  {
    name: 'still forking',
    script: "trap '' TERM; for i in $(seq 150); do setsid sleep 25 & sleep .02; done",
    sleepers: 5,
  },
  { name: 'the root has exited', script: 'setsid sleep 25 &', sleepers: 1 },
  { name: '200 jobs', script: 'for i in $(seq 200); do sleep 25 & done; wait', sleepers: 200 },
]
