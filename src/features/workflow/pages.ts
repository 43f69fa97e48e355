import type { JobState } from '../../model/job-state.ts'
import type { OperationResult, StoredAt } from '../../model/wake.ts'
import type { Connection } from '../../runtime/engine.ts'
import { keyOf, sortable, timeIn } from '../../store/keys.ts'
import { hasBudget, withinBudget } from '../../store/read-budget.ts'
import { FORMAT_3, fromValue, getItem, toValue } from '../../store/records.ts'
import { isMetered, scan } from '../../store/scan.ts'
import { BoundedCache } from '../../support/bounded-cache.ts'
import { chunk } from '../../support/collections.ts'
import { digest } from '../../support/ids.ts'
import { memoizePer } from '../../support/memoize.ts'
import { type LogEntry, runOf, withRun } from './entries.ts'

// What a run keeps outside its record: the older entries of its log, and its large results. Neither ever changes.

/** DynamoDB bills a write by the KB. The margin is for the item's key, and for what the next write adds. */
const UNIT_BYTES = 1024
const MARGIN_BYTES = 150
/** A page that would save less than this costs more than it saves. */
const MIN_PAGE_BYTES = 120
const MAX_TAIL_BYTES = 2000
const MAX_PAGE_ENTRIES = 100
const MAX_INLINE_RESULT = 500
/** How much of these a process keeps for each connection, so that a replay reads only what is new. */
const CACHE_BYTES = 32 * 1024 * 1024

type Content = Pick<OperationResult, 'value' | 'error'>

interface Paged {
  readonly entries: readonly LogEntry[]
  readonly bytes: number
  /** The pages that begin before this entry have been read. */
  readonly readUpTo: number
}

const cacheOn = memoizePer((_: Connection) => new BoundedCache<Paged | Content>(CACHE_BYTES))

/** The sort keys of pages are numbers. The run's other items sort after them. */
export const partitionOf = (runId: string): string => `workflow/${runId}`

/** Whether to move the record's entries to a page. `willGrow` says that more writes of the record will follow. */
export function needsPage(connection: Connection, state: JobState, willGrow: boolean): boolean {
  const tailBytes = JSON.stringify(runOf(state).tail ?? []).length
  if (tailBytes >= MAX_TAIL_BYTES) return true
  if (!willGrow || tailBytes < MIN_PAGE_BYTES || !isMetered(connection)) return false
  const bytes = JSON.stringify(state).length + MARGIN_BYTES
  return Math.ceil(bytes / UNIT_BYTES) > Math.ceil((bytes - tailBytes) / UNIT_BYTES)
}

/** The entries that have left the record, in order. */
export async function readPages(connection: Connection, runId: string, paged = 0): Promise<readonly LogEntry[]> {
  if (paged === 0) return []
  const cached = cacheOn(connection).get(runId) as Paged | undefined
  if (cached && cached.entries.length >= paged) return cached.entries.slice(0, paged)
  const entries = [...(cached?.entries ?? [])]
  let { bytes, readUpTo } = cached ?? { bytes: 0, readUpTo: 0 }
  // Under a budget a long log is read in stretches, and the next caller goes on from those that are cached.
  const stretch = hasBudget(connection) ? MAX_PAGE_ENTRIES : Infinity
  while (readUpTo < paged) {
    const end = Math.min(paged, readUpTo + stretch)
    const range = { above: readUpTo > 0 ? sortable(readUpTo - 1) : undefined, below: sortable(end) }
    const read = () => Array.fromAsync(scan<Pick<Paged, 'entries'>>(connection.store, [partitionOf(runId)], range))
    // A worker may have written a page and died before it could drop those entries from the record, so pages may overlap.
    for (const item of (await withinBudget(connection, read)).flat()) {
      const start = timeIn(item.sort)
      if (start > entries.length) continue
      entries.push(...fromValue(item).entries.slice(entries.length - start, paged - start))
      bytes += item.value.length
    }
    if (entries.length < end) throw new Error(`Part of the log of the workflow ${runId} is missing from the store.`)
    readUpTo = end
    cacheOn(connection).set(runId, { entries, bytes, readUpTo }, bytes)
  }
  return entries
}

/** Copies entries to pages. A page is named by its first and last entry, so a stale worker can only write the same one. */
export async function writePages(
  { store }: Connection,
  runId: string,
  from: number,
  entries: readonly LogEntry[],
): Promise<void> {
  const pages = chunk(entries, MAX_PAGE_ENTRIES).map((own, index) => ({
    partition: partitionOf(runId),
    sort: `${sortable(from + index * MAX_PAGE_ENTRIES)}/${own.length}`,
    value: toValue({ entries: own }, FORMAT_3),
    version: 'page',
  }))
  if (pages.length > 0) await store.put(pages)
}

/** Drops the entries that are in pages from the record. */
export function withPagesUpTo(state: JobState, end: number): JobState {
  const { paged = 0, tail = [] } = runOf(state)
  return end > paged ? withRun(state, { paged: end, tail: tail.slice(end - paged) }) : state
}

/** Moves a large value or error to an item of its own, which is named by its content. */
export async function storeIfLarge(
  connection: Connection,
  runId: string,
  result: OperationResult,
  { partition, maxInline = MAX_INLINE_RESULT }: { partition?: string; maxInline?: number } = {},
): Promise<OperationResult> {
  const { value, error, ...rest } = result
  const text = toValue({ value, error })
  if (text.length <= maxInline) return result
  const stored: StoredAt = { partition, sort: `value/${digest(text)}`, isError: error && true }
  await connection.store.put([{ ...keyAt(runId, stored), value: text, version: 'value' }])
  return { ...rest, stored }
}

/** The result with its value or error, wherever that is. `isReplayed` says that it is worth caching. */
export async function withContent(
  connection: Connection,
  runId: string,
  result: OperationResult,
  isReplayed = false,
): Promise<OperationResult> {
  if (!result.stored) return result
  const key = keyAt(runId, result.stored)
  const name = `${key.partition} ${key.sort}`
  const cached = cacheOn(connection).get(name) as Content | undefined
  if (cached) return { ...result, ...cached }
  const item = await withinBudget(connection, () => getItem(connection, key))
  if (!item) throw new Error(`A result of the workflow ${runId} is missing from the store.`)
  const { value, error } = fromValue(item)
  if (isReplayed) cacheOn(connection).set(name, { value, error }, item.value.length)
  return { ...result, value, error }
}

const keyAt = (runId: string, { partition = partitionOf(runId), sort }: StoredAt) => keyOf<Content>(partition, sort)
