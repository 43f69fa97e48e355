import type { Attempt } from '../../delivery/attempt.ts'
import type { Woken } from '../../model/limit.ts'
import { excludeFromTimeout } from '../../runtime/backend-error.ts'
import { fromValue } from '../../store/records.ts'
import { toMs } from '../../support/clock.ts'
import { afterInnerRelease, freeAbandoned, isAt, isOrphaned, lockToTake, planSweep } from './held-locks.ts'
import { Line } from './line.ts'
import { Lock } from './lock.ts'
import type { ConcurrencyOptions } from './options.ts'
import type { LimitDecision, LimitScope } from './scope.ts'
import { type Holder, leaseMsFor, type Slot, takeSlot } from './slots.ts'
import { canWaitInLine } from './waiting.ts'

/** The server may count a lease a little longer than this process does. */
const LAPSE_MARGIN_MS = 50
const LONGEST_WAIT_SECONDS = 30
/** A slot is held empty for an overtaken job only if its queue delivers within this time. */
const FAST_DELIVERY_MS = 1000

/** A job that runs inline has no record that could outlive its process, so it never holds a slot through a wait. */
const holdsWhileWaiting = ({ envelope, connection }: Attempt, { whileWaiting }: ConcurrencyOptions) =>
  whileWaiting === 'hold' && envelope.workflow === true && !connection.isPrivate

export async function occupySlot(scope: LimitScope, options: ConcurrencyOptions): Promise<LimitDecision> {
  const { attempt, backend } = scope
  const { envelope, connection } = attempt
  const { max, releaseAfter, expireAfter, whenBusy, shared } = options
  const lock = await lockToTake(attempt.context, new Lock(backend, { ...scope.limit, max }))
  if (!lock) return (run) => run()

  const { limit } = lock
  const woken = envelope.woken?.line === lock.lineId ? envelope.woken : undefined
  const line =
    releaseAfter === undefined && canWaitInLine(attempt, limit) ? new Line(connection, lock.lineId) : undefined
  const willJoin = line !== undefined && whenBusy !== 'skip'
  const isLasting = holdsWhileWaiting(attempt, options)
  const leaseMs = isLasting ? Infinity : leaseMsFor(attempt.timeoutMs)
  const home = { connection: connection.name, tenant: connection.tenant, generation: envelope.generation ?? 0 }
  if (isLasting && expireAfter === undefined) await planSweep(connection, limit)
  const found = await takeSlot(backend, limit, {
    holder: { job: envelope.id, name: envelope.job, workflow: isLasting ? home : undefined },
    ttlMs: expireAfter === undefined ? leaseMs : toMs(expireAfter),
    first: firstChoice(attempt, lock, woken, isLasting),
    reservation: woken?.reservation,
    mayOvertake: !woken && envelope.priority !== 'low',
    willJoin,
  })
  if (!Array.isArray(found)) {
    if (envelope.locks && (await isOrphaned(attempt.context, lock))) {
      await release({ attempt, lock, slot: found })
      return occupySlot(scope, options)
    }
    const hold = isLasting ? holdUntilEnd : holdDuringRun
    return async (run) => {
      if (woken) attempt.context.carry({ woken: undefined })
      const tending = woken && afterWake(attempt, lock, woken, found).catch(connection.engine.events.report)
      await hold({ attempt, lock, slot: found, expireAfter }, () =>
        run().finally(() => tending && excludeFromTimeout(tending)),
      )
    }
  }
  // The tick frees abandoned slots only for the jobs in a line, so a job that joins none must do it itself.
  if (!willJoin && (await freeAbandoned(lock, found))) return occupySlot(scope, options)

  const seconds = Math.min(LONGEST_WAIT_SECONDS, 1.5 ** (envelope.hop ?? 0))
  const wasDeliveredFast = connection.now() - (envelope.nextAt ?? 0) < FAST_DELIVERY_MS
  // A job is not skipped for its own crashed or timed-out attempt, nor for a class that merely uses the same key.
  const isNoRival = ({ job, name }: Holder) =>
    job === envelope.id || (shared === undefined && scope.isShared && name !== envelope.job)
  return {
    waitSeconds: releaseAfter ?? seconds * (1 - connection.clock.random() / 4),
    join: line && { line, limit, overtaken: woken && wasDeliveredFast },
    mustWait: whenBusy === 'skip' && found.map(fromValue).some(isNoRival),
  }
}

/**
 * Jobs that arrive together start at different slots. A workflow starts at the same one each time, where it finds the
 * lease that it took before a crash.
 */
function firstChoice({ id, connection }: Attempt, { limit }: Lock, woken: Woken | undefined, isLasting: boolean) {
  if (woken?.slot !== undefined && woken.slot < limit.max) return woken.slot
  if (isLasting) return (Number.parseInt(id.slice(-6), 16) >>> 0) % limit.max
  return Math.floor(connection.clock.random() * limit.max)
}

/** Tends the line once a woken job has taken a slot. */
async function afterWake({ connection }: Attempt, lock: Lock, woken: Woken, slot: Slot): Promise<void> {
  const { limit } = lock
  const line = new Line(connection, lock.lineId)
  const note = await line.readNote()
  if (note && note.limit.max !== limit.max) {
    // A deploy has changed `max`, so there may be new slots to fill.
    await line.amendNote(() => ({ limit }))
    await lock.check()
  }
  // Another job took the slot that this one was woken for, and may not know that jobs are waiting.
  if (woken.slot !== slot.index && (woken.slot ?? 0) < limit.max) await lock.offer(woken)
}

interface Holding {
  readonly attempt: Attempt
  readonly lock: Lock
  readonly slot: Slot
  readonly expireAfter: number | undefined
}

async function release({ attempt, lock, slot }: Omit<Holding, 'expireAfter'>): Promise<void> {
  await lock.release(slot)
  await afterInnerRelease(attempt.context, lock)
}

async function holdDuringRun({ attempt, lock, slot, expireAfter }: Holding, run: () => Promise<void>): Promise<void> {
  const { clock, engine } = lock.backend
  const { report } = engine.events
  if (expireAfter === undefined && !attempt.isAborted) slot.lease.keepAlive()
  // If the lock expires while its holder runs, no release wakes the next job, so a timer does.
  const cancelTimer =
    expireAfter === undefined
      ? undefined
      : clock.after(toMs(expireAfter) + LAPSE_MARGIN_MS, () => lock.offer({ slot: slot.index }).catch(report))
  // A timeout cannot stop code, so the slot is not freed then. It is held until the code ends, or the lease does.
  attempt.signal.addEventListener('abort', () => {
    slot.lease.letLapse()
    cancelTimer?.()
  })
  try {
    await run()
  } finally {
    cancelTimer?.()
    await excludeFromTimeout(release({ attempt, lock, slot })).catch(report)
  }
}

/** `finalize` frees the slot. */
async function holdUntilEnd({ attempt, lock, slot }: Holding, run: () => Promise<void>): Promise<void> {
  const { context, id } = attempt
  const others = (context.envelope.locks ?? []).filter((held) => held.owner !== id || !isAt(held, lock.limit))
  const held = { limit: lock.limit, slot: slot.index, owner: id }
  context.carry({ locks: [...others, held] })
  context.locksInUse = [...(context.locksInUse ?? []), held]
  await run()
  if (attempt.reachedHandle || context.state?.run) return
  // A later limit has held the workflow back before it began. To keep this lock meanwhile could cause a deadlock.
  await excludeFromTimeout(release({ attempt, lock, slot }))
  context.carry({ locks: others.length > 0 ? others : undefined })
}
