import type { JobContext } from '../../delivery/job-context.ts'
import type { HeldLock, StoredLimit } from '../../model/limit.ts'
import type { Connection } from '../../runtime/engine.ts'
import type { TypedItem } from '../../store/keys.ts'
import { asWanted, Lease } from '../../store/lease.ts'
import { fromValue, getItem, read } from '../../store/records.ts'
import { repairNote } from '../../store/repairs.ts'
import { mapLimited } from '../../support/collections.ts'
import { readState } from '../tracking/store.ts'
import { lineIdOf } from './line.ts'
import { Lock } from './lock.ts'
import { type Holder, innerOf, leaseMsFor, readSlots, slotKey } from './slots.ts'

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
    if (held.owner !== id) lock = new Lock(lock.backend, innerOf(lock.limit, held.owner))
    else if (holder.workflow?.generation === generation) {
      job.locksInUse = [...(job.locksInUse ?? []), held]
      return undefined
    }
  }
  return lock
}

/** Frees the locks of a workflow that has ended. A retry by hand may have taken one over, and then keeps it. */
export async function releaseLocks(job: JobContext, locks = job.envelope.locks ?? []): Promise<void> {
  const { connection, envelope } = job
  for (const held of locks.toReversed()) {
    if (held.owner !== envelope.id || !Object.hasOwn(connection.engine.config.connections, held.limit.connection))
      continue
    const lock = await Lock.open(connection, held.limit)
    await holdForRunningSteps(job, lock, held)
    await markEnded(lock, held, envelope.generation ?? 0)
    await freeIfVacant(job, lock.backend, held)
  }
}

/** A step that has outlived its workflow takes the inner lock, as a descendant would. */
async function holdForRunningSteps(job: JobContext, { backend }: Lock, held: HeldLock): Promise<void> {
  if (!job.runningSteps?.size) return
  const ttlMs = leaseMsFor((job.policy?.timeoutSeconds ?? Infinity) * 1000)
  const inner = innerOf(held.limit, held.owner)
  const lease = await Lease.take(backend, slotKey(inner, 0), ttlMs, undefined, { holder: { job: held.owner } })
  if (!(lease instanceof Lease)) return
  void Promise.allSettled(job.runningSteps)
    .then(() => new Lock(backend, inner).release({ index: 0, lease }))
    .then(() => freeIfVacant(job, backend, held))
    .catch(backend.engine.events.report)
}

/** The mark is written before the inner lock is read, and a descendant takes that before it reads the mark. */
async function markEnded({ backend }: Lock, { limit, slot, owner }: HeldLock, generation: number): Promise<void> {
  const key = slotKey(limit, slot)
  for (let item = await getItem(backend, key); item; ) {
    const holder = fromValue(item)
    if (holder.job !== owner || holder.hasEnded || (holder.workflow?.generation ?? Infinity) > generation) return
    const options = { holder: { ...holder, hasEnded: true }, isWanted: !asWanted(item) }
    const taken = await Lease.take(backend, key, item.ttlMs ?? Infinity, item.version, options)
    item = taken instanceof Lease ? undefined : taken
  }
}

/** Frees the slot of a workflow that has ended, once nothing runs beneath it. That may in turn free its ancestor's. */
async function freeIfVacant(job: JobContext, backend: Connection, { limit, slot, owner }: HeldLock): Promise<void> {
  const items = await backend.store.get([slotKey(limit, slot), slotKey(innerOf(limit, owner), 0)])
  const [holder, inner] = items.map((item) => item && fromValue<Holder>(item))
  if (!items[0] || holder?.job !== owner || !holder.hasEnded || inner?.job) return
  const lock = new Lock(backend, limit)
  await lock.release({ index: slot, lease: Lease.resume(backend, items[0]) })
  await afterInnerRelease(job, lock)
}

/** The ancestor's slot that this lock is the inner lock of, if it is one. */
const heldAround = ({ envelope: { locks } }: JobContext, { limit }: Lock) =>
  locks?.find((held) => isAt({ ...held, limit: innerOf(held.limit, held.owner) }, limit))

/** Call this after releasing a lock that may be an inner one. */
export async function afterInnerRelease(job: JobContext, lock: Lock): Promise<void> {
  const around = heldAround(job, lock)
  if (around) await freeIfVacant(job, lock.backend, around)
}

/** Whether this is an inner lock whose ancestor has let go of the outer one, so that it protects nothing new. */
export async function isOrphaned(job: JobContext, lock: Lock): Promise<boolean> {
  const around = heldAround(job, lock)
  if (!around) return false
  const holder = await read(lock.backend, slotKey(around.limit, around.slot))
  return holder?.job !== around.owner || holder.hasEnded === true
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

async function isLeftBehind(backend: Connection, item: TypedItem<Holder>): Promise<boolean> {
  const { engine } = backend
  const { job, workflow, hasEnded } = fromValue(item)
  if (!job || !workflow || !Object.hasOwn(engine.config.connections, workflow.connection)) return false
  if (hasEnded) {
    const inner = await getItem(backend, slotKey(innerOf(item, job), 0))
    return !inner || !fromValue(inner).job || isLeftBehind(backend, inner)
  }
  const home = await engine.connection(workflow.connection, workflow.tenant)
  const state = (await readState(home, job))?.state
  if (state?.envelope.id !== job) return true
  const isRecorded = state.envelope.locks?.some(({ limit, slot }) => slotKey(limit, slot).partition === item.partition)
  return (state.finishedAt ?? Infinity) + (isRecorded ? GRACE_IF_RECORDED_MS : GRACE_MS) <= home.now()
}
