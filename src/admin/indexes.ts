import { type IndexName, reindex, reindexTask } from '../executor/reindex.ts'
import { leaveToTick } from '../executor/shard-run.ts'
import { contextValue, currentTenant, within } from '../runtime/context.ts'
import type { Connection } from '../runtime/engine.ts'
import { sharesStore, tenantPartition } from '../store/indexes.ts'
import type { Partition } from '../store/keys.ts'
import { read } from '../store/records.ts'
import { backlogKey, lagOn } from '../telemetry/backlog.ts'
import { sharedReading } from './status/readings.ts'

const PAUSE_MS = 60_000
const ENTRIES_IN_A_REFRESH = 10

const mayBePartial = contextValue<true>('mayBePartial')

/** Runs a refresh of the dashboard. Its lists do not wait for a long migration, and leave that to the tick. */
export const withPartialIndexes = <Result>(work: () => Result): Result => mayBePartial.run(true, work)

/** Whether a refresh's lists may lack what an earlier release stored. */
export const isIndexing = async (connections: readonly Connection[]): Promise<boolean> =>
  (await lagOn(connections)).some(({ task }) => task === reindexTask.name)

/** The current tenant's own copy of some partitions of an index, if it has one. */
export async function ownPartitions<Entry>(
  connection: Connection,
  index: IndexName,
  partitions: readonly Partition<Entry>[],
): Promise<readonly Partition<Entry>[]> {
  const tenant = currentTenant()
  if (!sharesStore(connection, tenant)) return partitions
  await migrate(connection, index)
  return partitions.map((partition) => tenantPartition(tenant, partition))
}

/** Brings an index up to date with what earlier formats have written. */
export function migrate(connection: Connection, index: IndexName): Promise<unknown> {
  const isPartial = mayBePartial.get()
  const name = `migrate ${index} ${connection.name} ${connection.tenant} ${isPartial}`
  const goOn = (): Promise<unknown> => (isPartial ? begin(connection, index) : reindex(connection, index))
  return within({}, () => sharedReading(connection.engine, name, PAUSE_MS, goOn))
}

async function begin(connection: Connection, index: IndexName): Promise<void> {
  const shard = { task: reindexTask.name, shard: index }
  if (await read(connection, backlogKey(shard))) return
  if (!(await reindex(connection, index, ENTRIES_IN_A_REFRESH))) await leaveToTick(connection, shard)
}
