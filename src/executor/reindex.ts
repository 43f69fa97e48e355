import { type Parked, parkedPointers } from '../delivery/parked.ts'
import { parkedIn, UNDATED } from '../delivery/send.ts'
import type { Task } from '../delivery/task.ts'
import type { Content, Item, Key } from '../drivers/contract.ts'
import { keys as batchKeys } from '../features/batch/keys.ts'
import { failedPartitions } from '../features/failed/records.ts'
import { byTime } from '../features/tracking/keys.ts'
import { indexItems } from '../features/tracking/listing.ts'
import { readListed } from '../features/tracking/store.ts'
import type { Connection } from '../runtime/engine.ts'
import { copyKeys, WITH_COPIES } from '../store/indexes.ts'
import { keyOf } from '../store/keys.ts'
import { fromValue, read, toValue } from '../store/records.ts'
import { scan } from '../store/scan.ts'
import { mapLimited } from '../support/collections.ts'

// Formats 1 and 2 listed nothing for its tenant, and no job by its state. This adds what their entries lack.

export type IndexName = 'jobs' | 'failures' | 'batches' | `parked/${string}`

/** An index of all tenants' entries. */
interface Index {
  readonly partitions: readonly string[]
  /** The end of the index, if its partitions also hold other items. */
  readonly below?: string
  /** What today's format would have written beside an entry of an earlier one. */
  missingFor(entry: Item): (Key & Content)[] | Promise<(Key & Content)[]>
}

/** A migration pauses after this many entries in a row that needed none. */
const CURRENT_IN_A_ROW = 50
const ENTRIES_IN_A_TURN = 500
const AT_ONCE = 25

/** It has work only after a list has left a note of an index that is behind. The shard is that index. */
export const reindexTask: Task = {
  name: 'indexes',
  shards: () => [],
  work: async ({ connection, shard }) =>
    (await reindex(connection, shard as IndexName, ENTRIES_IN_A_TURN)) ? undefined : { cursor: undefined },
}

/**
 * Completes up to `max` entries, oldest first, from where the last call stopped. Resolves with whether it has caught
 * up. It is never marked as done, because producers are upgraded after workers, and add such entries until then.
 */
export async function reindex(connection: Connection, name: IndexName, max = Infinity): Promise<boolean> {
  const { store } = connection
  const { partitions, below, missingFor } = await indexNamed(connection, name)
  const progress = keyOf<{ upTo: string }>(`migrated/${name}`)
  const above = (await read(connection, progress))?.upTo
  const limit = Math.ceil((2 * CURRENT_IN_A_ROW) / partitions.length)
  let [left, inARow] = [max, 0]
  for await (const entries of scan(store, partitions, { above, below, limit })) {
    const earlier = entries.filter(({ version }) => !version.startsWith(WITH_COPIES)).slice(0, left)
    const missing = (await mapLimited(earlier, AT_ONCE, async (entry) => missingFor(entry))).flat()
    if (missing.length > 0) await store.put(missing)
    left -= earlier.length
    const upTo = (left > 0 ? entries : earlier).at(-1)?.sort
    await store.put([{ ...progress, value: toValue({ upTo }), version: 'progress' }])
    if (left === 0) return false
    inARow = earlier.length > 0 ? 0 : inARow + entries.length
    if (inARow >= CURRENT_IN_A_ROW) break
  }
  return true
}

async function indexNamed(connection: Connection, name: IndexName): Promise<Index> {
  const plainCopies = (entry: Item) =>
    copyKeys(connection, fromValue<{ tenant?: string }>(entry).tenant, entry).map((key) => ({
      ...key,
      value: entry.value,
      version: WITH_COPIES,
    }))
  switch (name) {
    case 'jobs':
      return { partitions: byTime.partitions, missingFor: (entry) => missingForJob(connection, entry) }
    case 'failures':
      return { partitions: await failedPartitions(connection), missingFor: plainCopies }
    case 'batches':
      return { partitions: [batchKeys.batches], missingFor: plainCopies }
    default:
      return {
        partitions: parkedIn(name.slice('parked/'.length)).partitions,
        below: UNDATED,
        missingFor: (entry) => parkedPointers(connection, fromValue<Parked>(entry).envelope, entry),
      }
  }
}

async function missingForJob(connection: Connection, { sort = '' }: Item): Promise<(Key & Content)[]> {
  const state = await readListed(connection, sort)
  return state && (state.envelope.tenant !== undefined || !['completed', 'cancelled'].includes(state.status))
    ? indexItems(connection, state)
    : []
}
