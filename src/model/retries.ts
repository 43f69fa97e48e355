import { NonRetryableError, namedError, toError } from '../support/errors.ts'
import { backoffSeconds } from './backoff.ts'
import { failure, type Outcome } from './outcome.ts'
import type { Policy } from './policy.ts'

/** What a job has used up so far, counting the attempt that has just ended. */
export interface Usage {
  readonly attempt: number
  readonly exceptions: number
  readonly secondsSinceDue: number
}

/**
 * Allows a job's own `release()` or `defer()`, or turns it into a failure if its tries or its `retryFor` have run out.
 */
export function limitRequest(policy: Policy, usage: Usage, asked: Outcome): Outcome {
  if (asked.kind !== 'retry' && asked.kind !== 'deferred') return asked
  if (missesDeadline(policy, usage, asked.delaySeconds)) return failure('threw', deadlineError(policy))
  return asked.kind === 'retry' && usage.attempt >= policy.tries ? failure('threw', attemptsError(policy)) : asked
}

/** Turns a throw or a timeout into a retry, if the policy allows one. `retryFor` applies even while attempts remain. */
export function retryIfAllowed(policy: Policy, usage: Usage, failed: Outcome & { kind: 'failed' }): Outcome {
  const { reason, error } = failed
  const isFinal =
    reason === 'timed out'
      ? policy.failOnTimeout
      : error instanceof NonRetryableError || usage.exceptions >= policy.maxExceptions
  if (isFinal || usage.attempt >= policy.tries) return failed
  try {
    const delaySeconds = backoffSeconds(policy.backoff, usage.attempt, error)
    return missesDeadline(policy, usage, delaySeconds) ? failed : { kind: 'retry', delaySeconds, error }
  } catch (thrown) {
    const message = `The job was not retried, because its backoff failed: ${toError(thrown).message}`
    return failure(reason, new Error(message, { cause: error }))
  }
}

const missesDeadline = (policy: Policy, usage: Usage, delaySeconds: number) =>
  usage.secondsSinceDue + delaySeconds > policy.retryForSeconds

export const deadlineError = ({ retryForSeconds }: Policy): Error =>
  namedError('RetryDeadlineError', `The job could not run again within its retryFor of ${retryForSeconds} s.`)

const attemptsError = ({ tries }: Policy) =>
  namedError('MaxAttemptsError', `The job released itself, but has used all its tries (${tries}). defer() spends none.`)
