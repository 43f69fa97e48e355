// Run with a heap that is much smaller than the jobs that pass through it.
import manager, { Say } from '../cli/queue.config.ts'

async function* members(count, bytes) {
  for (let n = 0; n < count; n++) yield new Say({ text: `${n}`.padEnd(bytes, '.') })
}

const [task, count, bytes] = process.argv.slice(2)
if (task === 'tick') await manager.tick()
else console.log((await manager.batch(members(Number(count), Number(bytes))).dispatch()).id)
await manager.close()
