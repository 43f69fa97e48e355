import type { Payload } from './cipher.ts'
import type { StepRecord } from './job-record.ts'
import type { FinalOutcome } from './outcome.ts'
import type { Priority } from './priority.ts'

/** Names one operation of a workflow's run. `round` rises when a retry runs the operation again. */
export interface OperationId {
  readonly op: string
  readonly round?: number | undefined
}

/** Names an operation from outside its workflow. `run` is how often the workflow had continued as new. */
export interface OperationAddress extends OperationId {
  readonly run?: number | undefined
}

/** How an operation ended. With neither a value nor an error, it was a timer or a job that returned nothing. */
export interface OperationResult {
  readonly value?: Payload | undefined
  readonly error?: Payload | undefined
  /** The item that holds the value or the error, if that is large. */
  readonly stored?: StoredAt | undefined
  /** The error was a `NonRetryableError`. */
  readonly isFinal?: boolean | undefined
  /** The step that threw this error had run other steps after it saw the cause. */
  readonly wasActedOn?: boolean | undefined
  /** The job that the value or the error comes from, and is sealed for. */
  readonly child?: { readonly id: string; readonly job: string } | undefined
  /** More members of a `callMany` failed than it allows. */
  readonly isStopped?: boolean | undefined
  /** The number of the message that a `receive` took. */
  readonly message?: number | undefined
}

export interface StoredAt {
  /** Left out for the run's own partition. */
  readonly partition?: string | undefined
  readonly sort: string
  readonly isError?: boolean | undefined
}

/** Which notifications can answer a wait. */
export interface Question {
  /** The hashes of its keys. */
  readonly keys: readonly string[]
  /** When the wait times out. A later notification does not count, even if its wake-up overtakes the timer's. */
  readonly until: number
  /** The position from which notifications count. A wait of format 2 has none, and hears them all. */
  readonly since?: string | undefined
  /**
   * Lets a notification from before `since` count if no run had waited for its key. `old` also lets one of format 2
   * count.
   */
  readonly early?: 'unheard' | 'old' | undefined
}

/** `{ key, data }`, and when it was notified. It is sealed if there are keys, as its workflow may be encrypted. */
export interface StoredNotification extends Payload {
  readonly at: number
  /** Format 2 has none. */
  readonly id?: string | undefined
  /** A run had waited for the key by then. */
  readonly wasAwaited?: boolean | undefined
}

/** A call of `notify`, with all that another process needs to finish it. */
export interface Notifying {
  readonly tenant?: string | undefined
  readonly hash: string
  readonly notification?: StoredNotification | undefined
  /** The position of the key's previous notification, which has answered the waits before it. */
  readonly after?: string | undefined
}

/** Tells a workflow that one of its operations has ended, or may have. */
export interface OperationWake extends OperationAddress, Partial<Question> {
  readonly kind: StepRecord['kind']
  /** For a wait, the earliest notification that answers it takes the place of this. */
  readonly result?: OperationResult | undefined
  readonly notifying?: Notifying | undefined
}

/** What a message tells a workflow. */
export type Wake =
  | OperationWake
  /** It does not apply to a later `generation`, which a retry by hand has started since. */
  | { readonly cancel: true; readonly generation?: number | undefined; readonly as?: FinalOutcome | undefined }
  /** Cancels one shard of the members of a `callMany`, of which there are at most `count`. */
  | { readonly cancelMembers: CancelMembers }
  /** There may be something new in the store. `rungAt` is set on the timer of a `receive`, and is when it was due. */
  | { readonly check: 'inbox' | 'outcomes'; readonly rungAt?: number | undefined }

export interface CancelMembers extends OperationAddress {
  readonly children: Pick<Destination, 'connection'>
  readonly shard: number
  readonly count: number
}

/** Where the children of an operation go. */
export interface Destination {
  readonly connection: string
  readonly queue: string
  readonly job: string
}

/** The workflow that waits for a job. */
export interface Parent extends OperationAddress {
  readonly id: string
  readonly job: string
  readonly connection: string
  readonly queue: string
  readonly priority?: Priority | undefined
  /** The job's place in a `callMany`. */
  readonly index?: number | undefined
  readonly maxFailures?: number | undefined
}
