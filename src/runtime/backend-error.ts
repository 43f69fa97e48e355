import { type Clock, sleep } from '../support/clock.ts'
import { fieldOf, isError, toError, UsageError } from '../support/errors.ts'
import { contextValue } from './context.ts'

/** Thrown when the queue's own store or transport fails while a job is using it. It does not use up an attempt. */
export class BackendError extends Error {
  override name = 'BackendError'

  constructor(cause: Error) {
    super(cause.message, { cause })
  }
}

/** How backend calls are retried for a worker. Outside a worker there is none, and a failed call throws at once. */
export interface RetryPolicy {
  readonly clock: Clock
  /** Whether a call that has been failing for this long should be tried again. */
  mayRetry(elapsedMs: number, isResultAtStake: boolean): boolean
  /** Called with the first error of each call. */
  report(error: Error): void
  /** Set by `savingResult`. */
  readonly isResultAtStake?: boolean
}

export const retryPolicy = contextValue<RetryPolicy>('retryPolicy')
const runningTimeout = contextValue<{ observe<Result>(call: Promise<Result>): Promise<Result> }>('timeout')
const replayedBy = contextValue<unknown>('replayedBy')

const FIRST_PAUSE_MS = 50
const LONGEST_PAUSE_MS = 2000
const MAX_CAUSES = 5

/** Makes a backend call. Every such call is safe to repeat, so a worker retries it before it gives up. */
export function withRetries<Result>(call: () => Promise<Result>): Promise<Result> {
  const policy = retryPolicy.get()
  if (!policy) return call()
  // A driver's promises must not be taken for ones that a workflow's own code has dropped.
  if (replayedBy.get()) return replayedBy.run(undefined, () => withRetries(call))
  return excludeFromTimeout(call().catch((error: unknown) => retry(policy, call, error)))
}

/** Keeps slow work of the queue's own out of the running attempt's timeout. */
export const excludeFromTimeout = <Result>(work: Promise<Result>): Promise<Result> =>
  (retryPolicy.get() && runningTimeout.get()?.observe(work)) ?? work

/** Like `withRetries`, for a bulk call that returns an error for each failed entry. Only those entries are retried. */
export async function withBulkRetries<Entry>(
  entries: readonly Entry[],
  call: (entries: readonly Entry[]) => Promise<readonly (Error | undefined)[]>,
): Promise<readonly (Error | undefined)[]> {
  if (!retryPolicy.get()) return call(entries)
  const errors = new Array<Error | undefined>(entries.length).fill(undefined)
  let open = [...entries.keys()]
  await withRetries(async () => {
    const answers = await call(open.map((index) => entries[index] as Entry))
    for (const [position, index] of open.entries()) errors[index] = answers[position]
    open = open.filter((index) => errors[index] && !(errors[index] instanceof UsageError))
    if (open[0] !== undefined) throw errors[open[0]]
  }).catch(() => {
    for (const index of open) errors[index] = new BackendError(errors[index] as Error)
  })
  return errors
}

/** Runs writes that record finished work. They are retried for longer, since giving up means doing the work again. */
export function savingResult<Result>(work: () => Result): Result {
  const policy = retryPolicy.get()
  return policy ? retryPolicy.run({ ...policy, isResultAtStake: true }, work) : work()
}

/**
 * Whether the error is a `BackendError` or wraps one. It compares names, as an app may load two copies of the class.
 */
export function isBackendError(error: unknown, causesLeft = MAX_CAUSES): boolean {
  if (!isError(error)) return false
  if (fieldOf(error, 'name') === 'BackendError') return true
  return causesLeft > 0 && isBackendError(fieldOf(error, 'cause'), causesLeft - 1)
}

async function retry<Result>(policy: RetryPolicy, call: () => Promise<Result>, firstError: unknown): Promise<Result> {
  const { clock, isResultAtStake = false } = policy
  const failedAt = clock.now()
  let error = toError(firstError)
  if (!(error instanceof UsageError)) policy.report(error)
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(LONGEST_PAUSE_MS, 2 * pauseMs)) {
    if (error instanceof UsageError) throw error
    if (!policy.mayRetry(clock.now() - failedAt, isResultAtStake)) throw new BackendError(error)
    await sleep(clock, pauseMs * (1 - clock.random() / 2))
    try {
      return await call()
    } catch (thrown) {
      error = toError(thrown)
    }
  }
}
