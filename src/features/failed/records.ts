import type { JobContext } from '../../delivery/job-context.ts'
import type { Item, Key } from '../../drivers/contract.ts'
import type { Payload } from '../../model/cipher.ts'
import { type Envelope, lifeOf } from '../../model/envelope.ts'
import type { FailureReason, FinalOutcome } from '../../model/outcome.ts'
import { HIDDEN_ERROR, type StoredError, withCauses } from '../../model/stored-error.ts'
import { within } from '../../runtime/context.ts'
import type { Connection } from '../../runtime/engine.ts'
import { entryItems, entryKeys } from '../../store/indexes.ts'
import type { Partition } from '../../store/keys.ts'
import { keyOf, part, sortable } from '../../store/keys.ts'
import { changeItem, fromValue, getItem, toValue } from '../../store/records.ts'
import { readAll } from '../../store/scan.ts'
import { numbers } from '../../support/collections.ts'
import { memoizePer } from '../../support/memoize.ts'

/** The full record of a failed job. */
export interface FailedRecord {
  connection: string
  queue: string
  envelope: Envelope
  /** The message as it came, if it was not a job. */
  body?: string | undefined
  reason: FailureReason
  error: Payload
  attempts: number
  /** What an untracked job logged in its last attempt. */
  log?: Payload | undefined
  failedAt: number
  requestId?: string | undefined
  appVersion?: string | undefined
  /** Which partition of the index lists it. */
  shard?: number | undefined
  /** The job that its last replay dispatched, and when. */
  replayed?: { id: string; at: number } | undefined
}

/** A failed job's entry in the index. It is small, so that filtering 100,000 failures reads no job's data. */
export interface FailureSummary {
  id: string
  job: string
  connection: string
  queue: string
  tenant?: string | undefined
  batchId?: string | undefined
  reason: FailureReason
  error: Pick<StoredError, 'name' | 'message'>
  attempts: number
  failedAt: number
  /** The length of the whole record. */
  size: number
  replayedAs?: string | undefined
}

/** A record as it was read, and where it is kept. */
export interface StoredFailure {
  readonly storage: Connection
  readonly item: Item
  readonly record: FailedRecord
}

const SHARDS = 4

export const keys = {
  failed: (id: string) => keyOf<FailedRecord>(`failed/${part(id)}`),
  /** DynamoDB limits the writes to one partition. Formats 1 and 2 had only the first. */
  failedIn: (queue: string): Partition<FailureSummary>[] =>
    numbers(0, SHARDS).map((shard) => `failures/${part(queue)}${shard === 0 ? '' : `/${shard}`}`),
  failedQueues: 'failed-queues',
}

const SUMMARY_MESSAGE_LENGTH = 500

export const indexKeyOf = ({ queue, failedAt, envelope, shard = 0 }: FailedRecord): Key => ({
  partition: keys.failedIn(queue)[shard] as string,
  sort: `${sortable(failedAt)}/${lifeOf(envelope)}`,
})

const indexKeysOf = ({ storage, record }: Omit<StoredFailure, 'item'>) =>
  entryKeys(storage, record.envelope.tenant, indexKeyOf(record))

const indexItemsOf = ({ storage, record, item }: StoredFailure) =>
  entryItems(storage, record.envelope.tenant, indexKeyOf(record), {
    value: toValue(summaryOf(record, item.value.length)),
  })

/** The queues that this process has added to the list of those with failures. */
const listedQueues = memoizePer((_: Connection) => new Set<string>())

export async function recordFailure(
  job: JobContext,
  { reason, error, attempts, log }: FinalOutcome & { kind: 'failed' },
): Promise<void> {
  const { connection, envelope, queue: from, poll, malformed } = job
  const storage = await failureConnectionFor(connection, envelope)
  const stored = await writeUnlessNewer(storage, {
    connection: connection.name,
    queue: from,
    envelope: { ...envelope, ended: undefined },
    body: malformed?.body,
    reason,
    error,
    attempts,
    log,
    failedAt: await storage.exactNow(),
    requestId: poll.requestId,
    appVersion: connection.engine.appVersion,
    shard: Number.parseInt(envelope.id.slice(-1), 36) % SHARDS || undefined,
  })
  const { queue } = stored.record
  const listing = { partition: keys.failedQueues, sort: queue, value: toValue({}), version: 'listed' }
  await storage.store.put([...(listedQueues(storage).has(queue) ? [] : [listing]), ...indexItemsOf(stored)])
  listedQueues(storage).add(queue)
}

/** Notes that a failed job's work has been dispatched again under another id. */
export async function markReplayed({ storage, item, record: before }: StoredFailure, id: string): Promise<void> {
  const record = { ...before, replayed: { id, at: storage.now() } }
  // The version stays, so that a retry which is under way still removes the record.
  const next = { value: toValue(record), version: item.version }
  const { swapped } = await storage.store.swap(keys.failed(record.envelope.id), item.version, next)
  if (swapped) await storage.store.put(indexItemsOf({ storage, item, record }))
}

/** The failure that is recorded under this job's id. It may be from before or after a manual retry. */
export async function recordedFailure({ connection, envelope }: JobContext): Promise<StoredFailure | undefined> {
  if (connection.engine.config.failed === false) return undefined
  const storage = await failureConnectionFor(connection, envelope)
  const item = await getItem(storage, keys.failed(envelope.id))
  return item && { storage, item, record: fromValue(item) }
}

const failureConnectionFor = async (connection: Connection, { tenant }: Envelope) =>
  connection.engine.failedName ? connection.engine.connection(connection.engine.failedName, tenant) : connection

/**
 * Writes the record, unless there is one from the same or a later manual retry. Resolves with the one that is stored.
 */
async function writeUnlessNewer(storage: Connection, record: FailedRecord): Promise<StoredFailure> {
  const key = keys.failed(record.envelope.id)
  const next = { value: toValue(record), version: storage.engine.newId() }
  let earlier: FailedRecord | undefined
  const item = (await changeItem(storage, key, undefined, (current) => {
    earlier = current && fromValue(current)
    return earlier && (earlier.envelope.generation ?? 0) >= (record.envelope.generation ?? 0) ? 'leave' : next
  })) as Item
  if (earlier && item.version !== next.version) return { storage, item, record: earlier }
  if (earlier) await storage.store.delete(indexKeysOf({ storage, record: earlier }))
  return { storage, item, record }
}

function summaryOf(record: FailedRecord, size: number): FailureSummary {
  const { connection, queue, envelope, reason, attempts, failedAt } = record
  const stored = record.error.sealed ? HIDDEN_ERROR : (record.error.data as StoredError)
  const error = { name: stored.name, message: withCauses(stored).slice(0, SUMMARY_MESSAGE_LENGTH) }
  const { id, job, tenant, batch } = envelope
  const replayedAs = record.replayed?.id
  return { id, job, connection, queue, tenant, batchId: batch?.id, reason, error, attempts, failedAt, size, replayedAs }
}

/** Removes records, but not one that has been replaced since it was read: that job has failed again. */
export async function removeRecords(records: readonly StoredFailure[]): Promise<void> {
  await Promise.all(
    records.map(async ({ storage, item, record }) => {
      await storage.store.swap(keys.failed(record.envelope.id), item.version, undefined)
      await storage.store.delete(indexKeysOf({ storage, record }))
    }),
  )
}

/** A worker may have died while it recorded this job's failure. The job has then failed, and must not run again. */
export async function adoptRecordedFailure(job: JobContext): Promise<void> {
  // A store for failed jobs that cannot be reached must not hold up a job that may never need it.
  const { record } = (await within({}, () => recordedFailure(job)).catch(() => undefined)) ?? {}
  if (record && lifeOf(record.envelope) === lifeOf(job.envelope))
    job.carry({ ended: { kind: 'failed', reason: record.reason, error: record.error, attempts: record.attempts } })
}

export const queuesWithFailures = async ({ store }: Connection): Promise<string[]> =>
  (await readAll(store, keys.failedQueues)).map(({ sort }) => sort as string)

/** The whole index of failures. */
export const failedPartitions = async (connection: Connection): Promise<Partition<FailureSummary>[]> =>
  (await queuesWithFailures(connection)).flatMap(keys.failedIn)
