import { recogniseAcrossCopies, UsageError } from '../support/errors.ts'
import { checkOptions, is, type Rule } from '../support/options.ts'
import { type Priority, priorityRule } from './priority.ts'
import { tagsRule } from './tags.ts'

/** The options of `dispatch()`, `dispatchMany()` and `chain()`. They override the job's own settings. */
export interface DispatchOptions {
  /** Seconds to wait before the job runs. Give either `delay` or `at`. */
  delay?: number | undefined
  /** When to run. A time in the past means now. */
  at?: Date | undefined
  /** The queue to send the job to. Default: the job's `queue`, or else the connection's. */
  queue?: string | undefined
  /** The connection to send the job to. Default: the job's `connection`, or else the default one. */
  connection?: string | undefined
  /** Jobs of a higher priority go first. Default: the job's `priority`. */
  priority?: Priority | undefined
  /** On a FIFO queue, jobs of one group run in order. */
  group?: string | undefined
  /**
   * An idempotency key. While the job's record is kept, another dispatch of this class with the same key and tenant is
   * a duplicate.
   */
  key?: string | undefined
  /** Labels to find the job by, besides those of its class. A job with tags is tracked. */
  tags?: readonly string[] | undefined
  /** If false, the job is sent at once inside `queue().transaction()`. By default it waits for the commit. */
  afterCommit?: boolean | undefined
  /** On a `database` connection: the open transaction to write the job in. */
  transaction?: unknown
}

/** What `dispatch()` resolves with. */
export interface DispatchResult {
  /** The job's id. For a duplicate, it is the id of the job that was already there. */
  id: string
  /** `queued`: the backend has the job. `duplicate`: it was dropped. `held`: it waits for a transaction to commit. */
  status: 'queued' | 'duplicate' | 'held'
}

/** One job that could not be sent. */
export interface DispatchFailure {
  /** The job's position in the call, from 0. */
  index: number
  /** Why it could not be sent. */
  error: Error
}

/** Thrown when some jobs of a call could not be sent. The jobs that are not in `failures` were sent. */
export class DispatchError extends Error {
  override name = 'DispatchError'
  /** The jobs that could not be sent. */
  readonly failures: readonly DispatchFailure[]

  static {
    recogniseAcrossCopies(DispatchError, 'DispatchError')
  }

  constructor(summary: string, failures: readonly DispatchFailure[]) {
    const shown = failures
      .slice(0, 3)
      .filter(({ error }, place) => error.message !== failures[place - 1]?.error.message)
      .map(({ index, error }) => `At index ${index}: ${error.message}`)
    super([summary, ...shown].join(' '), { cause: failures[0]?.error })
    this.failures = failures
  }
}

export const failuresAmong = (results: readonly unknown[]): DispatchFailure[] =>
  results.flatMap((error, index) => (error instanceof Error ? { index, error } : []))

export const DISPATCH_RULES = {
  delay: is.seconds,
  at: is.date,
  queue: is.queueName,
  connection: is.text,
  priority: priorityRule,
  group: is.text,
  key: is.label,
  tags: tagsRule,
  afterCommit: is.boolean,
  transaction: is.anything,
} satisfies Record<keyof DispatchOptions, Rule>

/** For the options that other queues have. */
const ADVICE = new Map([
  ['tenant', 'Dispatch inside withTenant().'],
  ...['idempotencyKey', 'jobId', 'id'].map((name) => [name, 'Use "key".'] as const),
  ...['tries', 'attempts', 'retries'].map((name) => [name, 'Give the class "static tries".'] as const),
  ...['timeout', 'backoff', 'unique', 'tracked'].map((name) => [name, `Give the class "static ${name}".`] as const),
])

export function checkDispatchOptions(
  owner: string,
  options: DispatchOptions,
  rules: Record<string, Rule> = DISPATCH_RULES,
): void {
  checkOptions(owner, options, rules, ADVICE)
  if (options.delay !== undefined && options.at !== undefined) {
    throw new UsageError(`${owner} was given both "delay" and "at". Give one.`)
  }
}

/** A job's constructor may be passed more than its data, but options there would do nothing. */
export function refuseOptions(job: string, given: unknown): void {
  const names = Object.getPrototypeOf(given ?? 0) === Object.prototype ? Object.keys(given as object) : []
  if (names.length === 0 || !names.every((name) => Object.hasOwn(DISPATCH_RULES, name))) return
  throw new UsageError(`${job} takes only its data. Write: dispatch(new ${job}(data), { ${names.join(', ')} })`)
}
