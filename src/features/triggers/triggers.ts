import { attemptOf } from '../../delivery/attempt.ts'
import { enqueueAll } from '../../delivery/dispatch.ts'
import { EnvelopeBuilder } from '../../delivery/envelope-builder.ts'
import type { Delivery } from '../../drivers/contract.ts'
import { type Envelope, envelopeWith } from '../../model/envelope.ts'
import { Job, type JobClass } from '../../model/job.ts'
import type { PreparedJob } from '../../model/outgoing.ts'
import { TRIGGER_TIMEOUT_SECONDS, type Trigger } from '../../runtime/config.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { derivedId, timeOfId } from '../../support/ids.ts'
import { isS3TestEvent, parseMessage, readEvent, refuseSnsConfirmation } from './event.ts'

const jobNameFor = (queue: string) => `trigger:${queue}`

/**
 * On a queue that has a trigger, a message that is not a job becomes the data of a built-in job, which calls the
 * trigger. So an event is retried, recorded as failed and retried by hand like any other job.
 */
export function decodeEvent({ engine }: Connection, delivery: Delivery): Envelope | undefined {
  const { queue, body } = delivery
  if (!engine.config.triggers || !Object.hasOwn(engine.config.triggers, queue)) return undefined
  const message = parseMessage(body)
  if (isJob(engine, message)) return undefined
  const { event, id, sns } = readEvent(queue, body, message)
  const envelope = envelopeWith(delivery, jobNameFor(queue), event)
  return { ...envelope, id: id ?? envelope.id, sns }
}

/** Any JSON may have a field called `job`, so a bare `{ job, data }` counts only if it names a job of this worker. */
function isJob({ jobs }: Engine, message: unknown): boolean {
  const { v, id, job, dueAt } = Object(message)
  if (typeof job !== 'string') return false
  return v === undefined ? jobs.find(job) !== undefined : id !== undefined && dueAt !== undefined
}

export function triggerJobs(engine: Engine): JobClass[] {
  return Object.entries(engine.config.triggers ?? {}).map(
    ([queue, trigger]) =>
      class extends Job {
        static override jobName = jobNameFor(queue)
        static override timeout = TRIGGER_TIMEOUT_SECONDS
        handle() {
          refuseSnsConfirmation(this.data)
          return isS3TestEvent(this.data) ? undefined : dispatchFrom(engine, this, trigger)
        }
      },
  )
}

async function dispatchFrom(engine: Engine, own: Job, trigger: Trigger): Promise<void> {
  const { id, data, signal } = own
  const returned: unknown = (await trigger(data, attemptOf(own).envelope.sns)) ?? []
  const isList = typeof returned === 'object' && Symbol.iterator in Object(returned)
  const builder = new EnvelopeBuilder(engine, {})
  // Every job is checked before any is sent, so a mistake in one does not leave the event half dispatched.
  const prepared: PreparedJob[] = []
  for (const job of isList ? (returned as Iterable<unknown>) : [returned]) {
    prepared.push(await builder.job(job, undefined, derivedId(timeOfId(id), `${id} ${prepared.length}`)))
  }
  // An event that has timed out will be retried, and its jobs would then be sent twice.
  signal.throwIfAborted()
  for (const result of await enqueueAll(engine, prepared)) if (result instanceof Error) throw result
}
