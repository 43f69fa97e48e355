import type { Clock } from '../support/clock.ts'
import type { Finding } from './finding.ts'
import type { Store } from './store-contract.ts'
import type { Transport } from './transport-contract.ts'

export type * from './finding.ts'
export type * from './store-contract.ts'
export type * from './transport-contract.ts'

/** What `sqs()`, `redis()` and the others return. It does no I/O and reads no environment until it is opened. */
export interface ConnectionConfig extends ConnectionOptions {
  /** The driver's name, for messages and reports. The engine never branches on it. */
  readonly driver: string
  /** If true, jobs run inside `dispatch` and are not queued. */
  readonly inline?: boolean
  /** If true, a job that runs inline goes on at once where it would have to wait. */
  readonly skipWaits?: boolean | undefined
  /** If true, a Lambda event source can deliver this connection's messages, and its transport has `accept`. */
  readonly fedByLambda?: boolean
  /** If true, the connection's options name its own queues, so a deployment cannot supply different ones. */
  readonly namesResources?: boolean
  /** The queues listed in the connection's options, for backends where a queue must exist before it is used. */
  readonly declaredQueues?: readonly string[]
  /** Each tenant has a backend of its own, so the connection is opened once per tenant. */
  readonly perTenant?: boolean
  /** This connection is an outbox, and its jobs move on to the connection named here. */
  readonly relayTo?: string
  /**
   * Loads the deployment's encryption keys, for a config that sets none. Resolves with an empty list if there are none.
   */
  encryptionKeys?(context: Pick<OpenContext, 'stack'>): Promise<readonly string[]>
  /** Loads the packages that the first request would load, and makes no request. */
  preload?(): Promise<unknown>
  /** Creates the driver. It must be cheap: open sockets and load large packages only at the first request. */
  open(context: OpenContext): Driver | Promise<Driver>
}

/** The options that every connection takes. */
export interface ConnectionOptions {
  /** The queue for jobs that do not choose one. Default: `default`. */
  readonly queue?: string
  /** If false, jobs that are dispatched inside `transaction()` are sent at once. Default: true. */
  readonly afterCommit?: boolean
}

/** What the engine passes to `ConnectionConfig.open`. */
export interface OpenContext {
  /** The source of time, timers and randomness. Tests replace it. */
  readonly clock: Clock
  /** Set when the connection is `perTenant`. */
  readonly tenant?: string
  /** A deployed stack, named on the command line, to use in place of the configured resources. */
  readonly stack?: string
  /** Reports a fault that no caller is waiting for, such as a dropped idle socket. */
  onError(error: Error): void
}

/** A backend. It carries and stores strings, and knows nothing of jobs. Every request must finish or time out. */
export interface Driver {
  /** Sends and receives messages. */
  readonly transport: Transport
  /** Keeps state, such as failed jobs, locks and batches. */
  readonly store: Store
  /** Creates any missing tables, queues and other resources. It is safe to call again. */
  setup(): Promise<void>
  /** Epoch milliseconds by the server's clock, where the backend has one. */
  serverTime?(): Promise<number>
  /** The statements that `setup` runs, for a migration tool. */
  ddl?(part: 'transport' | 'store'): string[]
  /** Checks live resources against what the jobs need. */
  diagnose?(needs: Needs): Promise<Finding[]>
  /** Closes the sockets and clients that the driver opened. */
  close(): Promise<void>
}

/** What the app's jobs require of the backend. `Driver.diagnose` checks the resources against it. */
export interface Needs {
  /** The longest timeout among the jobs that go to a queue. */
  longestTimeoutMs(queue: string): number
  /** Whether a queue is paused, in which case its consumers are expected to be stopped. */
  isPaused?(queue: string): boolean
}
