import type { Item } from '../drivers/contract.ts'
import type { Connection, Engine } from '../runtime/engine.ts'
import { queuesOf } from '../runtime/queues.ts'
import { sortable, timeIn } from '../store/keys.ts'
import { scan } from '../store/scan.ts'
import { memoizePer } from '../support/memoize.ts'
import { take } from '../support/streams.ts'
import { deleteBodies, type LoadedJob, type ParkedPage, parkedPages } from './parked.ts'
import { listParkingQueue, parkingQueues } from './parking-queues.ts'
import { Semaphore } from './semaphore.ts'
import { parkedIn, parksJobs, toMessage } from './send.ts'
import type { Task, Turn } from './task.ts'

const PAGE = 500
/** How much of jobs' data a process sends at once, over all its shards, queues and tenants. Sending copies it often. */
const MAX_SENDING_LENGTH = 2_000_000
/** A job that this config does not know may belong to another config on the same store, which gets this long to send it. */
const UNKNOWN_JOB_WAIT_MS = 3_600_000

const sendingIn = memoizePer((engine: Engine) => new Semaphore(engine.clock, MAX_SENDING_LENGTH))

/**
 * Sends the parked jobs that the transport can now hold, each with the rest of its delay. A shard is named
 * `NUMBER QUEUE`. An ordered queue is the one shard `all QUEUE`, since its jobs must be sent in order.
 */
export const unparkTask: Task = {
  name: 'delayed jobs',

  async shards(connection) {
    const current = (await queuesOf(connection)).filter((queue) => parksJobs(connection, queue))
    if (current.length === 0) return []
    const listed = await parkingQueues(connection)
    const unlisted = current.filter((queue) => !listed.includes(queue))
    const found = await Promise.all(unlisted.map((queue) => listIfUsed(connection, queue)))
    return [...listed, ...unlisted.filter((_, index) => found[index])].flatMap((queue) =>
      connection.canHave(queue) && !connection.transport.capabilities(queue).ordered
        ? parkedIn(queue).partitions.map((_, index) => `${index} ${queue}`)
        : `all ${queue}`,
    )
  },

  hasWork: async (turn) => (await readDue(turn, 1)).entries.length > 0,

  async work(turn) {
    const { connection, signal, guard } = turn
    const { queue, leadMs, entries } = await readDue(turn, PAGE)
    let { cursor } = turn
    if (entries.length === 0) return undefined
    // The index takes only so many deletes a second, so the next page is sent meanwhile.
    let deleting: Promise<unknown> | undefined
    for await (const page of parkedPages(connection, entries)) {
      const sent: Item[] = []
      await guard(sendPage(turn, queue, page).then((left) => sent.push(...left)))
      await deleting
      deleting = guard(connection.store.delete(sent))
      cursor = page.lastSort
      if (signal?.aborted) break
    }
    await deleting
    const [next] = (await readDue({ ...turn, cursor }, 1)).entries
    return next && { cursor, dueAt: timeIn(next.sort) - leadMs }
  },
}

async function readDue({ connection, shard, cursor }: Turn, limit: number) {
  const [number, queue] = shard.split(' ') as [string, string]
  const partitions = parkedIn(queue).partitions.filter((_, index) => number === 'all' || number === String(index))
  // A dropped queue's jobs wait until they are due, so that a config which still has the queue gets to them first.
  const leadMs = connection.canHave(queue) ? connection.transport.capabilities(queue).maxDelayMs : 0
  const below = sortable((await connection.exactNow()) + leadMs + 1)
  const [entries = []] = await take(scan(connection.store, partitions, { above: cursor, below, limit }), 1)
  return { queue, leadMs, entries }
}

/** Jobs that were parked in format 1 did not list their queue. Resolves with whether it has any. */
async function listIfUsed(connection: Connection, queue: string): Promise<boolean> {
  const isUsed = (await take(scan(connection.store, parkedIn(queue).partitions, { limit: 1 }), 1)).length > 0
  if (isUsed) await listParkingQueue(connection, queue)
  return isUsed
}

/** Waits until there is room in memory for the page. Resolves with the entries of the jobs that have left. */
async function sendPage(turn: Turn, queue: string, page: ParkedPage): Promise<Item[]> {
  const { connection } = turn
  const sending = sendingIn(connection.engine)
  const share = Math.min(page.length, sending.capacity)
  await sending.take(share)
  try {
    return await deleteBodies(connection, await sendAll(turn, queue, await page.load()))
  } finally {
    sending.release(share)
  }
}

/** Resolves with the jobs that may be deleted. Any that could not be sent stays parked, so none is lost. */
async function sendAll({ connection, guard }: Turn, queue: string, jobs: readonly LoadedJob[]): Promise<LoadedJob[]> {
  const now = connection.now()
  const isDropped = !connection.canHave(queue)
  const outgoing = jobs.flatMap((job) => {
    const { entry, envelope } = job
    if (!envelope) return []
    const leftMs = Math.ceil(timeIn(entry.sort) - now)
    if (isDropped && !connection.engine.jobs.find(envelope.job) && -leftMs < UNKNOWN_JOB_WAIT_MS) return []
    const target = isDropped ? newQueueOf(connection, envelope.job) : queue
    const delayMs = Math.min(connection.transport.capabilities(target).maxDelayMs, Math.max(0, leftMs))
    return { job, message: toMessage(connection, { envelope, queue: target, delayMs }) }
  })
  const errors = await connection.send(outgoing.map(({ message }) => message))
  const sent = outgoing.filter((_, index) => !errors[index]).map(({ job }) => job)
  const failure = errors.find(Boolean)
  if (failure) await guard(Promise.reject(failure))
  return [...sent, ...jobs.filter(({ envelope }) => !envelope)]
}

/** Where a dropped queue's job goes now. One whose class is gone too goes to the default queue, and fails there. */
export function newQueueOf(connection: Connection, job: string): string {
  const Class = connection.engine.jobs.find(job)
  return Class?.queue && connection.canHave(Class.queue) ? Class.queue : connection.defaultQueue
}
