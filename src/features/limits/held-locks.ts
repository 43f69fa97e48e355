import type { JobContext } from '../../delivery/job-context.ts'
import type { HeldLock, StoredLimit } from '../../model/limit.ts'
import type { Connection } from '../../runtime/engine.ts'
import type { TypedItem } from '../../store/keys.ts'
import { Lease } from '../../store/lease.ts'
import { fromValue, getItem } from '../../store/records.ts'
import { repairNote } from '../../store/repairs.ts'
import { mapLimited } from '../../support/collections.ts'
import { readState } from '../tracking/store.ts'
import { lineIdOf } from './line.ts'
import { Lock } from './lock.ts'
import { type Holder, readSlots, slotKey } from './slots.ts'

// A workflow holds a lock through its waits with a lease that does not expire. Its envelope lists the lock, so that its
// end frees it and its descendants know of it.

/** How long after a workflow's end others free a lock that it has left, which gives `failed()` time to run. */
const GRACE_MS = 120_000
/** A workflow that has recorded the lock frees it by itself, unless its last message is lost. */
const GRACE_IF_RECORDED_MS = 3_600_000
const READS_AT_ONCE = 25
const SWEEP_MS = 86_400_000

/** The tick's note to free the abandoned slots of a lock, which no job may ever ask for again. */
export interface SlotsNote {
  kind: 'slots'
  limit: StoredLimit
}

export const isAt = ({ limit }: HeldLock, { connection, partition }: StoredLimit): boolean =>
  limit.partition === partition && limit.connection === connection

/**
 * The lock that a job must take in order to pass this one, or undefined if it holds that already. Beneath an ancestor
 * that holds the lock, this is an inner lock, at which the descendants take turns.
 */
export async function lockToTake(job: JobContext, outer: Lock): Promise<Lock | undefined> {
  const { id, locks = [], generation = 0 } = job.envelope
  let lock = outer
  for (const held of locks) {
    if (!isAt(held, lock.limit)) continue
    // An ancestor may have failed, and a lock with `expireAfter` may have lapsed.
    const item = await getItem(lock.backend, slotKey(held.limit, held.slot))
    const holder = item && fromValue(item)
    if (holder?.job !== held.owner) continue
    if (held.owner !== id)
      lock = new Lock(lock.backend, { ...lock.limit, partition: `${outer.limit.partition}/${held.owner}`, max: 1 })
    else if (holder.workflow?.generation === generation) {
      job.locksInUse = [...(job.locksInUse ?? []), held]
      return undefined
    }
  }
  return lock
}

/** Frees the locks of a workflow that has ended. A retry by hand may have taken one over, and then keeps it. */
export async function releaseLocks({ connection, envelope }: JobContext, locks = envelope.locks ?? []): Promise<void> {
  const { id, generation = 0 } = envelope
  for (const { limit, slot, owner } of locks.toReversed()) {
    if (owner !== id || !Object.hasOwn(connection.engine.config.connections, limit.connection)) continue
    const lock = await Lock.open(connection, limit)
    const item = await getItem(lock.backend, slotKey(limit, slot))
    const { job, workflow } = item ? fromValue(item) : ({} as Holder)
    if (item && job === id && workflow && workflow.generation <= generation)
      await lock.release({ index: slot, lease: Lease.resume(lock.backend, item) })
  }
}

/** Frees the locks that a workflow's middleware no longer asks for, after a deploy or a continuation with other data. */
export async function releaseUnusedLocks(job: JobContext): Promise<void> {
  const { id, locks = [] } = job.envelope
  const unused = locks.filter((held) => held.owner === id && !job.locksInUse?.some(({ limit }) => isAt(held, limit)))
  if (unused.length === 0) return
  await releaseLocks(job, unused)
  job.carry({ locks: locks.filter((held) => !unused.includes(held)) })
}

/**
 * Frees the slots of workflows that have ended without doing so, as when a worker died before it could record the lock.
 * Resolves with whether there were any.
 */
export async function freeAbandoned(
  { backend }: Lock,
  slots: readonly (TypedItem<Holder> | undefined)[],
): Promise<boolean> {
  const freed = await mapLimited(slots, READS_AT_ONCE, async (item) => {
    if (!item || !(await isLeftBehind(backend, item))) return false
    return (await backend.store.swap({ partition: item.partition }, item.version, undefined)).swapped
  })
  return freed.includes(true)
}

/**
 * Call it before taking a slot that does not expire. A day's workflows share one note, which is due at least a day
 * later, so that it also covers a worker that stalls before it takes the slot.
 */
export async function planSweep(connection: Connection, limit: StoredLimit): Promise<void> {
  const at = (Math.floor(connection.now() / SWEEP_MS) + 2) * SWEEP_MS
  const id = `slots-${lineIdOf(limit)}-${limit.max}`
  await connection.store.put([repairNote<SlotsNote>(at, id, { kind: 'slots', limit })])
}

/** Frees a lock's abandoned slots, and plans to look again if a workflow still holds one. */
export async function sweepSlots(connection: Connection, { limit }: SlotsNote): Promise<void> {
  if (!Object.hasOwn(connection.engine.config.connections, limit.connection)) return
  const lock = await Lock.open(connection, limit)
  let slots = await readSlots(lock.backend, limit)
  if (await freeAbandoned(lock, slots)) slots = await readSlots(lock.backend, limit)
  if (slots.some((item) => item && item.ttlMs === undefined)) await planSweep(connection, limit)
}

async function isLeftBehind({ engine }: Connection, item: TypedItem<Holder>): Promise<boolean> {
  const { job, workflow } = fromValue(item)
  if (!job || !workflow || !Object.hasOwn(engine.config.connections, workflow.connection)) return false
  const home = await engine.connection(workflow.connection, workflow.tenant)
  const state = (await readState(home, job))?.state
  if (state?.envelope.id !== job) return true
  const isRecorded = state.envelope.locks?.some(({ limit, slot }) => slotKey(limit, slot).partition === item.partition)
  return (state.finishedAt ?? Infinity) + (isRecorded ? GRACE_IF_RECORDED_MS : GRACE_MS) <= home.now()
}
