import type { Finding } from './finding.ts'

/** Carries messages, each at least once. Bulk calls take any number of entries, and bodies of up to 33 MiB. */
export interface Transport {
  /** How long a reservation lasts unless it is extended. */
  readonly reservationMs: number
  /** The number of deliveries after which a job that keeps crashing its worker is failed. */
  readonly maxDeliveries: number
  /** The most messages that one `reserve` call returns. */
  readonly maxReserve: number
  /** If true, a message that nobody receives is deleted after 14 days at most. */
  readonly expiresMessages?: boolean
  /** Whether `reserve` honours `waitMs`. */
  readonly longPolls: boolean
  /** Says what a queue supports. If the queue cannot exist on this backend, it throws an error that names the fix. */
  capabilities(queue: string): QueueCapabilities
  /** The queues that are declared, or that hold messages. */
  queues(): Promise<string[]>
  /** Resolves with the entries that could not be sent. Messages due at the same time keep their order where they can. */
  send(messages: readonly Message[]): Promise<EntryFailure[]>
  /** Writes every message inside the caller's open transaction, or throws. */
  sendInTransaction?(messages: readonly Message[], transaction: unknown): Promise<void>
  /** Takes due messages, and those whose reservation lapsed: the oldest first, unless the queue is `fair`. */
  reserve(queue: string, max: number, waitMs: number): Promise<Delivery[]>
  /** Reserves messages from the queue's dead-letter queue, where the backend moved them after too many deliveries. */
  reserveDead?(queue: string, max: number): Promise<Delivery[]>
  /**
   * Resolves when one of the queues may have a message, at `signal`, or after about `pollMs` (or the driver's own
   * interval). It must not miss a message that was sent since the last empty `reserve`.
   */
  wait?(queues: readonly string[], pollMs: number, signal: AbortSignal): Promise<void>
  /** Renews each reservation for its full length. A stale receipt changes nothing. */
  extend(deliveries: readonly Delivery[]): Promise<void>
  /**
   * Acknowledges, replaces or keeps each delivery. Resolves with the entries that failed, which will be delivered
   * again.
   */
  settle(settlements: readonly Settlement[], options?: SettleOptions): Promise<EntryFailure[]>
  /** Counts a queue's messages. */
  size(queue: string): Promise<QueueSize>
  /**
   * How long the oldest ready message has waited since it became due, or undefined if none is ready. A message that was
   * delivered before may count from the first time it was due.
   */
  oldestReadyAgeMs?(queue: string): Promise<number | undefined>
  /** The `limit` groups that have the most ready messages, largest first. Messages without a group are left out. */
  groupSizes?(queue: string, limit: number): Promise<GroupSize[]>
  /** Removes every unreserved message it can reach, passing each page to `visit` first. Resolves with the count. */
  clear(queue: string, visit: (bodies: string[]) => Promise<void>): Promise<number>
  /** Present if the backend can list and remove delayed messages. */
  readonly delayed?: DelayedMessages
  /**
   * Turns one record of a Lambda event into a delivery. Resolves with undefined if the message was already settled and
   * its externally stored body has been deleted.
   */
  accept?(record: EventRecord): Delivery | Promise<Delivery | undefined>
  /**
   * Stops and starts the consumers that the backend runs itself, such as Lambda's event source mappings, so that
   * exactly the paused queues are stopped. It may skip a queue for which `needsCheck` is false. It resolves with `true`
   * if every consumer was already in the right state.
   */
  applyPause?(isPaused: (queue: string) => boolean, needsCheck?: (queue: string) => boolean): Promise<unknown>
  /** Reports the consumers of a queue that a pause does not stop. */
  checkPause?(queue: string): Promise<Finding[]>
}

/** What one queue supports. */
export interface QueueCapabilities {
  /** The longest delay of a message. The engine parks longer waits in the store. */
  readonly maxDelayMs: number
  /** The longest delay of a settlement whose action is `keep`. */
  readonly maxKeepMs: number
  /** Messages of one group arrive in order, and none while an earlier one is reserved or kept. */
  readonly ordered: boolean
  /**
   * `reserve` gives higher priorities first. Within one priority the groups take turns, and the messages without a group
   * count as one more. A driver that leaves this out may ignore `priority`.
   */
  readonly fair?: boolean
}

/** A message to send. */
export interface Message {
  readonly queue: string
  readonly body: string
  /** Whole milliseconds, counted by the server's clock. */
  readonly delayMs: number
  /**
   * The message group, of up to 128 ASCII characters. Ordered queues always have one, and keep the order within it.
   * Other queues use it to share workers fairly.
   */
  readonly group?: string | undefined
  /** Absent for the normal priority, and on ordered queues. */
  readonly priority?: 'high' | 'low' | undefined
  /** Set on ordered queues. A retried send has the same id, so the backend can drop the duplicate. */
  readonly deduplicationId?: string | undefined
  /** The name by which a delayed message can be withdrawn. Up to 64 ASCII characters. */
  readonly handle?: string | undefined
}

/** A message that a worker has reserved. */
export interface Delivery {
  readonly queue: string
  readonly body: string
  /** The same on each delivery of this message, and never that of another, even after the backend was emptied. */
  readonly messageId: string
  /** Identifies this reservation. */
  readonly receipt: string
  /** It is 1 on the first delivery. */
  readonly receiveCount: number
  /** When the message was sent or became due, in epoch milliseconds. The same on each delivery. */
  readonly sentAt: number
  readonly group?: string | undefined
  /** The message's priority, on a queue whose capabilities say `fair`. */
  readonly priority?: Message['priority']
  /** If true, the message came from the dead-letter queue of `queue`. */
  readonly dead?: boolean | undefined
}

/**
 * What to do with a delivery once its job has run. If the backend can tell that the receipt is stale, the settlement
 * changes nothing and does not count as a failure.
 */
export type Settlement =
  | { readonly action: 'acknowledge'; readonly delivery: Delivery }
  /**
   * Swaps the message for a new one, whose receive count starts again. This is atomic where the backend allows.
   * Otherwise the new message is sent first.
   */
  | { readonly action: 'replace'; readonly delivery: Delivery; readonly message: Message }
  /** Delivers the same message again after the delay. Its receive count keeps rising. */
  | { readonly action: 'keep'; readonly delivery: Delivery; readonly delayMs: number }

/** Options of `Transport.settle`. */
export interface SettleOptions {
  /** Lambda deletes what its handler does not report, so acknowledging needs no request. */
  readonly acknowledgedByCaller?: boolean
}

/** One entry of a bulk call that failed. `index` is its position in the call. */
export interface EntryFailure {
  readonly index: number
  readonly error: Error
}

/** The numbers of messages in a queue that are ready to run, delayed, and reserved by a worker. */
export interface QueueSize {
  ready: number
  delayed: number
  reserved: number
}

/** The number of ready messages in one group. */
export interface GroupSize {
  readonly group: string
  readonly ready: number
}

/** Lists and removes messages that are not due yet. */
export interface DelayedMessages {
  /** Lists a queue's delayed messages, soonest first. On a `fair` queue, `group` selects that group's messages. */
  list(
    queue: string,
    limit: number,
    cursor?: string,
    group?: string,
  ): Promise<{ items: DelayedMessage[]; cursor?: string | undefined }>
  /** Removes the message with this handle if it is still delayed, and gives it back. */
  withdraw(handle: string): Promise<DelayedMessage | undefined>
}

/** A message that is not due yet. `dueAt` is in epoch milliseconds. */
export interface DelayedMessage {
  readonly queue: string
  readonly body: string
  readonly dueAt: number
}

/** The parts of a record in Lambda's SQS event that are read. */
export interface EventRecord {
  readonly messageId: string
  readonly receiptHandle: string
  readonly body: string
  readonly eventSourceARN: string
  readonly attributes: {
    readonly ApproximateReceiveCount: string
    readonly SentTimestamp?: string
    readonly MessageGroupId?: string | undefined
    readonly DeadLetterQueueSourceArn?: string | undefined
  }
}
