import { bodyOf, type Envelope, headerOf } from '../../model/envelope.ts'
import type { AttemptRecord } from '../../model/job-record.ts'
import type { JobState, StoredAttempt } from '../../model/job-state.ts'
import { type FinalOutcome, isSuccess } from '../../model/outcome.ts'

export const MAX_ATTEMPTS = 20
/** A body up to this size costs less inside the record than as an item of its own. */
const MAX_INLINE_BODY = 1000

export const hasEnded = ({ status }: JobState): boolean =>
  status === 'completed' || status === 'failed' || status === 'cancelled'

/** Whether nothing can make the job run again. */
export const isClosed = (state: JobState): boolean =>
  hasEnded(state) && (state.status !== 'failed' || state.isClosed === true)

/** Whether the job has ended, or only has steps left to undo. */
export const isEnding = (state: JobState): boolean => state.ending !== undefined || hasEnded(state)

export function newState(envelope: Envelope, queue: string): JobState {
  const status = envelope.dueAt > (envelope.tracking?.createdAt ?? 0) ? 'delayed' : 'queued'
  return { revision: 0, status, queue, ...bodyFields(envelope) }
}

/** The job as its record holds it. */
export function bodyFields(
  envelope: Envelope,
  maxInline = MAX_INLINE_BODY,
): Pick<JobState, 'envelope' | 'hasStoredBody' | 'isSealed'> {
  const hasStoredBody = JSON.stringify(bodyOf(envelope)).length > maxInline || undefined
  const isSealed = (hasStoredBody && envelope.sealed !== undefined) || undefined
  return { envelope: hasStoredBody ? headerOf(envelope) : envelope, hasStoredBody, isSealed }
}

/** The state with the header of this envelope. Its body stays where it is. */
export function withHeader(state: JobState, envelope: Envelope): JobState {
  const header = { ...headerOf(envelope), ended: undefined, tracking: trackingOf(state, envelope) }
  return { ...state, envelope: { ...header, ...bodyOf(state.envelope) } }
}

/** Keeps what the index lists the job under. A duplicate message may carry later values. */
const trackingOf = (state: JobState, { tracking }: Envelope) => ({
  ...tracking,
  createdAt: state.envelope.tracking?.createdAt,
  sortId: state.envelope.tracking?.sortId,
})

/** Moves the attempt that is under way into the history. */
export function withEndedAttempt(
  state: JobState,
  end: Pick<StoredAttempt, 'outcome' | 'finishedAt' | 'error'>,
): JobState {
  if (!state.current) return state
  const attempt = { attempt: (state.envelope.attempts ?? 0) + 1, ...state.current, ...end }
  return { ...state, current: undefined, attempts: [...(state.attempts ?? []), attempt].slice(-MAX_ATTEMPTS) }
}

export function ended(state: JobState, outcome: FinalOutcome, now: number, owner: string | undefined): JobState {
  const status = outcome.kind === 'failed' ? 'failed' : isSuccess(outcome) ? 'completed' : 'cancelled'
  const closed = withEndedAttempt(state, { outcome: attemptOutcome(outcome), finishedAt: now })
  // A workflow that waits has no message, and `nextAt` is only when its timer is due.
  const envelope = state.status === 'waiting' ? { ...state.envelope, nextAt: undefined } : state.envelope
  const rest = { lease: undefined, waitingFor: undefined, ending: undefined, inbox: inboxAtEnd(state) }
  return { ...closed, ...rest, envelope, status, outcome, finishedAt: now, owner }
}

/** Decides a workflow's outcome, which takes effect when its steps are undone. */
export const endingWith = (state: JobState, outcome: FinalOutcome): JobState => ({
  ...state,
  ending: state.ending ?? outcome,
  inbox: inboxAtEnd(state),
})

/** Ends a job that this process is not running. A workflow with undos needs a worker for that. */
export const endedFromOutside: typeof ended = (state, outcome, now, owner) => {
  if (state.undos !== undefined) return endingWith(state, outcome)
  // A step may be running under the workflow's locks. So they are left to its worker, or to the tick if that has died.
  const envelope = state.lease ? { ...state.envelope, locks: undefined } : state.envelope
  return ended({ ...state, envelope }, outcome, now, owner)
}

const inboxAtEnd = ({ inbox }: JobState) => inbox && { ...inbox, acceptedAtEnd: inbox.acceptedAtEnd ?? inbox.accepted }

/** Opens a failed job again, for a retry by hand or by its parent. */
export function reopened(state: JobState, envelope: Envelope): JobState {
  const { outcome, attempts = [] } = state
  const error = outcome?.kind === 'failed' ? outcome.error : undefined
  const history = attempts.map((attempt) => (attempt === attempts.at(-1) ? { error, ...attempt } : attempt))
  const open = { status: 'queued', outcome: undefined, finishedAt: undefined, owner: undefined } as const
  const inbox = state.inbox && { ...state.inbox, acceptedAtEnd: undefined }
  return { ...withHeader(state, envelope), ...open, attempts: history, inbox }
}

/** Starts a child afresh that was cancelled with its call, because a retry of its workflow has called it again. */
export function restarted(state: JobState, envelope: Envelope): JobState {
  const { revision, queue, indexedUntil, partitions, run, runNumber = 0 } = state
  return { ...newState(envelope, queue), revision, indexedUntil, partitions, runNumber: run && runNumber + 1 }
}

function attemptOutcome(outcome: FinalOutcome): AttemptRecord['outcome'] {
  if (outcome.kind === 'skipped') return outcome.reason === 'cancelled' ? 'cancelled' : 'skipped'
  if (outcome.kind === 'completed') return 'completed'
  return outcome.reason === 'timed out' || outcome.reason === 'crashed' ? outcome.reason : 'failed'
}
