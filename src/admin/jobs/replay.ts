import { enqueueOne } from '../../delivery/dispatch.ts'
import { EnvelopeBuilder } from '../../delivery/envelope-builder.ts'
import { asEncrypted } from '../../delivery/labels.ts'
import { markReplayed } from '../../features/failed/records.ts'
import { hasEnded } from '../../features/tracking/state.ts'
import { envelopeOf } from '../../features/tracking/store.ts'
import type { DispatchResult } from '../../model/dispatch-options.ts'
import { makeJob } from '../../model/job-class.ts'
import { withFields } from '../../model/outgoing.ts'
import { unpack } from '../../model/values.ts'
import { currentContext, within } from '../../runtime/context.ts'
import type { Engine } from '../../runtime/engine.ts'
import { UsageError } from '../../support/errors.ts'
import { findRecord } from '../failed/search.ts'
import { findState, noSuchJob } from './find.ts'

/** Dispatches a finished job again, as a new tracked job. It has no key, and is no part of the old one's chain or batch. */
export async function replayJob(engine: Engine, id: string): Promise<DispatchResult> {
  const { envelope, queue, connection } = await finishedJob(engine, id)
  const Class = engine.jobs.find(envelope.job)
  if (!Class) throw new UsageError(`"${envelope.job}" is not among this config's jobs, so it cannot be replayed here.`)
  const data = unpack(await engine.cipher.open(envelope, envelope))
  const result = await within({ ...currentContext(), tenant: envelope.tenant }, async () => {
    const built = await new EnvelopeBuilder(engine, { queue, connection }, envelope.priority).job(
      Object.assign(makeJob(Class, data), { data }),
    )
    const job = envelope.sealed === undefined ? built : await asEncrypted(engine, built)
    // The tags of its dispatch are known only as they were stored.
    const tags = envelope.tracking?.tags ?? job.envelope.tracking?.tags
    return enqueueOne(engine, withFields(job, { group: envelope.group, tracking: { tags } }), {})
  })
  const failure = await findRecord(engine, id)
  // The new job is on its way, so an error here must not make the caller replay it again.
  if (failure) await markReplayed(failure, result.id).catch(engine.events.report)
  return result
}

async function finishedJob(engine: Engine, id: string) {
  const found = await findState(engine, [id])
  if (!found) {
    const failure = await findRecord(engine, id)
    if (failure) return failure.record
    throw noSuchJob(engine, id)
  }
  const { connection, state } = found
  if (!hasEnded(state))
    throw new UsageError(`${state.envelope.job} ${id} has not finished. Wait for it, or cancel it first.`)
  const envelope = await envelopeOf(connection, state)
  if (envelope.data === undefined && envelope.sealed === undefined) {
    throw new UsageError(
      `${envelope.job} ${id} was cancelled with its workflow before it started, so its data was not kept. Replay the workflow.`,
    )
  }
  return { envelope, queue: state.queue, connection: connection.name }
}
