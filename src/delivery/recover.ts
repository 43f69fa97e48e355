import { failure } from '../model/outcome.ts'
import type { RetryPolicy } from '../runtime/backend-error.ts'
import { toError } from '../support/errors.ts'
import { toFailedOutcome } from './final-outcome.ts'
import type { DeliveryContext, PollContext } from './job-context.ts'
import { redeliver } from './requeue.ts'
import type { PendingSettlement } from './settlement.ts'

// The queue's own trouble is never the job's. A failed backend call is first retried in place. If that does not help,
// the job is delivered again for free, and its message carries whatever has already happened to it.

const RETRY_MS = 20_000
const RETRY_FOR_RESULT_MS = 300_000
/** Past its deadline for jobs, a Lambda invocation has a little time left to record their results. */
const RETRY_PAST_DEADLINE_MS = 1000
/** With the pauses below, this many errors in a row take about four hours. */
const MAX_BACKEND_ERRORS = 25
const LONGEST_PAUSE_MS = 900_000

export function retryPolicyFor({ connection, deadline, signal }: PollContext): RetryPolicy {
  return {
    clock: connection.clock,
    report: connection.engine.events.report,
    mayRetry(elapsedMs, isResultAtStake) {
      if (deadline && deadline.leftMs <= 0) return elapsedMs < RETRY_PAST_DEADLINE_MS
      return elapsedMs < (isResultAtStake && !signal?.aborted ? RETRY_FOR_RESULT_MS : RETRY_MS)
    },
  }
}

/** Delivers a job again after the queue's own work for it failed. A job that has ended is not run again. */
export async function recover(job: DeliveryContext, thrown: unknown): Promise<PendingSettlement> {
  const { connection, envelope, queue } = job
  const cause = toError(thrown)
  const backendErrors = (envelope.backendErrors ?? 0) + 1
  const state = envelope.ended ? 'has ended, but that could not be recorded' : 'could not be processed'
  const detail = `${envelope.job} ${envelope.id} ${state}: ${cause.message}`
  connection.engine.events.report(new Error(`${detail} It will be delivered again.`, { cause }))
  if (backendErrors > MAX_BACKEND_ERRORS && !envelope.ended) {
    const error = new Error(`${detail} This happened ${backendErrors} times in a row.`, { cause })
    job.carry({ ended: await toFailedOutcome(job, failure('crashed', error)) })
  }

  const now = connection.now()
  const pauseMs = Math.min(LONGEST_PAUSE_MS, 1000 * 2 ** (backendErrors - 1))
  const nextAt = Math.max(envelope.nextAt ?? 0, now + pauseMs)
  job.carry({ backendErrors, hop: (envelope.hop ?? 0) + 1, nextAt })
  // Parking needs the store, which may be what failed. A message that comes too early is sent on again.
  const { maxDelayMs, ordered } = connection.transport.capabilities(queue)
  // A unique job comes back soon, because its lock may not last through the wait.
  const longestMs = envelope.unique ? pauseMs : maxDelayMs
  return redeliver(job, Math.ceil(ordered ? nextAt - now : Math.min(longestMs, nextAt - now)))
}
