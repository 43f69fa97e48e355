import { claimLifeMs } from '../delivery/claim.ts'
import { killsItsWorkerInFailedHook } from '../delivery/crashes.ts'
import { DeliveryContext, JobContext, mayBeRetriedByHand } from '../delivery/job-context.ts'
import { reportOutcome } from '../delivery/report.ts'
import type { Item } from '../drivers/contract.ts'
import { countInBatches } from '../features/batch/member.ts'
import { markStarted } from '../features/cancel/marker.ts'
import { endLink } from '../features/chain/links.ts'
import { retireLinks } from '../features/chain/pages.ts'
import { noteCompleted } from '../features/completed/completed.ts'
import { recordFailure } from '../features/failed/records.ts'
import { deleteResults, expireResults } from '../features/steps/results.ts'
import { hasSecretErrors, lifeOf } from '../model/envelope.ts'
import { CANCELLED, type FailedOutcome, type FailureReason, type FinalOutcome, failure } from '../model/outcome.ts'
import type { OutgoingJob } from '../model/outgoing.ts'
import { readError, reviveError } from '../model/stored-error.ts'
import type { Connection } from '../runtime/engine.ts'
import { MESSAGE_LIFE_MS } from '../store/keys.ts'
import { isHeld, Lease } from '../store/lease.ts'
import { mapLimited } from '../support/collections.ts'
import { callFailedHook } from './execute.ts'
import { loadDedupe, loadLimits, loadTracking, loadWorkflows } from './modules.ts'

const DISCARDS_AT_ONCE = 50

/**
 * What happens at a job's end, for completion, failure, a skip, a cancel and a clear alike. All of it comes before the
 * acknowledgement and is safe to repeat, so a redelivery is the recovery. If a duplicate is recording the same failure
 * now, this stops and resolves with that duplicate's claim. A batch counts its members later, in `settle`.
 */
export async function finalize(job: JobContext, outcome: FinalOutcome, thrown?: Error): Promise<Item | undefined> {
  if (job.envelope.ended !== outcome || outcome.stepped)
    job.carry({ ended: outcome, stepped: outcome.stepped ?? job.envelope.stepped })
  const rival = outcome.kind === 'failed' && (await failOnce(job, outcome, thrown))
  if (rival) return rival

  const { connection, envelope } = job
  const { config, jobs } = connection.engine
  if (envelope.debounce || envelope.coverId) {
    const { sendStandby, wasRevoked } = await loadDedupe()
    if (wasRevoked(outcome)) await sendStandby(connection, envelope)
  }
  // A worker has ended the record under its claim. An operator who clears a queue has only the message.
  if (envelope.tracking && !(job instanceof DeliveryContext)) await (await loadTracking()).closeUnstarted(job)
  // The lock is freed before the next link is sent, since that link may want the same lock.
  if (envelope.unique) await (await loadDedupe()).releaseUniqueLock(job, outcome)
  if (envelope.locks) await (await loadLimits()).releaseLocks(job)
  // The job ended without starting, and `cancel` must no longer find it.
  if (envelope.ticket) await markStarted(connection, envelope.id)
  if (envelope.woken) await (await loadLimits()).giveUpTurn(job)
  if (envelope.stepped && !mayBeRetriedByHand(job, outcome)) await expireResults(job)
  if (config.keepCompleted && outcome.kind === 'completed' && !jobs.isBuiltIn(job.Class)) await noteCompleted(job)
  if (envelope.chain || envelope.storedLinks || envelope.onFailure) await endLink(job, outcome)
  if (job.state?.partitions) await (await loadTracking()).planPurge(connection, job.state)
  if (envelope.workflow) await (await loadWorkflows()).afterEnd(job)
  if (envelope.tracking?.parent) await (await loadWorkflows()).reportToParent(job, outcome)
  return undefined
}

/** Ends jobs that an operator has taken out of their queue. Resolves with whether all of them could be ended. */
export async function discard(connection: Connection, jobs: readonly Omit<OutgoingJob, 'delayMs'>[]): Promise<boolean> {
  const poll = { connection }
  const contexts = jobs.map(({ queue, envelope }) => new JobContext(poll, queue, envelope))
  await mapLimited(contexts, DISCARDS_AT_ONCE, (job) => finalize(job, CANCELLED))
  const members = contexts.filter(({ envelope }) => envelope.batch).map((job) => [job, CANCELLED] as const)
  return members.length === 0 || (await countInBatches(connection, members)).size === 0
}

/** Deletes what was kept so that a failed job could be retried. */
export async function forget(job: JobContext, reason: FailureReason): Promise<void> {
  const { connection, envelope } = job
  // In format 1, a job that crashed could not note that it has steps.
  if (envelope.stepped || reason === 'crashed') await deleteResults(job)
  if (envelope.storedLinks) await retireLinks(job, envelope.storedLinks)
  if (envelope.workflow || envelope.tracking?.key !== undefined) await (await loadTracking()).closeForgotten(job)
  if (job.state?.partitions) await (await loadTracking()).planPurge(connection, job.state)
  if (envelope.workflow) await (await loadWorkflows()).afterEnd(job)
}

/** Records the failure and calls `failed()` under a claim of their own, so that duplicates do not repeat them. */
async function failOnce(job: JobContext, outcome: FailedOutcome, thrown: Error | undefined): Promise<Item | undefined> {
  const { connection, envelope } = job
  if (connection.config.inline) return void (await announceFailure(job, outcome, thrown))
  const claim = await Lease.take(connection, { partition: `failing/${lifeOf(envelope)}` }, claimLifeMs(job))
  if (!(claim instanceof Lease)) return isHeld(claim) ? claim : undefined
  try {
    claim.keepAlive()
    if (connection.engine.config.failed !== false) await recordFailure(job, outcome)
    await announceFailure(job, outcome, thrown)
    await claim.replaceWith({ kind: 'failed' }, MESSAGE_LIFE_MS)
    return undefined
  } finally {
    claim.letLapse()
  }
}

async function announceFailure(job: JobContext, outcome: FailedOutcome, thrown: Error | undefined): Promise<void> {
  const { connection, envelope, Class } = job
  const error = thrown ?? reviveError(await readError(connection.engine.cipher, outcome.error, envelope))
  reportOutcome(job, failure(outcome.reason, error))
  if (!Class || (await killsItsWorkerInFailedHook(job))) return
  const hook = await callFailedHook(job, error)
  if (!hook) return
  const detail = hasSecretErrors(job.envelope) ? '.' : `: ${hook.error.message}`
  connection.engine.events.report(
    new Error(`failed() of ${envelope.job} ${envelope.id} ${hook.reason}${detail}`, { cause: hook.error }),
  )
}
