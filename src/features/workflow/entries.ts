import type { Payload } from '../../model/cipher.ts'
import type { StepRecord } from '../../model/job-record.ts'
import type { JobState } from '../../model/job-state.ts'
import type { Destination, OperationId, OperationResult } from '../../model/wake.ts'

// What a workflow's log is made of, and how its newest part changes inside the record.

/** An operation that has begun. Its `op` is its name, or in an encrypted workflow the HMAC of that. */
export interface Started extends OperationId {
  readonly kind: StepRecord['kind']
  readonly startedAt: number
  /** In an encrypted workflow: the name and the keys, sealed. */
  readonly label?: Payload | undefined
  readonly keys?: readonly string[] | undefined
  /** When its timer is due. */
  readonly until?: number | undefined
  /** How many children have been sent so far. */
  readonly sent?: number | undefined
  readonly hasUndo?: boolean | undefined
  /** Left out if it is that of the run. */
  readonly appVersion?: string | undefined
}

/** An operation that waits for a timer, a notification, a message or other jobs. */
export interface Pending extends Started {
  /** Where its children go. */
  readonly children?: Destination | undefined
  /** How many members of a `callMany` may have been sent, counting those that are being sent now. */
  readonly atMost?: number | undefined
  /** Every child has been sent. */
  readonly isSent?: boolean | undefined
}

/** An operation that has ended. Of several entries for one operation and round, the first counts. */
export type Ended = Started & OperationResult & { readonly tookMs: number; readonly is?: undefined }

export type LogEntry =
  | Ended
  /** A later one for the same operation may have only the fields that changed. */
  | (OperationId & Partial<Pending> & { readonly is: 'pending' })
  /** A retry runs the operation again, in this round. */
  | (OperationId & { readonly is: 'voided' })

/** A workflow's part of its record. */
export interface Run {
  /** How many of the oldest entries are in pages, and no longer here. */
  readonly paged?: number | undefined
  readonly tail?: readonly LogEntry[] | undefined
  /** The operations that wait, as long as they are few. */
  readonly pending?: readonly Pending[] | undefined
  /** Many operations have waited at once. They are in the log, and their outcomes may arrive as items of their own. */
  readonly isWide?: boolean | undefined
  /** In format 2: the current round of each operation that a retry has voided. */
  readonly rounds?: readonly (readonly [op: string, round: number])[] | undefined
  /** Set from a failure until its retry: how much of the log the code had seen when it threw. */
  readonly seen?: number | undefined
  /** How much of the log an earlier delivery has given to the code. */
  readonly reached?: number | undefined
  /** A new operation whose name may differ at each replay, and how long the log was then. */
  readonly doubted?: { readonly op: string; readonly after: number } | undefined
  /** Set from a throw until the retry's first write: how much of the log the code had seen. What follows runs anew. */
  readonly threwAfter?: number | undefined
  /** The version of the code that began the run. */
  readonly appVersion?: string | undefined
  /** For a continuation: its position among notifications. */
  readonly since?: string | undefined
}

const MAX_INLINE_PENDING = 4
const MAX_INLINE_PENDING_BYTES = 1500

export const runOf = (state: Pick<JobState, 'run'>): Run => state.run ?? {}

export const withRun = (state: JobState, change: Run): JobState => ({ ...state, run: { ...state.run, ...change } })

export const isSame = (a: OperationId, b: OperationId): boolean => a.op === b.op && (a.round ?? 0) === (b.round ?? 0)

export const hasFailed = ({ error, stored, isStopped }: OperationResult): boolean =>
  Boolean(error || stored?.isError || isStopped)

export const endsInTail = (state: JobState, id: OperationId): boolean =>
  runOf(state).tail?.some((entry) => !entry.is && isSame(entry, id)) ?? false

export const withEntries = (state: JobState, entries: readonly LogEntry[]): JobState =>
  withRun(state, { tail: [...(runOf(state).tail ?? []), ...entries] })

/** Adds an operation's outcome, unless the record already has one for it. */
export function withOutcome(state: JobState, started: Started, result: OperationResult, now: number): JobState {
  if (endsInTail(state, started)) return state
  const { pending = [] } = runOf(state)
  const { children, atMost, isSent, ...known }: Pending = pending.find((other) => isSame(other, started)) ?? started
  const rest = pending.filter((other) => !isSame(other, started))
  const entry = { ...known, ...result, tookMs: Math.max(0, now - known.startedAt) }
  const next = withRun(withEntries(state, [entry]), { pending: rest.length > 0 ? rest : undefined })
  return entry.hasUndo && !hasFailed(entry) ? { ...next, undos: (state.undos ?? 0) + 1 } : next
}

/** Notes operations that wait. Each comes whole, and as what has changed since it was last noted. */
export function withPending(
  state: JobState,
  operations: readonly { whole: Pending; change: OperationId & Partial<Pending> }[],
): JobState {
  if (operations.length === 0) return state
  const { pending = [], isWide } = runOf(state)
  const toEntry = (operation: OperationId): LogEntry => ({ ...operation, is: 'pending' })
  if (isWide)
    return withEntries(
      state,
      operations.map(({ change }) => toEntry(change)),
    )
  const all = [
    ...pending.filter((other) => !operations.some(({ whole }) => isSame(other, whole))),
    ...operations.map(({ whole }) => whole).filter((whole) => !endsInTail(state, whole)),
  ]
  if (all.length <= MAX_INLINE_PENDING && JSON.stringify(all).length <= MAX_INLINE_PENDING_BYTES)
    return withRun(state, { pending: all.length > 0 ? all : undefined })
  return withRun(withEntries(state, all.map(toEntry)), { pending: undefined, isWide: true })
}
