import { deferral, failure, type Outcome } from '../model/outcome.ts'
import type { Policy } from '../model/policy.ts'
import { deadlineError } from '../model/retries.ts'
import { readError, reviveError } from '../model/stored-error.ts'
import { namedError } from '../support/errors.ts'
import { suggest } from '../support/options.ts'
import type { DeliveryContext } from './job-context.ts'
import { requeue } from './requeue.ts'
import { keep, type PendingSettlement } from './settlement.ts'

// The checks that any job may meet before it runs, whatever features it uses.

/** A message that seems this early was only sent by a machine whose clock is ahead. */
const CLOCK_SLACK_MS = 5000
const DEPLOY_WAIT_SECONDS = 900

/** Picks up where an earlier delivery left off. The job may not be due again yet. `wasKept`: its header was in the store. */
export async function resume(job: DeliveryContext, wasKept: boolean): Promise<PendingSettlement | undefined> {
  const { connection, delivery } = job
  const earlyMs = Math.ceil((job.envelope.nextAt ?? 0) - connection.now())
  if (wasKept) return earlyMs > 0 && !delivery.dead ? keep(connection, delivery, earlyMs) : undefined
  return job.envelope.backendErrors && earlyMs > CLOCK_SLACK_MS ? requeue(job, earlyMs) : undefined
}

/** Resolves with a failure if the job's `retryFor` has passed. */
export async function checkRetryFor(job: DeliveryContext, policy: Policy): Promise<Outcome | undefined> {
  const isLate = (await job.connection.exactNow()) > job.envelope.dueAt + policy.retryForSeconds * 1000
  return job.envelope.retrying && isLate ? failure('threw', await lastError(job, policy)) : undefined
}

export function afterUnknownName(job: DeliveryContext): Outcome {
  const { connection, envelope } = job
  const unknown = `"${envelope.job}" is not among this worker's jobs. ${suggest(envelope.job, connection.engine.jobs.names())}`
  if (!envelope.awaitedDeploy) {
    // During a rolling deploy, a newer producer may be ahead of this worker.
    job.carry({ awaitedDeploy: true })
    connection.engine.events.warn(`${unknown} Such a job waits 15 minutes for a deploy, and then fails.`)
    return deferral(DEPLOY_WAIT_SECONDS)
  }
  return failure('unknown', namedError('UnknownJobError', unknown))
}

async function lastError({ connection, envelope }: DeliveryContext, policy: Policy): Promise<Error> {
  const stored = envelope.retrying?.error
  return stored ? reviveError(await readError(connection.engine.cipher, stored, envelope)) : deadlineError(policy)
}

/** SQS moves a message to the dead-letter queue after 1,000 receives at most, and each wait of a FIFO job is one. */
const MAX_ORDERED_RECEIVES = 900

export function withinReceiveLimit({ connection, delivery }: DeliveryContext, outcome: Outcome): Outcome {
  if (delivery.receiveCount < MAX_ORDERED_RECEIVES || !('delaySeconds' in outcome)) return outcome
  if (!connection.transport.capabilities(delivery.queue).ordered) return outcome
  const message = `The job has waited ${delivery.receiveCount} times on a FIFO queue, and would soon lose its place. Use longer delays.`
  return failure('threw', namedError('TooManyReceivesError', message))
}
