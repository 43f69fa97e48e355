import { namedError } from '../support/errors.ts'
import type { Owner, Payload } from './cipher.ts'

/**
 * Why a job failed. `crashed`: it kept killing its worker. `unknown`: the worker has no class of that name.
 * `malformed`: its message or its data could not be read.
 */
export type FailureReason = 'threw' | 'timed out' | 'crashed' | 'unknown' | 'malformed'

/** Why a job ended without running. */
export type SkipReason = 'middleware' | 'duplicate' | 'debounced' | 'cancelled' | 'expired'

interface SkippedOutcome {
  readonly kind: 'skipped'
  readonly reason: SkipReason
  /** Another member of its batch has failed. The batch keeps this one, and a retry of the batch runs it. */
  readonly isKept?: boolean
  /** It is a child, and was cancelled because its workflow no longer waited for it. */
  readonly withCall?: boolean
}

/** What becomes of a job after one delivery. */
export type Outcome =
  | { readonly kind: 'completed' }
  /** An attempt was spent. There is no error if the job released itself. */
  | { readonly kind: 'retry'; readonly delaySeconds: number; readonly error?: Error }
  /** No attempt was spent. */
  | { readonly kind: 'deferred'; readonly delaySeconds: number }
  | { readonly kind: 'failed'; readonly error: Error; readonly reason: FailureReason }
  | SkippedOutcome

/** What a tracked job returned. If that could not be stored, `isMissing` is set and the payload says why. */
export type StoredResult = Payload & { readonly isMissing?: boolean }

/** How a job ended, in its stored form. It holds enough for any later delivery to finalize the job. */
export type FinalOutcome = { readonly stepped?: boolean | undefined } & (
  | { readonly kind: 'completed'; readonly result?: StoredResult | undefined }
  | SkippedOutcome
  | {
      readonly kind: 'failed'
      readonly reason: FailureReason
      readonly error: Payload
      readonly attempts: number
      /** What an untracked job logged in its last attempt. */
      readonly log?: Payload | undefined
    }
)

export const COMPLETED = { kind: 'completed' } as const
export const CANCELLED = { kind: 'skipped', reason: 'cancelled' } as const
export const CANCELLED_WITH_CALL = { ...CANCELLED, withCall: true } as const
export const EXPIRED = { kind: 'skipped', reason: 'expired' } as const

export const failure = (reason: FailureReason, error: Error): Outcome & { kind: 'failed' } => ({
  kind: 'failed',
  reason,
  error,
})

export const deferral = (delaySeconds: number): Outcome => ({ kind: 'deferred', delaySeconds })

/** Whether the job counts as a success. One that was skipped does too, unless it was cancelled or expired. */
export const isSuccess = (outcome: FinalOutcome): boolean =>
  outcome.kind === 'completed' ||
  (outcome.kind === 'skipped' && outcome.reason !== 'cancelled' && outcome.reason !== 'expired')

export const isKeptWithBatch = (outcome: FinalOutcome | undefined): boolean =>
  outcome?.kind === 'skipped' && outcome.isKept === true

export type FailedOutcome = FinalOutcome & { kind: 'failed' }

export const skipError = ({ job, id }: Owner, reason: string): Error =>
  reason === 'cancelled'
    ? namedError('CancelledError', `${job} ${id} was cancelled.`)
    : namedError('SkippedError', `${job} ${id} was skipped (${reason}), so it has no result.`)

export const missingResultError = (why: string): Error =>
  namedError('MissingResultError', `The job completed, but its result was not stored. ${why}`)
