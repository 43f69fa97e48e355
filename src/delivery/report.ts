import { type Envelope, hasSecretErrors } from '../model/envelope.ts'
import type { Outcome } from '../model/outcome.ts'
import type { OutgoingJob } from '../model/outgoing.ts'
import type { Connection } from '../runtime/engine.ts'
import type { JobEvent } from '../runtime/events.ts'
import { countOutcome, countStart } from '../telemetry/counter.ts'
import type { JobContext } from './job-context.ts'

function jobEvent(connection: Connection, envelope: Envelope, queue: string): JobEvent {
  const { id, job, tenant, batch, attempts = 0 } = envelope
  const event: JobEvent = {
    id,
    job,
    queue,
    connection: connection.name,
    tenant,
    batchId: batch?.id,
    attempt: attempts + 1,
    encrypted: hasSecretErrors(envelope),
  }
  if (envelope.tracking?.tags) event.tags = envelope.tracking.tags
  if (connection.engine.appVersion) event.appVersion = connection.engine.appVersion
  return event
}

export function reportQueued(connection: Connection, { envelope, queue, delayMs }: OutgoingJob): void {
  connection.engine.events.emit('job.queued', () =>
    Object.assign(jobEvent(connection, envelope, queue), { delay: delayMs / 1000 }),
  )
}

export function reportStart(job: JobContext): void {
  const { connection, envelope, queue } = job
  const waitMs = Math.max(0, connection.now() - (envelope.nextAt ?? envelope.dueAt))
  countStart(job, waitMs)
  connection.engine.events.emit('job.processing', () =>
    Object.assign(jobEvent(connection, envelope, queue), { wait: waitMs / 1000 }),
  )
}

export function reportOutcome(job: JobContext, outcome: Outcome): void {
  const { connection, envelope, queue, durationMs, heldBy, isSuspended } = job
  const { events } = connection.engine
  countOutcome(job, outcome, durationMs)
  const duration = durationMs / 1000
  const about = <Extra extends object>(extra: Extra) => Object.assign(jobEvent(connection, envelope, queue), extra)
  if (outcome.kind === 'completed' || outcome.kind === 'skipped') {
    const skipped = outcome.kind === 'skipped' ? outcome.reason : undefined
    events.emit('job.processed', () => about({ duration, skipped }))
  } else if (outcome.kind === 'failed') {
    events.emit('job.failed', () => about({ duration, error: outcome.error, reason: outcome.reason }))
  } else if (outcome.kind === 'retry' && outcome.error) {
    const { error } = outcome
    events.emit('job.retrying', () => about({ duration, delay: outcome.delaySeconds, error }))
  } else {
    events.emit('job.released', () =>
      about({
        duration,
        delay: outcome.delaySeconds,
        deferred: outcome.kind === 'deferred',
        ...(heldBy && { limit: heldBy }),
        ...(isSuspended && { waiting: true }),
      }),
    )
  }
}
