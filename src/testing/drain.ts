import { delayedIn } from '../admin/delayed/delayed.ts'
import { finishTask } from '../delivery/task.ts'
import { unparkTask } from '../delivery/unpark.ts'
import { consumeSerially } from '../executor/consume.ts'
import { maintainLines } from '../features/limits/upkeep.ts'
import type { QueueManager } from '../manager.ts'
import { peek } from '../model/envelope.ts'
import { groupSizeOf } from '../model/policy.ts'
import { within } from '../runtime/context.ts'
import type { Connection } from '../runtime/engine.ts'
import { engineOf } from '../runtime/engine.ts'
import { queuesOf } from '../runtime/queues.ts'
import { isPaused, readSignals } from '../store/signals.ts'
import { toMs } from '../support/clock.ts'
import { UsageError } from '../support/errors.ts'
import { checkOptions, is } from '../support/options.ts'

const MAX_WAITS = 100_000

const endlessError = () =>
  new UsageError(
    `drain() gave up after ${MAX_WAITS} waits. Does a job retry or defer for ever? Limit its tries, or give it a delay and retryFor.`,
  )

/**
 * For tests: runs every job of the manager's `memory` connections, one at a time, until none is left. The manager's
 * clock jumps over each delay, sleep and timeout. With `seconds` it jumps only that far, so that a test can notify a
 * workflow in between. Resolves with the number of deliveries.
 *
 * @example
 * const manager = configureQueue({ connections: { main: memory() }, jobs: { SendReceipt } })
 * await dispatch(new SendReceipt({ orderId: '1234' }), { delay: 3600 })
 * await drain(manager)
 */
export function drain(manager: QueueManager, options: { seconds?: number | undefined } = {}): Promise<number> {
  return within({}, async () => {
    const engine = engineOf(manager)
    checkOptions('drain()', options, { seconds: is.seconds })
    let leftMs = options.seconds === undefined ? Infinity : toMs(options.seconds)
    const names = Object.keys(engine.config.connections).filter((name) => engine.configOf(name).driver === 'memory')
    if (names.length === 0)
      throw new UsageError('drain() needs a memory() connection, as it cannot move the clock of a server.')
    const connections = await Promise.all(names.map((name) => engine.connection(name, undefined)))
    let deliveries = 0
    let isIdle = false
    for (let jumps = 0; jumps < MAX_WAITS; ) {
      // Jobs that wait for a limit need the tick only once the queues are empty.
      const linesDueAt = isIdle ? Math.min(...(await Promise.all(connections.map(tickLines)))) : Infinity
      // Read the next due time before running jobs. Real time passes too, and a job that comes due between the two
      // steps is then seen by one of them.
      const dueAt = Math.min(linesDueAt, ...(await Promise.all(connections.map(nextDueAt))))
      let ran = 0
      for (const connection of connections) ran += await runReady(connection)
      deliveries += ran
      const wasIdle: boolean = isIdle
      isIdle = ran === 0
      if (!isIdle || !wasIdle) continue
      const waitMs = Math.max(0, dueAt - engine.clock.now())
      if (waitMs > leftMs) engine.clock.advance(leftMs)
      if (waitMs > leftMs || waitMs === Infinity) return deliveries
      engine.clock.advance(waitMs)
      leftMs -= waitMs
      jumps++
    }
    throw endlessError()
  })
}

async function tickLines(connection: Connection): Promise<number> {
  const inMs = await maintainLines(connection)
  return connection.clock.now() + inMs
}

async function openQueues(connection: Connection): Promise<string[]> {
  const signals = await readSignals(connection)
  return (await queuesOf(connection)).filter((queue) => !isPaused(signals, queue))
}

async function runReady(connection: Connection): Promise<number> {
  await finishTask(unparkTask, connection)
  let ran = 0
  for (const queue of await openQueues(connection)) {
    const deliveries = await connection.transport.reserve(queue, reservationSize(connection), 0)
    await consumeSerially({ connection }, deliveries)
    // A job that comes back at once never makes the clock jump.
    if (deliveries.some(({ body }) => (peek(body)?.hop ?? 0) >= MAX_WAITS)) throw endlessError()
    ran += deliveries.length
  }
  return ran
}

/** Jobs with `handleMany` get the groups that they would get from a worker with slots to spare. */
const reservationSize = ({ engine, transport }: Connection): number =>
  Math.min(transport.maxReserve, Math.max(1, ...engine.jobs.entries().map(([, Class]) => groupSizeOf(Class))))

async function nextDueAt(connection: Connection): Promise<number> {
  let soonest = Infinity
  for (const queue of await openQueues(connection)) {
    const { value } = await within({}, () => delayedIn(connection, queue, 1).next())
    soonest = Math.min(soonest, value?.dueAt.getTime() ?? Infinity)
  }
  return soonest
}
