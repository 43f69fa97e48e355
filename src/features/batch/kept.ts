import { enqueueAll } from '../../delivery/follow-up.ts'
import { JobContext } from '../../delivery/job-context.ts'
import { nextGeneration } from '../../delivery/next-generation.ts'
import type { Envelope, Member } from '../../model/envelope.ts'
import { isKeptWithBatch } from '../../model/outcome.ts'
import { withFields } from '../../model/outgoing.ts'
import { readHeader } from '../../store/batch-header.ts'
import type { Partition, TypedItem } from '../../store/keys.ts'
import { fromValue, toValue } from '../../store/records.ts'
import { scan } from '../../store/scan.ts'
import { mapLimited, numbers } from '../../support/collections.ts'
import { retireLinks } from '../chain/pages.ts'
import { expireResults } from '../steps/results.ts'
import { reopened } from '../tracking/state.ts'
import { changeOwnState } from '../tracking/store.ts'
import { cancelBatch } from './header.ts'
import { keys } from './keys.ts'
import { type BatchRef, Shard } from './shard.ts'

// Members that are skipped because another has failed are kept, until the batch is retried, cancelled or pruned.

export type KeptMember = TypedItem<{ queue: string; envelope: Envelope }>

/** The members of a large batch are skipped faster than one partition of DynamoDB can store them. */
const PARTITIONS = 8
const AT_ONCE = 50

const partitionOf = (id: string, index: number): Partition<{ queue: string; envelope: Envelope }> =>
  `batch/${id}/kept/${index % PARTITIONS}`

export const keptMembers = ({ connection, id }: BatchRef): AsyncGenerator<KeptMember[]> =>
  scan(
    connection.store,
    numbers(0, PARTITIONS).map((index) => partitionOf(id, index)),
    { limit: 100 },
  )

/** The header is read after the write. So a retry or a cancel either finds these members, or is seen here. */
export async function keepMembers(batch: BatchRef, jobs: readonly JobContext[]): Promise<void> {
  if (jobs.length === 0) return
  const { connection, id } = batch
  const items = jobs.map(({ queue, envelope: { ended, ...envelope } }) => {
    const { shard, index } = envelope.batch as Member
    // A duplicate that has run no step must not replace the delivery that knows of some.
    const [partition, sort] = [partitionOf(id, index), `${shard}/${index}${envelope.stepped ? '/stepped' : ''}`]
    return { partition, sort, value: toValue({ queue, envelope }), version: connection.engine.newId() }
  })
  // Two deliveries of one member may end together.
  const kept = [...new Map(items.map((item) => [item.sort, item])).values()]
  await connection.store.put(kept)
  const header = await readHeader(connection, id)
  if (header && header.cancelledAt === undefined) await sendAgain(batch, kept)
  else if (!header?.isHalted) await discard(batch, kept)
}

/** Each item is deleted only after its job was sent, and a job that is sent twice runs once. */
export async function sendAgain(batch: BatchRef, items: readonly KeptMember[]): Promise<void> {
  const { connection } = batch
  const now = await connection.exactNow()
  const jobs = (await withoutEnded(batch, items)).map((item) =>
    withFields(nextGeneration(fromValue(item), now), { revived: 'resumed' }),
  )
  await mapLimited(jobs, AT_ONCE, async ({ envelope }) => {
    if (!envelope.tracking) return
    await changeOwnState(connection, envelope.id, (state) =>
      isKeptWithBatch(state.outcome) && (state.envelope.generation ?? 0) < (envelope.generation ?? 0)
        ? reopened(state, envelope)
        : undefined,
    )
  })
  await enqueueAll(connection, jobs)
  // If the batch has been halted again, a member may already have been kept anew.
  await mapLimited(items, AT_ONCE, ({ partition, sort, version }) =>
    connection.store.swap({ partition, sort }, version, undefined),
  )
}

/** Leaves out the members that have run, since what was kept may have been only a second delivery of one. */
async function withoutEnded({ connection, id }: BatchRef, items: readonly KeptMember[]): Promise<KeptMember[]> {
  const placeOf = ({ sort = '' }: KeptMember) => sort.split('/') as [shard: string, index: string]
  const names = [...new Set(items.map((item) => placeOf(item)[0]))]
  const stored = await connection.store.get(names.map((sort) => ({ partition: keys.shards(id), sort })))
  const shards = new Map(names.map((name, position) => [name, new Shard(name, stored[position]?.sets ?? {})]))
  return items.filter((item) => {
    const [name, index] = placeOf(item)
    return !['ok', 'failed'].some((set) => shards.get(name)?.has(set, index))
  })
}

export async function cancelForGood(batch: BatchRef): Promise<void> {
  await cancelBatch(batch.connection, batch.id)
  await discardKept(batch)
}

export async function discardKept(batch: BatchRef): Promise<void> {
  for await (const items of keptMembers(batch)) await discard(batch, items)
}

async function discard({ connection }: BatchRef, items: readonly KeptMember[]): Promise<void> {
  await mapLimited(items, AT_ONCE, async (item) => {
    const { queue, envelope } = fromValue(item)
    const job = new JobContext({ connection }, queue, envelope)
    if (envelope.stepped) await expireResults(job)
    if (envelope.storedLinks) await retireLinks(job, envelope.storedLinks)
  })
  await connection.store.delete(items)
}
