import { runPlatform } from './platform.ts'
import { MINUTE_MS } from './time.ts'

/** Long enough for a lease to lapse, and for the tick to repair what is left. */
const REPAIR_MS = 3 * MINUTE_MS
const QUIET_MINUTES = 2
const LONGEST_MINUTES = 240
/** Work that is due later than this is reached by a jump in time. */
export const NEAR_MS = 3 * MINUTE_MS
/** A run that has sent this many messages will never end, and would only use up the memory. */
const RUNAWAY_MESSAGES = 5000

/**
 * Runs the platform while `work` goes on, and then until the world is quiet. The faults last for `stormMs`, or until no
 * work is left. Resolves with whether it became quiet.
 */
export async function runUntilQuiet(world, { work, stormMs = 0 } = {}) {
  const over = new AbortController()
  const calmAt = world.time.now + stormMs
  world.isStormy = stormMs > 0
  runPlatform(world, over.signal)
  await work?.()
  const isQuiet = await settleDown(world, calmAt)
  over.abort(null)
  return world.faults.length === 0 && world.demand('nothing hangs', isQuiet, 'the queue never emptied')
}

async function settleDown(world, calmAt) {
  const { time, meter, ledger } = world
  // The tick frees a lock two minutes after the end of a workflow that never recorded it.
  const quietNeeded = () => QUIET_MINUTES + Number(meter.keysIn('overlap/').length > 0)
  for (let minutes = 0, quiet = 0; quiet < quietNeeded() || time.now < ledger.troubledUntil + REPAIR_MS; minutes++) {
    if (minutes > LONGEST_MINUTES || meter.messages > RUNAWAY_MESSAGES || world.faults.length > 0) return false
    if (time.now >= calmAt || quiet > 0) world.isStormy = false
    const { messages } = meter
    await time.sleep(MINUTE_MS)
    const isStill = meter.messages === messages && (await nextDueAt(world)) > time.now + NEAR_MS
    quiet = isStill ? quiet + 1 : 0
  }
  return true
}

/** When the next message or parked job is due. It is Infinity if there is none. */
export async function nextDueAt(world) {
  const parked = (await world.itemsIn('parked/')).map(({ sort }) => Number.parseInt(sort, 10)).filter(Boolean)
  return Math.min(await world.backend.nextDueAt(), (await world.outbox?.nextDueAt()) ?? Infinity, ...parked)
}
