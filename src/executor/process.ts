import { checkRetryFor, withinReceiveLimit } from '../delivery/checks.ts'
import { takeClaim } from '../delivery/claim.ts'
import { withCrashMarker } from '../delivery/crashes.ts'
import { toFailedOutcome, toFinalOutcome } from '../delivery/final-outcome.ts'
import type { DeliveryContext } from '../delivery/job-context.ts'
import { recover } from '../delivery/recover.ts'
import { reportOutcome } from '../delivery/report.ts'
import { nextHeader, redeliver, waitForDuplicate } from '../delivery/requeue.ts'
import { acknowledge, keep, type PendingSettlement } from '../delivery/settlement.ts'
import { cannotReplace, storeHeader } from '../delivery/stored-header.ts'
import type { Claim, Conflict } from '../model/claim.ts'
import type { Header } from '../model/envelope.ts'
import { deferral, type FinalOutcome, type Outcome } from '../model/outcome.ts'
import { savingResult } from '../runtime/backend-error.ts'
import { toMs } from '../support/clock.ts'
import { checkBeforeRun, prepare } from './before-run.ts'
import { execute } from './execute.ts'
import { finalize } from './finalize.ts'
import { loadDedupe, loadLimits, loadTracking, loadWorkflows } from './modules.ts'

/**
 * A delivery's whole life, from its message to what must be done with that message. A job's own failure is an outcome.
 * This rejects only if the backend fails so thoroughly that the message must be left as it is.
 */
export async function processDelivery(job: DeliveryContext): Promise<PendingSettlement> {
  try {
    const early = await prepare(job)
    if (early) return early
    if (needsClaim(job)) {
      const taken = await claim(job)
      if ('action' in taken) return await resolveConflict(job, taken)
      job.claim = taken
    }
    if (job.envelope.ended) return await end(job, job.envelope.ended)

    const outcome = withinReceiveLimit(job, (await checkBeforeRun(job)) ?? (await run(job)))
    if (outcome.kind === 'failed') return await end(job, await toFailedOutcome(job, outcome), outcome.error)
    reportOutcome(job, outcome)
    return await ('delaySeconds' in outcome ? sendRoundAgain(job, outcome) : end(job, toFinalOutcome(job, outcome)))
  } catch (error) {
    if (job.connection.config.inline) throw error
    return await recover(job, error)
  } finally {
    job.claim?.letLapse()
  }
}

/** The duplicates of any other job may each run. */
const needsClaim = ({ envelope, Class, connection }: DeliveryContext) =>
  envelope.tracking || envelope.wake || ((envelope.once || Class?.runOnce) && !connection.config.inline)

async function claim(job: DeliveryContext): Promise<Claim | Conflict> {
  const { tracking, wake } = job.envelope
  if (tracking) return (await loadTracking()).claimRecord(job)
  return wake ? (await loadWorkflows()).claimForWake(job, wake) : takeClaim(job)
}

const run = (job: DeliveryContext): Promise<Outcome> =>
  job.maxRunning !== undefined || job.envelope.bounces
    ? withCrashMarker(job, () => executeIfInTime(job))
    : executeIfInTime(job)

async function executeIfInTime(job: DeliveryContext): Promise<Outcome> {
  const { Class, policy, poll } = job as DeliveryContext & { Class: object; policy: object }
  const late = policy.retryForSeconds < Infinity && !job.state?.ending && (await checkRetryFor(job, policy))
  if (late) return late
  if (poll.deadline?.hasRoomFor(policy.timeoutSeconds * 1000) === false) return deferral(0)
  if (job.envelope.unique) return await (await loadDedupe()).withUniqueLock(job, () => execute(job, Class, policy))
  return await execute(job, Class, policy)
}

async function sendRoundAgain(
  job: DeliveryContext,
  outcome: Outcome & { delaySeconds: number },
): Promise<PendingSettlement> {
  const next = await nextHeader(job, outcome, job.claim !== undefined)
  const conflict = await recordWait(job, next, outcome).catch((error: unknown) => {
    // The attempt has happened, so the message that `recover` sends must count it. A workflow that could not record its
    // wait cannot be woken, so its message must not wait for its timer.
    job.replaceHeader(job.isSuspended ? { ...next, nextAt: undefined } : next)
    throw error
  })
  return conflict ? resolveLateConflict(job, conflict) : requeueAs(job, next, toMs(outcome.delaySeconds))
}

async function recordWait(job: DeliveryContext, next: Header, outcome: Outcome & { delaySeconds: number }) {
  if (job.envelope.unique || job.envelope.coverId)
    await (await loadDedupe()).renewForWait(job, toMs(outcome.delaySeconds))
  return job.claim?.requeue(next, outcome)
}

/** Sends the job's next message, unless the job waits in the line of a limit. */
async function requeueAs(job: DeliveryContext, next: Header, delayMs: number): Promise<PendingSettlement> {
  const { line, queue } = job
  job.replaceHeader(next)
  if (next.woken && next.woken.line !== line?.id) await (await loadLimits()).giveUpTurn(job)
  if (!line || cannotReplace(job)) return redeliver(job, delayMs)
  await line.join({ envelope: job.envelope, queue, delayMs })
  return acknowledge(job.delivery)
}

async function end(job: DeliveryContext, outcome: FinalOutcome, thrown?: Error): Promise<PendingSettlement> {
  const { claim, poll, delivery } = job
  // From here on the job is not run again: if the backend fails, its next message carries the outcome.
  job.carry({ ended: outcome })
  if (poll.hasLostReservation?.(delivery)) await storeHeader(job)
  const conflict = claim && (await savingResult(() => claim.end(outcome)))
  if (!conflict) return await finalizeAndAcknowledge(job, outcome, thrown)
  // A workflow that has been undone ends with the outcome that its record holds.
  const isUndone = conflict.action === 'finalize' && job.state?.undoing === 'done'
  return await (isUndone ? finalizeAndAcknowledge(job, conflict.outcome, thrown) : resolveLateConflict(job, conflict))
}

async function finalizeAndAcknowledge(
  job: DeliveryContext,
  outcome: FinalOutcome,
  thrown?: Error,
): Promise<PendingSettlement> {
  const rival = await finalize(job, outcome, thrown)
  if (rival) return waitForDuplicate(job, rival.ttlMs)
  const { batch, tracking } = job.envelope
  // The failure of a workflow's child is for its parent to handle, and not for whoever runs the parent inline.
  const error = tracking?.parent ? undefined : thrown
  return { settlement: { action: 'acknowledge', delivery: job.delivery }, ended: batch && [job, outcome], error }
}

async function resolveConflict(job: DeliveryContext, conflict: Conflict): Promise<PendingSettlement> {
  const { connection, envelope } = job
  switch (conflict.action) {
    case 'wait':
      return waitForDuplicate(job, conflict.forMs)
    case 'finalize':
      return finalizeAndAcknowledge(job, conflict.outcome)
    case 'resend':
      return requeueAs(job, conflict.next, Math.max(0, Math.ceil((conflict.next.nextAt ?? 0) - connection.now())))
    case 'drop':
      // A send that is repeated after a unique job has freed its lock takes the lock again.
      if (envelope.unique && (conflict.hasEnded || (conflict.next && !conflict.next.unique)))
        await (await loadDedupe()).unlock(connection, envelope)
      if (job.state?.status === 'waiting') await (await loadWorkflows()).afterSuspending(job, job.state)
      return acknowledge(job.delivery)
  }
}

/** This worker stalled past its claim. On an ordered queue its message may be the very one that the job goes on with. */
async function resolveLateConflict(job: DeliveryContext, conflict: Conflict): Promise<PendingSettlement> {
  // It may have taken a workflow's lock after another worker had ended the workflow and freed it.
  if (conflict.action === 'drop' && conflict.hasEnded && job.envelope.locks)
    await (await loadLimits()).releaseLocks(job)
  const isInUse = conflict.action === 'drop' && cannotReplace(job)
  return isInUse ? keep(job.connection, job.delivery, 0) : resolveConflict(job, conflict)
}
