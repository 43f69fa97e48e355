import { removeParked } from '../delivery/parked.ts'
import { canBeWithdrawn } from '../delivery/send.ts'
import { discard } from '../executor/finalize.ts'
import { markCancelled } from '../features/cancel/marker.ts'
import { dropStandbys } from '../features/dedupe/standby.ts'
import { cancelTracked } from '../features/tracking/cancel.ts'
import { type Envelope, peek } from '../model/envelope.ts'
import type { JobState } from '../model/job-state.ts'
import { currentTenant, isVisible } from '../runtime/context.ts'
import type { Connection, Engine } from '../runtime/engine.ts'
import { queuesOf } from '../runtime/queues.ts'
import { normalizeId } from '../support/ids.ts'
import { check, is } from '../support/options.ts'
import { delayedInTransport } from './delayed/delayed.ts'
import { isHiddenDevRecord, withDevRecords } from './jobs/dev-records.ts'
import { findState, type JobReference } from './jobs/find.ts'

/**
 * Cancels a tracked job that has not finished, or a delayed job that has not started. `unknown` is any other job
 * without a record, which may therefore still run.
 */
export async function cancelJob(engine: Engine, job: JobReference): Promise<'cancelled' | 'ended' | 'unknown'> {
  const found = await withDevRecords(() => findState(engine, job))
  if (!found) return job[1] === undefined && (await cancelDelayed(engine, job[0] as string)) ? 'cancelled' : 'unknown'
  if (!mayCancel(found.state)) return 'unknown'
  return (await cancelTracked(found.connection, found)) ? 'cancelled' : 'ended'
}

/** As `cancelJob`, for a caller who gets only true or false, and would take false to mean that the job has ended. */
export async function cancelOrWarn(engine: Engine, job: JobReference): Promise<boolean> {
  const outcome = await cancelJob(engine, job)
  if (outcome === 'unknown') {
    engine.events.warn(
      job[1] === undefined
        ? 'cancel() found no job with the id that it was given. Either its record has expired, or it is untracked and may still run. To cancel a job that is not delayed, give its class "static tracked = true".'
        : 'cancel() found no job with the key that it was given. A key belongs to one class and one tenant, so cancel inside the same withTenant() as the dispatch.',
    )
  }
  return outcome === 'cancelled'
}

/** A job that production would not track can be cancelled only while it waits for its first run, as it could there. */
const mayCancel = ({ envelope, status }: JobState) =>
  !isHiddenDevRecord(envelope) || (status === 'delayed' && canBeWithdrawn(envelope))

async function cancelDelayed(engine: Engine, given: string): Promise<boolean> {
  check('The id to cancel', given, is.text)
  const id = normalizeId(given)
  if (!/^[a-z\d-]{1,64}$/.test(id)) return false
  for (const connection of await engine.searchScope()) {
    if ((await cancelByMarker(connection, id)) || (await withdraw(connection, id))) return true
  }
  return false
}

/** The job is removed last. If this process dies before that, a worker receives the job and finalizes it. */
async function cancelByMarker(connection: Connection, id: string): Promise<boolean> {
  const marker = await markCancelled(connection, id)
  if (!marker) return false
  await endCancelled(connection, marker)
  if (marker.parkedAt) await removeParked(connection, [marker.parkedAt])
  else await connection.transport.delayed?.withdraw(id)
  return true
}

async function withdraw(connection: Connection, id: string): Promise<boolean> {
  const { delayed } = connection.transport
  if (!delayed || !(await mayWithdraw(connection, id))) return false
  const message = await delayed.withdraw(id)
  const envelope = message && peek(message.body)
  if (envelope) await endCancelled(connection, { envelope, queue: message.queue })
  return envelope !== undefined
}

async function endCancelled(connection: Connection, job: { envelope: Envelope; queue: string }): Promise<void> {
  // The dispatches of a unique job's duplicates returned its id, so cancelling that id cancels them too.
  if (job.envelope.unique) await dropStandbys(connection, job.envelope)
  await discard(connection, [job])
}

/** A transport knows nothing of tenants, so a tenant must first find the job among its own. */
async function mayWithdraw(connection: Connection, id: string): Promise<boolean> {
  if (currentTenant() === connection.tenant || currentTenant() === undefined) return true
  for (const queue of await queuesOf(connection)) {
    for await (const job of delayedInTransport(connection, queue)) if (job.id === id) return isVisible(job.tenant)
  }
  return false
}
