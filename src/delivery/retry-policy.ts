import { lifeOf } from '../model/envelope.ts'
import { failure, type Outcome } from '../model/outcome.ts'
import { limitRequest, retryIfAllowed } from '../model/retries.ts'
import { isBackendError } from '../runtime/backend-error.ts'
import { MESSAGE_LIFE_MS } from '../store/keys.ts'
import { UsageError } from '../support/errors.ts'
import type { Attempt } from './attempt.ts'

const MAX_SKIPPED_WAITS = 1000

/** Turns an attempt that did not complete into a retry, a deferral or a failure, as the job's settings say. */
export async function applyPolicy(attempt: Attempt, ended: Outcome): Promise<Outcome> {
  const { context: job, connection, policy } = attempt
  if (attempt.wasInterrupted) {
    job.carry({ retrying: undefined })
    return ended
  }
  // The outcome of a workflow that is being undone is decided, so its undos may wait past its `retryFor`.
  if (job.state?.ending && ended.kind === 'deferred') return ended
  if (connection.config.inline) return withNoQueueToWaitIn(attempt, ended)
  // What a job chooses after its timeout is not its outcome, and must not cost it its retries.
  const threw = ended.kind === 'failed' && ended.reason !== 'malformed' && attempt.choice !== ended
  // The job is not to blame for the queue's trouble, so it is delivered again for free.
  if (threw && isBackendError(ended.error)) throw ended.error
  const counts = threw && ended.reason === 'threw' && policy.maxExceptions < policy.tries
  const exceptions = counts ? await countException(attempt) : 0
  const usage = { attempt: attempt.number, exceptions, secondsSinceDue: (connection.now() - job.envelope.dueAt) / 1000 }
  const outcome = threw ? retryIfAllowed(policy, usage, ended) : limitRequest(policy, usage, ended)
  if (policy.retryForSeconds < Infinity) job.carry({ retrying: job.envelope.retrying ?? {} })
  return outcome
}

/** Inline, a throw is final. A job that asks to come back does so only if waits are skipped, and not for ever. */
function withNoQueueToWaitIn(attempt: Attempt, ended: Outcome): Outcome {
  const { reachedHandle, envelope, connection, policy, number } = attempt
  if (!('delaySeconds' in ended)) return ended
  if (!connection.config.skipWaits) {
    const asked = ended.kind === 'retry' ? 'called release()' : 'called defer()'
    return failure('threw', cannotWait(`${envelope.job} ${reachedHandle ? asked : 'was held back by its middleware'}`))
  }
  if ((envelope.hop ?? 0) < MAX_SKIPPED_WAITS)
    return limitRequest(policy, { attempt: number, exceptions: 0, secondsSinceDue: 0 }, ended)
  const why = reachedHandle ? 'still asks to wait' : 'was held back by its middleware'
  const message = `${envelope.job} ${why} after ${MAX_SKIPPED_WAITS} skipped waits, in which no time passes. Use memory() and drain().`
  return failure('threw', new UsageError(message))
}

export const cannotWait = (what: string): UsageError =>
  new UsageError(
    `${what}, and a job that runs inline cannot wait. Dispatch it to a queue, such as that of "quayside dev". In a test, sync({ skipWaits: true }) skips waits.`,
  )

/** The count is a set of attempt numbers, so that a repeated write or delivery counts once. */
async function countException({ connection, envelope, number }: Attempt): Promise<number> {
  const key = { partition: `exceptions/${lifeOf(envelope)}` }
  const sets = await connection.store.addToSets(key, { attempts: [String(number)] }, { ttlMs: 4 * MESSAGE_LIFE_MS })
  return sets.attempts?.length ?? 0
}
