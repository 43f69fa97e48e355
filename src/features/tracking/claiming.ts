import { claimLifeMs, takeClaim } from '../../delivery/claim.ts'
import { decrypt } from '../../delivery/instantiate.ts'
import type { DeliveryContext } from '../../delivery/job-context.ts'
import { devMark, tagsOf } from '../../delivery/labels.ts'
import type { Claim, Conflict } from '../../model/claim.ts'
import { bodyOf, type Envelope } from '../../model/envelope.ts'
import type { JobClass } from '../../model/job.ts'
import type { JobState } from '../../model/job-state.ts'
import { unpack } from '../../model/values.ts'
import { randomToken } from '../../support/ids.ts'
import { recordedFailure, removeRecords } from '../failed/records.ts'
import { conflictWith, isNewCall, isOwner } from './conflicts.ts'
import { HeldRecord } from './held-record.ts'
import { hasOutlivedRecord, withFirstIndexTime } from './lifetime.ts'
import { addToIndexes } from './listing.ts'
import { firstVersion } from './sending.ts'
import { bodyFields, hasEnded, isClosed, newState, reopened, restarted, withEndedAttempt, withHeader } from './state.ts'
import { bodyItems, changeState, envelopeOf, readArchived, readState, type StoredState } from './store.ts'

/**
 * Decides how a message that is only about a job, such as a wake-up, changes the job's unfinished record. It returns the
 * next state, or undefined for no change. To run the job in this delivery, it passes that state through `take`.
 */
export type Join = (state: JobState, take: (state: JobState) => JobState) => JobState | undefined

/** Takes a tracked job's record, in order to run the job. `join` is given if the message is not the job's own. */
export async function claimRecord(job: DeliveryContext, join?: Join, known?: StoredState): Promise<Claim | Conflict> {
  const { connection, envelope: message, queue } = job
  const token = randomToken(connection.clock)
  await connection.exactNow()
  let needsIndex = false

  const take = (state: JobState): JobState => ({
    ...state,
    status: 'running',
    queue,
    owner: message.copy,
    waitingFor: undefined,
    lease: { token, until: connection.now() + claimLifeMs(job) },
    undoing: state.undoing ?? (state.ending && !message.ended ? 'begun' : undefined),
    current: state.current ?? { startedAt: connection.now(), appVersion: connection.engine.appVersion },
  })
  const decide = (state: JobState | undefined): JobState | undefined => {
    if (!state) {
      needsIndex = !join && !hasOutlivedRecord(connection, message)
      return needsIndex ? take(withFirstIndexTime(connection, newState(message, queue))) : undefined
    }
    if (state.envelope.id !== message.id || state.lease?.token === token) return undefined
    if (isClosed(state)) {
      if (state.outcome?.kind !== 'skipped' || !state.outcome.withCall || !isNewCall(state, message)) return undefined
      needsIndex = true
      return take(restarted(state, message))
    }
    if (state.lease && isOwner(state, message)) {
      const isLive = state.lease.until > connection.now()
      // A message with a later round, or with an outcome, was sent by the lease's holder as it gave up. But a duplicate
      // may have taken the job over since, and be running it.
      if (isLive && state.attempts?.at(-1)?.outcome === 'crashed') return undefined
      if (message.ended || (message.round ?? 0) > (state.envelope.round ?? 0)) return take(withHeader(state, message))
      if (isLive) return undefined
      // The worker that died may have created the record, and not got as far as its index entries.
      needsIndex = true
      return take(withEndedAttempt(state, { outcome: 'crashed' }))
    }
    return join ? join(state, take) : start(state, message, take)
  }

  const standing = await changeState(connection, message.id, known ?? (await likelyState(job)), decide)
  const stored = standing?.state.envelope.id === message.id ? standing : await readArchived(connection, message.id)
  // A failed job can outlast its record, and a later job may have taken its key. Its retry then runs without a record.
  if (!stored) return message.generation && !join ? takeClaim(job) : { action: 'drop', hasEnded: true }
  const { state } = stored
  job.state = state
  if (state.lease?.token !== token) {
    const conflict = conflictWith(state, job)
    if (conflict.action === 'finalize' || conflict.action === 'resend') await adoptState(job, state)
    return conflict
  }
  if (needsIndex) {
    const body = join ? [] : bodyItems(connection, state, message)
    await Promise.all([addToIndexes(connection, state), body.length > 0 && connection.store.put(body)])
  }
  if (message.generation) await removeEarlierFailure(job, state)
  await adoptState(job, state)
  const record = new HeldRecord(job, stored, token)
  if (job.Class?.encrypted && job.envelope.sealed === undefined && !state.run) await sealRecord(job, record, state)
  return record
}

/** Another producer has sent an encrypted workflow in the clear. Its record decides whether its log is sealed. */
async function sealRecord(job: DeliveryContext, record: HeldRecord, state: JobState): Promise<void> {
  const { connection } = job
  job.claim = record
  job.carry(await connection.engine.cipher.sealData(job.envelope))
  const sealed = (held: JobState) => ({ ...held, ...bodyFields({ ...held.envelope, ...bodyOf(job.envelope) }) })
  await connection.store.put(bodyItems(connection, sealed(state), job.envelope))
  await record.commit(sealed)
}

function start(state: JobState, message: Envelope, take: (state: JobState) => JobState): JobState | undefined {
  const [generation, own] = [state.envelope.generation ?? 0, message.generation ?? 0]
  if (state.status === 'failed') {
    // A child that must not go on from its error gives its workflow that error again.
    if (isNewCall(state, message))
      return state.actedOnError || state.envelope.actedOnError
        ? undefined
        : take(reopened(state, { ...message, generation: generation + 1 }))
    return own > generation ? take(reopened(state, message)) : undefined
  }
  // A child that was retried by hand may wait for weeks, so it reports to the new call in place of the old one.
  if (state.status === 'waiting' && isNewCall(state, message)) {
    const tracking = { ...state.envelope.tracking, parent: message.tracking?.parent }
    return { ...state, envelope: { ...state.envelope, tracking, revived: undefined } }
  }
  if (hasEnded(state) || state.lease || state.status === 'waiting' || isNewCall(state, message)) return undefined
  const isDue = own === generation && (message.round ?? 0) >= (state.envelope.round ?? 0)
  return isDue ? take(withHeader(state, message)) : undefined
}

/** On a first delivery the record is most likely as its dispatcher left it, so the swap is tried without a read. */
async function likelyState({
  connection,
  envelope,
  delivery,
  queue,
}: DeliveryContext): Promise<StoredState | undefined> {
  if (delivery.receiveCount > 1 || envelope.hop || envelope.generation) return readState(connection, envelope.id)
  if (envelope.tracking?.parent || envelope.copy === undefined) return undefined
  return { version: firstVersion(envelope.copy), state: withFirstIndexTime(connection, newState(envelope, queue)) }
}

/** The record knows more than the message: a wake-up carries none of the job, and a parent does not know its generation. */
async function adoptState(job: DeliveryContext, state: JobState): Promise<void> {
  const { copy, ended, backendErrors, wake, workflow } = job.envelope
  // If a worker dies, its original message comes back, without the fields that the run had added to the record.
  const { locks, sealsErrors, actedOnError } = { ...job.envelope, ...state.envelope }
  const known = { generation: state.envelope.generation, locks, sealsErrors, actedOnError }
  if (!wake && !workflow) return job.carry(known)
  const whole = await envelopeOf(job.connection, state)
  // A wake-up that could not be replaced comes back with the workflow's header, but still without its data.
  if (wake) job.envelope = { ...whole, copy, ended, backendErrors }
  else job.carry({ ...bodyOf(whole), ...known })
}

/** A job that runs again is no longer a failed job, even if whoever retried it died before removing that record. */
async function removeEarlierFailure(job: DeliveryContext, { envelope }: JobState): Promise<void> {
  const failure = await recordedFailure(job)
  if (failure && (failure.record.envelope.generation ?? 0) < (envelope.generation ?? 0)) await removeRecords([failure])
}

/** Starts to track a job that should be tracked, but was sent by a producer that did not know so. */
export async function startTracking(job: DeliveryContext, Class: JobClass): Promise<void> {
  const { connection, envelope } = job
  const packed = await decrypt(job)
  const readTags = async () =>
    packed instanceof Error ? undefined : tagsOf(connection.engine, Class, envelope, unpack(packed))
  // Data that breaks the tags is reported when the job runs with it.
  const tags = await readTags().catch(() => undefined)
  const createdAt = Math.min(envelope.dueAt, job.delivery.sentAt)
  job.carry({ tracking: { createdAt, tags, sortId: envelope.id, forDev: devMark(connection.engine, Class) } })
}
