import type { FailureReason } from '../../model/outcome.ts'
import type { StoredError } from '../../model/stored-error.ts'
import type { FailureFilter } from './search.ts'

/** A job that failed permanently, as `queue().failed` returns it. */
export interface FailedJob {
  /** The job's id. */
  id: string
  /** The job's name. */
  job: string
  /** The connection that it ran on. */
  connection: string
  /** The queue that it came from. */
  queue: string
  /** The tenant that dispatched it. */
  tenant: string | undefined
  /** The batch that it belongs to. */
  batchId: string | undefined
  /** The job's data, or the raw body of a message that was not a job. It is undefined if no key can decrypt it. */
  data: unknown
  /** Whether the job's data or its error is stored encrypted. */
  encrypted: boolean
  /** The error of its last attempt. */
  error: StoredError
  /** Why it failed. */
  reason: FailureReason
  /** How many attempts it made. */
  attempts: number
  /** When it failed. */
  failedAt: Date
  /** The request id of the Lambda invocation in which it failed. */
  requestId: string | undefined
  /** The `appVersion` of the worker on which it failed. */
  appVersion?: string | undefined
  /** The tags of a tracked job. */
  tags?: string[] | undefined
  /** The id of the job that its last replay dispatched. A retry would then do the work twice. */
  replayedAs?: string | undefined
}

/** The options of `queue().failed.list()`. */
export interface FailedListOptions extends FailureFilter {
  /** The most jobs in one page. Default: 50. */
  limit?: number | undefined
  /** The `cursor` of the previous page. */
  cursor?: string | undefined
}
