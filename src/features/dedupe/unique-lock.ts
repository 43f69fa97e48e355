import type { DeliveryContext } from '../../delivery/job-context.ts'
import { sendOrParkOne } from '../../delivery/send.ts'
import type { Content, Item } from '../../drivers/contract.ts'
import { type Envelope, lifeOf } from '../../model/envelope.ts'
import type { OutgoingJob } from '../../model/outgoing.ts'
import type { Connection } from '../../runtime/engine.ts'
import { keyOf, MESSAGE_LIFE_MS, type TypedItem } from '../../store/keys.ts'
import {
  atVersion,
  changeItem,
  type Decision,
  FORMAT_2,
  fromValue,
  getItem,
  putUnlessTaken,
  toValue,
} from '../../store/records.ts'
import { REPAIR_GRACE_MS, repairNote } from '../../store/repairs.ts'
import { isMetered } from '../../store/scan.ts'
import { randomToken } from '../../support/ids.ts'

/**
 * A lock's version is its holder and its state:
 * - `pending`: the job may not have been sent. Nobody has been told that it was, so the lock may simply lapse.
 * - `promised`: another dispatch was dropped as this job's duplicate, so the tick sends the job unless it is confirmed.
 * - `sent`: the job is in the queue. If another process than its dispatcher was the first to say so, a token follows.
 */
type State = 'pending' | 'promised' | 'sent'

interface UnsentJob {
  envelope: Envelope
  queue: string
}

/** Until it is `sent`, a lock has `lockedAt` and contains its job, unless the job is large and stored separately. */
interface StoredLock extends Partial<UnsentJob> {
  lockedAt?: number
  /** Set if the holder may be cancelled or expire while its duplicates should still run. */
  revocable?: { dueAt: number; batchId: string | undefined } | undefined
}

export type LockItem = TypedItem<StoredLock>

const PENDING_MS = 5 * REPAIR_GRACE_MS
/** DynamoDB bills a write, even a refused one, for each KB of the item. This leaves room for the key and the version. */
const MAX_METERED_LOCK_BYTES = 800

const lockKey = ({ unique }: Envelope) => keyOf<StoredLock>(unique?.key as string)
const unsentKey = (life: string) => keyOf<UnsentJob>(`unsent/${life}`)

const versionOf = (envelope: Envelope, state: State) => `${lifeOf(envelope)}/${state}`
export const stateOf = ({ version }: Item) => version.split('/')[1] as State
export const holderLifeOf = ({ version }: Item) => version.slice(0, version.indexOf('/'))
export const holderIdOf = ({ version }: Item) => version.slice(0, version.indexOf('.'))

const revocableOf = ({ unique, dueAt, batch }: Envelope) =>
  unique?.revocable ? { dueAt, batchId: batch?.id } : undefined

const sentLock = (envelope: Envelope, ttlMs: number | undefined, version = versionOf(envelope, 'sent')): Content => ({
  value: toValue({ revocable: revocableOf(envelope) } satisfies StoredLock),
  version,
  ttlMs,
})

/**
 * A swap succeeds if the item already has the new version. Without the token, a dispatcher's late confirmation would
 * therefore cut short the lifetime that a worker has given the lock.
 */
const versionWithToken = ({ clock }: Connection, envelope: Envelope) =>
  `${versionOf(envelope, 'sent')}/${randomToken(clock)}`

/** Takes the lock as `pending`. `item` is this job's lock, or else the existing one. */
export async function takeLock(
  connection: Connection,
  job: OutgoingJob,
): Promise<{ isTaken: boolean; item: LockItem }> {
  const { envelope, queue } = job
  const key = lockKey(envelope)
  const head = { lockedAt: await connection.exactNow(), revocable: revocableOf(envelope) }
  let value = toValue({ ...head, envelope, queue } satisfies StoredLock)
  if (isMetered(connection) && Buffer.byteLength(value) + key.partition.length > MAX_METERED_LOCK_BYTES) {
    // A large job stays out of the lock, which many dispatches may share. A duplicate then costs only this read.
    const item = await getItem(connection, key)
    if (item) return { isTaken: false, item }
    await connection.store.put([{ ...unsentKey(lifeOf(envelope)), value, version: 'unsent', ttlMs: 2 * PENDING_MS }])
    value = toValue({ v: FORMAT_2, ...head })
  }
  const pending = { value, version: versionOf(envelope, 'pending'), ttlMs: PENDING_MS }
  const holder = await putUnlessTaken(connection, key, pending)
  return { isTaken: !holder, item: holder ?? { ...key, ...pending } }
}

/**
 * Guarantees that a pending lock's job is sent, by the tick if necessary. Resolves with false if the lock has changed.
 */
export async function promiseToSend(connection: Connection, item: LockItem): Promise<boolean> {
  const { store } = connection
  const life = holderLifeOf(item)
  const { lockedAt = 0, envelope } = fromValue(item)
  const apart = envelope ? undefined : await getItem(connection, unsentKey(life))
  // Its dispatcher stalled for so long before it took the lock that the stored job has expired.
  if (!envelope && !apart) return removeLock(connection, item).then(() => false)
  const note = repairNote(lockedAt, holderIdOf(item), { kind: 'lock', key: item.partition })
  // The tick deletes the note, whatever happens to the lock.
  await store.put(apart ? [note, { ...apart, ttlMs: MESSAGE_LIFE_MS }] : [note])
  const promised = { value: item.value, version: `${life}/promised`, ttlMs: MESSAGE_LIFE_MS }
  return (await store.swap({ partition: item.partition }, item.version, promised)).swapped
}

export async function confirmLock(connection: Connection, envelope: Envelope, version?: string): Promise<void> {
  const ttlMs = Math.max(0, Math.ceil(envelope.dueAt - connection.now())) + (envelope.unique?.forMs ?? 0)
  // A worker may have got to the job first, and renewed the lock for longer.
  await changeOwn(connection, envelope, 'pending', (lock) =>
    stateOf(lock) === 'sent' ? 'leave' : sentLock(envelope, ttlMs, version),
  )
}

/** Gives the job's own lock a new lifetime, or none. Resolves with false if the job does not hold the lock. */
export async function renewLock(
  connection: Connection,
  envelope: Envelope,
  ttlMs: number | undefined,
): Promise<boolean> {
  // The dispatcher may still repeat its confirmation, which matters only to a long first wait.
  const needsToken = !envelope.hop && (ttlMs ?? Infinity) > 2 * (envelope.unique?.forMs ?? 0)
  const lock = await changeOwn(connection, envelope, 'sent', (held) =>
    sentLock(
      envelope,
      ttlMs,
      stateOf(held) === 'sent' && !needsToken ? held.version : versionWithToken(connection, envelope),
    ),
  )
  return lock !== undefined && holderLifeOf(lock) === lifeOf(envelope)
}

/** For a job that is already in the queue, because another job held its lock when it was sent, or the lock lapsed. */
export async function takeLockLate(job: DeliveryContext, ttlMs?: number): Promise<boolean> {
  const { connection, envelope, delivery } = job
  if (!envelope.unique) return true
  // If the reservation has lapsed, another worker may have finished the job, and nothing would free a new lock.
  const hasLapsed = () => job.poll.hasLostReservation?.(delivery) ?? false
  if (hasLapsed()) return false
  const lifeMs = ttlMs ?? envelope.unique.forMs
  const other = await putUnlessTaken(connection, lockKey(envelope), sentLock(envelope, lifeMs))
  if (!other && hasLapsed()) return unlock(connection, envelope).then(() => false)
  if (!other) return true
  return (
    holderLifeOf(other) === lifeOf(envelope) && stateOf(other) === 'sent' && renewLock(connection, envelope, lifeMs)
  )
}

/** Removes the lock if it is unchanged. A pending lock that has since been promised therefore stays. */
export async function removeLock({ store }: Connection, { partition, version }: LockItem): Promise<void> {
  await store.swap({ partition }, version, undefined)
}

export async function unlock(connection: Connection, envelope: Envelope): Promise<void> {
  if (envelope.unique) await changeOwn(connection, envelope, 'sent', () => 'delete')
}

/** Sends the job of a lock whose dispatcher died. */
export async function repairLock(connection: Connection, name: string): Promise<void> {
  const item = await getItem(connection, keyOf<StoredLock>(name))
  if (!item || stateOf(item) === 'sent') return
  const lock = fromValue(item)
  const now = await connection.exactNow()
  if (now < (lock.lockedAt ?? 0) + REPAIR_GRACE_MS) return
  const stored = lock.envelope ? item : await getItem(connection, unsentKey(holderLifeOf(item)))
  if (!stored) return removeLock(connection, item)
  const { envelope, queue } = fromValue(stored) as UnsentJob
  // The lock was written before the job got its cancel marker. Looking for one that is not there does no harm.
  const ticket = (envelope.dueAt > (lock.lockedAt ?? 0) && !envelope.tracking) || undefined
  await sendOrParkOne(connection, {
    envelope: { ...envelope, ticket },
    queue,
    delayMs: Math.max(0, Math.ceil(envelope.dueAt - now)),
  })
  await confirmLock(connection, envelope, versionWithToken(connection, envelope))
}

/** Changes the lock, whatever its state, as long as it is this job's. */
function changeOwn(connection: Connection, envelope: Envelope, likely: State, decide: (lock: Item) => Decision) {
  const key = lockKey(envelope)
  return changeItem(connection, key, atVersion(key, versionOf(envelope, likely)), (lock) =>
    lock && holderLifeOf(lock) === lifeOf(envelope) ? decide(lock) : 'leave',
  )
}
