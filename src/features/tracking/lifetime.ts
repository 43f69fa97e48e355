import type { Envelope } from '../../model/envelope.ts'
import type { JobState } from '../../model/job-state.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { MESSAGE_LIFE_MS } from '../../store/keys.ts'
import { toMs } from '../../support/clock.ts'
import { hasEnded, isClosed } from './state.ts'

// How long a record and its index entries are kept. Times are in epoch milliseconds, and undefined means for good.

const DAY_MS = 86_400_000

export const keepTrackedMs = ({ config }: Engine): number => toMs(config.keepTracked ?? MESSAGE_LIFE_MS / 1000)

export const longestKeepMs = (connection: Connection): number =>
  Math.max(keepTrackedMs(connection.engine), MESSAGE_LIFE_MS)

const dueAtOf = ({ nextAt, dueAt }: Envelope) => nextAt ?? dueAt

/** A record stays until its job has ended. That of a failed workflow stays for as long as it can be retried. */
export function recordExpiry(connection: Connection, state: JobState): number | undefined {
  const { envelope, status, finishedAt = 0 } = state
  if (!hasEnded(state) || (envelope.workflow && !isClosed(state))) return undefined
  if (status === 'cancelled') return Math.max(finishedAt, dueAtOf(envelope)) + longestKeepMs(connection)
  // The record is also the claim, so where a job must not run twice it outlives every duplicate message.
  const isGuard = envelope.once || envelope.workflow
  return (state.forgottenAt ?? finishedAt) + (isGuard ? longestKeepMs(connection) : keepTrackedMs(connection.engine))
}

/** Until when the index entries and the stored body are needed, unless the record changes before then. */
export function indexExpiry(connection: Connection, state: JobState): number | undefined {
  const { envelope, hasLongWait, hasStoredBody, waitingFor, revision } = state
  if (hasEnded(state)) return recordExpiry(connection, state)
  const hasNoMessage = hasLongWait || waitingFor?.limit !== undefined
  const mayLoseData = hasStoredBody && envelope.workflow && revision > 0
  if (!connection.transport.expiresMessages || hasNoMessage || mayLoseData) return undefined
  return Math.max(connection.now(), dueAtOf(envelope)) + MESSAGE_LIFE_MS
}

/** A new record's entries get some spare time, so that most jobs never write them again. */
export function withFirstIndexTime(connection: Connection, state: JobState): JobState {
  if (!connection.transport.expiresMessages) return state
  const { dueAt, workflow } = state.envelope
  return { ...state, indexedUntil: dueAt + longestKeepMs(connection) + (workflow ? 31 : 1) * DAY_MS }
}

/** Whether a message that finds no record has outlived it. The job has then ended or was cancelled, and must not run. */
export function hasOutlivedRecord(connection: Connection, { tracking, generation, unique }: Envelope): boolean {
  if (!tracking?.recorded || generation) return false
  // A dispatch that seems to have failed takes its record back, unless it has a key. Its message may still arrive.
  const isKeyed = tracking.key !== undefined && !unique
  return isKeyed || connection.now() > (tracking.createdAt ?? 0) + MESSAGE_LIFE_MS
}

export const ttlUntil = (connection: Connection, at: number | undefined): number | undefined =>
  at === undefined ? undefined : Math.max(1, Math.ceil(at - connection.now()))
