import {
  type FailedRecord,
  type FailureSummary,
  failedPartitions,
  indexKeyOf,
  keys,
  type StoredFailure,
} from '../../features/failed/records.ts'
import { isVisible } from '../../runtime/context.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { entryKeys } from '../../store/indexes.ts'
import { sortable } from '../../store/keys.ts'
import { fromValue } from '../../store/records.ts'
import { billedBytes, isMetered, scan } from '../../store/scan.ts'
import { nextTurn } from '../../support/clock.ts'
import { normalizeId } from '../../support/ids.ts'
import { inPages, merge } from '../../support/streams.ts'
import { ownPartitions } from '../indexes.ts'
import { errorPattern, groupIdOf } from './error-pattern.ts'

/** Selects failed jobs. A job must match every field that is given. */
export interface FailureFilter {
  /** Only jobs from this queue. */
  queue?: string | undefined
  /** Only jobs with this name. */
  job?: string | undefined
  /** Text to find in the error's name, or in the first 500 characters of its message and causes. Case is ignored. */
  error?: string | undefined
  /** Only one group of similar errors, by the group's id or full name. */
  group?: string | undefined
  /** Only jobs that failed at or after this time. */
  since?: Date | undefined
  /** Only jobs that failed before this time. */
  before?: Date | undefined
  /** Only jobs of this batch. */
  batchId?: string | undefined
}

/** The filters that only the dashboard has. */
export interface FailureSearch extends FailureFilter {
  /** A job's id, or text to find in its name or its error. */
  text?: string | undefined
  withoutReplayed?: boolean | undefined
}

/** An entry of the index. */
export interface Indexed {
  readonly storage: Connection
  readonly partition: string
  readonly sort: string
  readonly summary: FailureSummary
  /** The bytes that a metered store bills for reading the entry. */
  readonly bytes: number
}

/** The matches in one stretch of the index: as much as a single dashboard refresh may read. */
export interface Stretch {
  matches: Indexed[]
  /** How many of the current tenant's failures were looked at. */
  scanned: number
  /** Where to go on from, if the index has more. */
  cursor: string | undefined
}

interface SearchOptions {
  oldestFirst?: boolean
  below?: string | undefined
  /** How many entries to read at a time from a store, over all its queues. */
  readAhead?: number
}

/** DynamoDB bills each request for at least 4 KB, which is about this many entries. */
const MIN_PAGE = 10
const RECORDS_AT_ONCE = 100
/** A retry copies a job's data several times, so a page takes far more memory than this. */
const BYTES_AT_ONCE = 2_000_000
/** 56 read units on DynamoDB. */
const METERED_STRETCH_BYTES = 224 * 1024
const UNMETERED_STRETCH_BYTES = 16 * 1024 * 1024

/** The connections that keep failed jobs. */
export function failureStores(engine: Engine): Promise<Connection[]> {
  return engine.failedName ? engine.everyTenantOf(engine.failedName) : engine.searchScope()
}

/** The failures that the current tenant may see, newest first by default. It reads only the index. */
export async function* searchFailures(
  engine: Engine,
  filter: FailureSearch = {},
  options: SearchOptions = {},
): AsyncGenerator<Indexed> {
  for await (const entry of readIndex(await failureStores(engine), filter, options)) {
    if (isInScope(entry) && matches(entry.summary, filter)) yield entry
  }
}

/** Like `searchFailures`, but it stops after `limit` matches, or when it has used up its budget of bytes. */
export async function searchStretch(
  engine: Engine,
  filter: FailureSearch,
  { below, limit = Infinity }: { below?: string | undefined; limit?: number } = {},
): Promise<Stretch> {
  const stores = await failureStores(engine)
  const metered = stores.some(isMetered)
  let budget = metered ? METERED_STRETCH_BYTES : UNMETERED_STRETCH_BYTES
  const stretch: Stretch = { matches: [], scanned: 0, cursor: undefined }
  for await (const entry of readIndex(stores, filter, { below, ...(metered && { readAhead: 100 }) })) {
    if (budget <= 0 || stretch.matches.length === limit) return stretch
    budget -= entry.bytes
    stretch.cursor = entry.sort
    if (!isInScope(entry)) continue
    stretch.scanned++
    if (matches(entry.summary, filter)) stretch.matches.push(entry)
  }
  return { ...stretch, cursor: undefined }
}

/** The entries that the current tenant may see, within the filter's queue and times. */
function readIndex(stores: readonly Connection[], filter: FailureFilter, options: SearchOptions) {
  const { oldestFirst = false, below = filter.before && sortable(+filter.before), readAhead } = options
  const range = { descending: !oldestFirst, above: filter.since && sortable(+filter.since), below }
  async function* readFrom(storage: Connection): AsyncGenerator<Indexed> {
    const partitions = await partitionsOf(storage, filter.queue)
    const pageSize =
      readAhead === undefined ? {} : { limit: Math.max(MIN_PAGE, Math.ceil(readAhead / partitions.length)) }
    for await (const items of scan(storage.store, partitions, { ...range, ...pageSize })) {
      for (const item of items) {
        yield {
          storage,
          partition: item.partition,
          sort: item.sort as string,
          summary: fromValue(item),
          bytes: billedBytes(item),
        }
      }
      // SQLite answers without a turn of the event loop, so a long search would hold up the whole process.
      if (items.length > RECORDS_AT_ONCE) await nextTurn(storage.clock)
    }
  }
  return merge(stores.map(readFrom), (a, b) => a.sort < b.sort === oldestFirst)
}

const partitionsOf = async (storage: Connection, queue: string | undefined) =>
  ownPartitions(storage, 'failures', queue === undefined ? await failedPartitions(storage) : keys.failedIn(queue))

const isInScope = ({ storage, summary }: Indexed) =>
  storage.engine.covers(summary.connection) && isVisible(summary.tenant)

const normalized = (text: string) => text.trim().toLowerCase()

const matches = ({ id, job, error, batchId, replayedAs }: FailureSummary, filter: FailureSearch) =>
  !(filter.withoutReplayed && replayedAs) &&
  (filter.text === undefined ||
    normalizeId(filter.text) === id ||
    normalized(job).includes(normalized(filter.text)) ||
    mentions(error, normalized(filter.text))) &&
  (filter.job === undefined || normalized(filter.job) === normalized(job)) &&
  (filter.batchId === undefined || normalizeId(filter.batchId) === batchId) &&
  (filter.error === undefined || mentions(error, normalized(filter.error))) &&
  (filter.group === undefined || isGroup(errorPattern(error), filter.group))

const mentions = (error: FailureSummary['error'], text: string) =>
  normalized(`${error.name}: ${error.message}`).includes(text) || normalized(errorPattern(error)).includes(text)

const isGroup = (pattern: string, group: string) => pattern === group.trim() || groupIdOf(pattern) === normalized(group)

/** Loads the records of index entries, a page at a time. An entry whose record is gone is deleted. */
export async function* recordsOf(entries: AsyncIterable<Indexed>): AsyncGenerator<StoredFailure[]> {
  const weightOf = ({ summary }: Indexed) => Math.max(1 / RECORDS_AT_ONCE, summary.size / BYTES_AT_ONCE)
  for await (const page of inPages(entries, weightOf)) {
    yield (await Promise.all(page.map(recordOf))).filter((stored) => stored !== undefined)
  }
}

export async function recordOf({ storage, partition, sort, summary }: Indexed): Promise<StoredFailure | undefined> {
  const stored = await readRecord(storage, summary.id)
  if (stored && indexKeyOf(stored.record).sort === sort) return stored
  await storage.store.delete(entryKeys(storage, summary.tenant, { partition, sort }))
  return undefined
}

async function readRecord(storage: Connection, id: string): Promise<StoredFailure | undefined> {
  const [item] = await storage.store.get([keys.failed(id)])
  return item && { storage, item, record: fromValue<FailedRecord>(item) }
}

export async function findRecord(engine: Engine, id: string): Promise<StoredFailure | undefined> {
  for (const storage of await failureStores(engine)) {
    const stored = await readRecord(storage, normalizeId(id))
    if (stored) return isVisible(stored.record.envelope.tenant) ? stored : undefined
  }
  return undefined
}
