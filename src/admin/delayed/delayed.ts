import type { Parked } from '../../delivery/parked.ts'
import { droppedQueues } from '../../delivery/parking-queues.ts'
import { canBeWithdrawn, parkedIn, parksJobs, UNDATED } from '../../delivery/send.ts'
import type { RangeOptions } from '../../drivers/contract.ts'
import { peek } from '../../model/envelope.ts'
import { currentTenant, isVisible } from '../../runtime/context.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { connectionsWith, queuesOf, workerConnections } from '../../runtime/queues.ts'
import { sharesStore, tenantPartition } from '../../store/indexes.ts'
import { sortable, type TypedItem, tenantPart, timeIn } from '../../store/keys.ts'
import { fromValue } from '../../store/records.ts'
import { scan } from '../../store/scan.ts'
import { UsageError } from '../../support/errors.ts'
import { merge } from '../../support/streams.ts'
import { migrate } from '../indexes.ts'

export interface DelayedJob {
  id: string
  job: string
  connection: string
  queue: string
  tenant: string | undefined
  dueAt: Date
  /** The number of its next attempt. */
  attempt: number
  /** A job that has started once, or belongs to a batch, cannot be cancelled. */
  cancellable: boolean
}

type WithEnvelope = DelayedJob & Parked

const PAGE = 200

/** Lists delayed jobs, soonest first. On SQS it lists only those parked in the store, as SQS hides delayed messages. */
export async function* delayedJobs(engine: Engine, queue?: string): AsyncGenerator<DelayedJob> {
  const streams: AsyncIterable<WithEnvelope>[] = []
  for (const connection of await workerConnections(engine)) {
    for (const name of await droppedQueues(connection))
      if (name === (queue ?? name)) streams.push(inStore(connection, name, PAGE, 0))
  }
  // An unknown queue is an error, unless it was removed from the config and still has parked jobs.
  const connections = await connectionsWith(engine, queue).catch((error: unknown) => {
    if (streams.length === 0 || !(error instanceof UsageError)) throw error
    return []
  })
  for (const connection of connections) {
    for (const name of queue === undefined ? await queuesOf(connection) : [queue])
      streams.push(delayedIn(connection, name))
  }
  for await (const { envelope: _, bodyLength: __, ...job } of merge(streams, isSooner)) yield job
}

const isSooner = (a: DelayedJob, b: DelayedJob) => a.dueAt < b.dueAt

/** The current tenant's delayed jobs in one queue. With `from`, jobs that are due before that time may be left out. */
export const delayedIn = (connection: Connection, queue: string, pageSize = PAGE, from = 0) =>
  merge([delayedInTransport(connection, queue, pageSize), inStore(connection, queue, pageSize, from)], isSooner)

export async function* delayedInTransport(
  connection: Connection,
  queue: string,
  pageSize = PAGE,
): AsyncGenerator<WithEnvelope> {
  const tenant = currentTenant()
  const group = sharesStore(connection, tenant) ? tenantPart(tenant) : undefined
  let cursor: string | undefined
  do {
    const page = await connection.transport.delayed?.list(queue, pageSize, cursor, group)
    for (const { body, dueAt } of page?.items ?? []) {
      const envelope = peek(body)
      if (envelope && isVisible(envelope.tenant)) yield describe(connection, queue, { envelope }, dueAt)
    }
    cursor = page?.cursor
  } while (cursor !== undefined)
}

async function* inStore(
  connection: Connection,
  queue: string,
  limit: number,
  from: number,
): AsyncGenerator<WithEnvelope> {
  if (connection.canHave(queue) && !parksJobs(connection, queue)) return
  const range = { limit, above: sortable(from), below: UNDATED }
  const tenant = currentTenant()
  const pages = sharesStore(connection, tenant)
    ? parkedBy(tenant, connection, queue, range)
    : scan(connection.store, parkedIn(queue).partitions, range)
  for await (const items of pages) {
    for (const item of items) yield describe(connection, queue, fromValue(item), timeIn(item.sort))
  }
}

async function* parkedBy(tenant: string, connection: Connection, queue: string, range: RangeOptions) {
  const { partitions } = parkedIn(queue)
  await migrate(connection, `parked/${queue}`)
  const shared = new Map(partitions.map((it) => [tenantPartition(tenant, it), it]))
  // DynamoDB bills for the expired pointers that a range passes over.
  const above = sortable(Math.max(timeIn(range.above), connection.now()))
  for await (const pointers of scan(connection.store, [...shared.keys()], { ...range, above })) {
    const keys = pointers.map(({ partition, sort }) => ({ partition: shared.get(partition) as string, sort }))
    yield (await connection.store.get(keys)).filter((item): item is TypedItem<Parked> => item !== undefined)
  }
}

function describe({ name }: Connection, queue: string, { envelope, bodyLength }: Parked, dueAt: number): WithEnvelope {
  const { id, job, tenant, attempts = 0 } = envelope
  return {
    id,
    job,
    connection: name,
    queue,
    tenant,
    dueAt: new Date(dueAt),
    attempt: attempts + 1,
    cancellable: canBeWithdrawn(envelope),
    envelope,
    bodyLength,
  }
}
