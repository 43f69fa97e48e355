import { afterUnknownName, resume } from '../delivery/checks.ts'
import type { DeliveryContext } from '../delivery/job-context.ts'
import { isTrackedClass, notOnFifo } from '../delivery/labels.ts'
import { acknowledge, type PendingSettlement } from '../delivery/settlement.ts'
import { restoreHeader } from '../delivery/stored-header.ts'
import { checkBatch } from '../features/batch/member.ts'
import { markStarted } from '../features/cancel/marker.ts'
import { canStillExpire, isTooLate } from '../features/expiry/expiry.ts'
import { adoptRecordedFailure } from '../features/failed/records.ts'
import { forward } from '../features/outbox/relay.ts'
import type { JobClass } from '../model/job.ts'
import { isWorkflowClass } from '../model/job-class.ts'
import { CANCELLED, CANCELLED_WITH_CALL, EXPIRED, failure, type Outcome } from '../model/outcome.ts'
import { loadDedupe, loadTracking, loadWorkflows } from './modules.ts'

// The queue's own work, before any of the user's code. An error here costs the job no attempt.

/** Brings the envelope up to date, before the job is claimed. Resolves with a settlement if it goes no further. */
export async function prepare(job: DeliveryContext): Promise<PendingSettlement | undefined> {
  const { connection, delivery, Class } = job
  const isRedelivery = delivery.receiveCount > 1
  const wasKept = isRedelivery && (await restoreHeader(job))
  if (job.envelope.backendErrors && job.envelope.unique) await (await loadDedupe()).renewAfterOutage(job)
  const early = (wasKept || job.envelope.backendErrors) && (await resume(job, wasKept))
  if (early) return early
  if (job.envelope.unadmitted) return forward(connection, job.envelope, job.queue).then(() => acknowledge(delivery))

  if (Class && lacksTracking(job, Class)) await (await loadTracking()).startTracking(job, Class)
  const { ended, tracking, wake, workflow, sealed } = job.envelope
  // This comes before the claim, so that the children in one poll share the read.
  if (tracking?.parent && !ended) job.isAbandoned = await (await loadWorkflows()).isAbandoned(connection, job.envelope)
  if (workflow && tracking?.parent?.round) await (await loadWorkflows()).noteOldFailure(job)
  if (isRedelivery && !(ended || tracking || wake)) await adoptRecordedFailure(job)
  // An earlier delivery may have stored step results and died before it could mark the envelope.
  if (isRedelivery || delivery.dead) job.carry({ stepped: true })
  // The producer may have had only the job's definition, which does not say that it is a workflow.
  if (Class && !wake && !workflow && isWorkflowClass(Class)) job.carry({ workflow: true })
  // Another producer may have sent an encrypted job in the clear. Whatever is stored of it from here on is sealed.
  if (Class?.encrypted && sealed === undefined) job.carry(await connection.engine.cipher.sealData(job.envelope))
  return undefined
}

/** What happens before a run. Resolves with an outcome if the job must not run now. */
export async function checkBeforeRun(job: DeliveryContext): Promise<Outcome | undefined> {
  const { connection, envelope, queue, Class } = job
  if (job.malformed) return failure('malformed', job.malformed.error)
  // The outcome of a workflow that is being undone is decided, and nothing may keep it from its undos.
  if (job.state?.ending) return Class ? undefined : afterUnknownName(job)
  if (job.isAbandoned) return CANCELLED_WITH_CALL
  const stop =
    (envelope.batch && (await checkBatch(job))) ||
    (envelope.debounce && (await (await loadDedupe()).checkDebounce(job))) ||
    (envelope.duplicate && (await (await loadDedupe()).checkDuplicate(job)))
  if (stop) return stop
  if (envelope.ticket) {
    if (!(await markStarted(connection, envelope.id))) return CANCELLED
    job.carry({ ticket: undefined })
  }
  if (canStillExpire(job) && (await isTooLate(job))) return EXPIRED
  if (envelope.workflow && connection.transport.capabilities(queue).ordered)
    return failure('malformed', notOnFifo(envelope.job, queue))
  return Class ? undefined : afterUnknownName(job)
}

/** A job that has been running under an ordinary claim keeps it, since a record would not know what that claim does. */
function lacksTracking({ envelope, connection }: DeliveryContext, Class: JobClass): boolean {
  if (envelope.tracking || envelope.wake || envelope.ended || !isTrackedClass(connection.engine, Class)) return false
  return isWorkflowClass(Class) || Boolean(envelope.generation) || !(envelope.once || envelope.round)
}
