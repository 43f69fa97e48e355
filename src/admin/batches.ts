import { type Batch, loadBatch } from '../features/batch/batch.ts'
import { resumeBatch } from '../features/batch/header.ts'
import { discardKept, keptMembers, sendAgain } from '../features/batch/kept.ts'
import { keys } from '../features/batch/keys.ts'
import { HEADER_WAIT_MS } from '../features/batch/repair.ts'
import type { BatchRef } from '../features/batch/shard.ts'
import { isVisible } from '../runtime/context.ts'
import type { Connection, Engine } from '../runtime/engine.ts'
import { readHeader } from '../store/batch-header.ts'
import { copyKeys } from '../store/indexes.ts'
import { keyOf } from '../store/keys.ts'
import { read } from '../store/records.ts'
import { scan } from '../store/scan.ts'
import { mapLimited } from '../support/collections.ts'
import { timeOfId } from '../support/ids.ts'
import { cursorAt, placeOf } from './cursors.ts'
import { actAtRate, type BulkOptions, retryFailures } from './failed/retry.ts'
import type { FailureSearch } from './failed/search.ts'
import { ownPartitions } from './indexes.ts'

const READS_AT_ONCE = 10

async function* batchIds(connection: Connection, below?: string): AsyncGenerator<string> {
  for await (const items of scan(connection.store, await ownPartitions(connection, 'batches', [keys.batches]), {
    descending: true,
    below,
    limit: 100,
  })) {
    for (const item of items) yield item.sort as string
  }
}

/** Newest first. */
export async function listBatches(
  engine: Engine,
  { limit = 20, cursor }: { limit?: number; cursor?: string | undefined } = {},
): Promise<{ items: Batch[]; cursor: string | undefined }> {
  const found: BatchRef[] = []
  for (const connection of await engine.searchScope()) {
    const enough = found.length + limit + 1
    for await (const id of batchIds(connection, placeOf(cursor))) if (found.push({ connection, id }) === enough) break
  }
  const page = found.sort((a, b) => (a.id < b.id ? 1 : -1)).slice(0, limit)
  const items = (await mapLimited(page, READS_AT_ONCE, (batch) => loadBatch(batch))).filter((it) => it !== undefined)
  return { items, cursor: found.length > limit ? cursorAt(page.at(-1)?.id) : undefined }
}

async function locate(engine: Engine, id: string): Promise<BatchRef | undefined> {
  for (const connection of await engine.searchScope()) {
    const header = await readHeader(connection, id)
    if (header && isVisible(header.tenant)) return { connection, id }
  }
  return undefined
}

/** How many members were skipped because another failed, and wait for a retry. */
export async function countKept(engine: Engine, id: string): Promise<number> {
  const batch = await locate(engine, id)
  let count = 0
  if (batch) for await (const items of keptMembers(batch)) count += items.length
  return count
}

/** Retries a batch's failed members, and runs those that were skipped because of them. Resolves with the count. */
export async function retryBatch(
  engine: Engine,
  filter: Pick<FailureSearch, 'before' | 'withoutReplayed'> & { batchId: string },
  options: BulkOptions = {},
): Promise<number> {
  const batch = await locate(engine, filter.batchId)
  if (batch) await resumeBatch(batch.connection, batch.id)
  const failed = await retryFailures(engine, filter, options)
  if (!batch) return failed
  const onProgress = (done: number) => options.onProgress?.(failed + done)
  return (
    failed +
    (await actAtRate(engine, keptMembers(batch), (items) => sendAgain(batch, items).then(() => items.length), {
      ...options,
      onProgress,
    }))
  )
}

/** The ages at which batches are pruned, in milliseconds. A kind of batch whose age is not given is kept. */
export interface PruneAges {
  /** The time since a batch finished. */
  finishedMs?: number | undefined
  /** The time since an unfinished batch was created. After the prune its jobs still run, but its callbacks never do. */
  unfinishedMs?: number | undefined
  /**
   * The time since a batch was cancelled. It must also have finished, or its waiting jobs would run after the prune.
   */
  cancelledMs?: number | undefined
}

export async function pruneBatches(engine: Engine, ages: PruneAges): Promise<number> {
  let pruned = 0
  for (const connection of await engine.searchScope()) {
    const isOlder = (at: number | undefined, ageMs = Infinity) => at !== undefined && connection.now() - at >= ageMs
    for await (const id of batchIds(connection)) {
      const header = await readHeader(connection, id)
      const finishedAt = header?.sentAt?.finished
      const isDue =
        finishedAt === undefined
          ? isOlder(timeOfId(id), header ? ages.unfinishedMs : HEADER_WAIT_MS)
          : isOlder(finishedAt, ages.finishedMs) || isOlder(header?.cancelledAt, ages.cancelledMs)
      if (!isDue) continue
      await deleteBatch({ connection, id })
      pruned++
    }
  }
  return pruned
}

/** The index entry is deleted last, so that the next prune finishes a delete that was interrupted. */
export async function deleteBatch({ connection, id }: BatchRef): Promise<void> {
  const { store } = connection
  const entry = keyOf(keys.batches, id)
  await store.delete((await store.get([keys.batch(id)])).filter((item) => item !== undefined))
  await discardKept({ connection, id })
  for await (const items of scan(store, [keys.shards(id), keys.manifests(id)])) await store.delete(items)
  for (const key of [...copyKeys(connection, (await read(connection, entry))?.tenant, entry), entry])
    await store.delete([key])
}
