import type { Delivery } from '../drivers/contract.ts'
import { lifeOf, peek } from '../model/envelope.ts'
import { deferral, failure, type Outcome } from '../model/outcome.ts'
import type { Connection } from '../runtime/engine.ts'
import { keyOf, MESSAGE_LIFE_MS, part } from '../store/keys.ts'
import { read, toValue } from '../store/records.ts'
import { namedError } from '../support/errors.ts'
import { DeliveryContext, type JobContext } from './job-context.ts'

/**
 * Jobs that die together are delivered again together, and the receive count does not say which one killed the process.
 * So a suspect runs behind a marker that is removed when it ends. Each time that its marker stays, fewer jobs may run
 * beside it. Only a job that has died while it ran alone is failed as the killer.
 */
interface CrashMarker {
  /** Starts in a row that never ended. */
  starts: number
  /** Other jobs may have been running during the last one. */
  ranBesideOthers?: boolean | undefined
}

const MAX_BOUNCES = 5
/** The most jobs that may run in the process at once, by how often the suspect has died. After these it runs alone. */
const MAX_RUNNING = [Infinity, 4]

/**
 * The duplicates of a job that runs under a claim share one marker, so that their crashes are counted together. Only
 * such a job's messages have a `copy` token. A wake-up has its own marker, since it does not say which run it is for.
 */
function markerKey({ body, messageId }: Delivery) {
  const envelope = peek(body)
  const isShared = envelope?.copy !== undefined && !envelope.wake
  return keyOf<CrashMarker>(`started/${isShared ? `${lifeOf(envelope)}/${envelope.round ?? 0}` : part(messageId)}`)
}

const crash = (message: string) => failure('crashed', namedError('CrashError', message))

export async function withCrashMarker(job: DeliveryContext, run: () => Promise<Outcome>): Promise<Outcome> {
  const { connection, delivery, envelope } = job
  const key = markerKey(delivery)
  const { starts = 0, ranBesideOthers } = (await read(connection, key)) ?? {}
  if (starts > 0 && !ranBesideOthers && isOutOfDeliveries(connection, delivery, starts)) {
    return crash(
      `The process died each time it ran ${envelope.job}. It may have run out of memory or of Lambda's time, or have blocked the event loop.`,
    )
  }
  if (delivery.dead) {
    const bounces = (envelope.bounces ?? 0) + 1
    job.carry({ bounces })
    if (bounces <= MAX_BOUNCES) return deferral(0)
    return crash(
      `${envelope.job} was dead-lettered ${bounces} times without ending. The worker may be throttled, or fail as it starts.`,
    )
  }
  const marker = toValue({ starts: starts + 1, ranBesideOthers: job.maxRunning !== 1 } satisfies CrashMarker)
  try {
    await connection.store.put([{ ...key, value: marker, version: 'started', ttlMs: 2 * MESSAGE_LIFE_MS }])
    return await run()
  } finally {
    // A run that outlasts its reservation counts as a crash, or two workers could take the job from each other for ever.
    if (!job.poll.hasLostReservation?.(delivery))
      await connection.store.delete([key]).catch(connection.engine.events.report)
  }
}

function isOutOfDeliveries({ transport }: Connection, delivery: Delivery, starts: number): boolean {
  if (delivery.dead) return true
  if (delivery.receiveCount <= transport.maxDeliveries) return false
  // On an ordered queue every retry is a delivery too, so only the number of starts is evidence there.
  return !transport.capabilities(delivery.queue).ordered || starts >= transport.maxDeliveries - 2
}

/** Whether `failed()` was started on so many deliveries, and never ended, that it must be what kills the process. */
export async function killsItsWorkerInFailedHook(job: JobContext): Promise<boolean> {
  if (!(job instanceof DeliveryContext) || job.delivery.receiveCount === 1) return false
  const { connection, delivery, envelope } = job
  const key = { partition: `failing/${lifeOf(envelope)}/starts` }
  const start = { starts: [`${part(delivery.messageId)}/${delivery.receiveCount}`] }
  const { starts = [] } = await connection.store.addToSets(key, start, { ttlMs: MESSAGE_LIFE_MS })
  return starts.length > Math.max(3, connection.transport.maxDeliveries)
}

/** Decides how many jobs may run with each suspect, and orders the sequences. One that is not suspect has no limit. */
export async function sortCrashedLast<Sequence extends readonly [Delivery, ...Delivery[]]>(
  connection: Connection,
  sequences: readonly Sequence[],
  isSuspect: (delivery: Delivery) => boolean,
): Promise<{ sequence: Sequence; maxRunning: number | undefined }[]> {
  const { transport } = connection
  const plan = async (sequence: Sequence) => {
    if (!sequence.some(isSuspect)) return { sequence, maxRunning: undefined, rank: 0 }
    const markers = sequence.map((delivery) => read(connection, markerKey(delivery)).catch(() => undefined))
    const { starts = 0, ranBesideOthers } = (await Promise.all(markers)).find(Boolean) ?? {}
    const [{ receiveCount, queue, dead }] = sequence
    const isLastChance = !dead && receiveCount >= transport.maxDeliveries && !transport.capabilities(queue).ordered
    const maxRunning = isLastChance ? 1 : dead ? Infinity : (MAX_RUNNING[starts] ?? 1)
    // A likely killer goes last, or it would keep the others from ever running. A job that is on its last delivery goes
    // first, since it cannot afford to die beside another.
    return {
      sequence,
      maxRunning,
      rank: starts > 0 && !ranBesideOthers ? MAX_RUNNING.length + starts : isLastChance ? -1 : starts,
    }
  }
  return (await Promise.all(sequences.map(plan))).sort((a, b) => a.rank - b.rank)
}
