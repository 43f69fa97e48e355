import { keys, queuesWithFailures } from '../../features/failed/records.ts'
import { currentTenant } from '../../runtime/context.ts'
import type { Engine } from '../../runtime/engine.ts'
import { isMetered } from '../../store/scan.ts'
import { type Count, countItems, sumCounts } from '../../telemetry/counts.ts'
import { failureStores, searchFailures, searchStretch } from '../failed/search.ts'

export interface FailureCount extends Count {
  connection: string
  queue: string
}

/** How many failed jobs each queue has. A queue may have several entries, which add up. */
export async function countFailures(engine: Engine, cheaply: boolean): Promise<FailureCount[]> {
  const stores = await failureStores(engine)
  const tenant = currentTenant()
  // Where an index mixes tenants or connections, its size alone does not give the answer.
  if (engine.failedName || stores.some((it) => tenant !== undefined && it.tenant !== tenant)) {
    return countEntries(engine, cheaply && stores.some(isMetered))
  }
  const counts: FailureCount[] = []
  for (const store of stores) {
    const queues = await queuesWithFailures(store)
    const byPartition = await countItems(store, queues.flatMap(keys.failedIn), cheaply)
    for (const queue of queues) {
      const count = sumCounts(keys.failedIn(queue).map((it) => byPartition.get(it)))
      if (count.count > 0) counts.push({ connection: store.name, queue, ...count })
    }
  }
  return counts
}

async function countEntries(engine: Engine, isBounded: boolean): Promise<FailureCount[]> {
  const stretch = isBounded ? await searchStretch(engine, {}) : undefined
  const counts = new Map<string, FailureCount>()
  for await (const { summary } of stretch?.matches ?? searchFailures(engine)) {
    const { connection, queue } = summary
    const name = `${queue} ${connection}`
    const count = (counts.get(name)?.count ?? 0) + 1
    counts.set(name, { connection, queue, count, atLeast: stretch?.cursor !== undefined })
  }
  return [...counts.values()]
}
