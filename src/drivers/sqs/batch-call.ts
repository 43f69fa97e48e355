import { namedError, toError } from '../../support/errors.ts'
import type { EntryFailure } from '../contract.ts'
import { backOff, isNamed } from './aws.ts'
import { BulkBackoff, isThrottling } from './throttling.ts'

const ATTEMPTS = 4

interface Reply {
  Failed?:
    | {
        Id?: string | undefined
        Code?: string | undefined
        Message?: string | undefined
        SenderFault?: boolean | undefined
      }[]
    | undefined
}

export interface BatchFailure extends EntryFailure {
  /** The request failed without a clear refusal, so SQS may have processed the entry anyway. */
  readonly uncertain?: boolean
}

/** The batch requests of one bulk call. An entry's `Id` is its index in that call. */
export class BatchCall {
  readonly #backoff = new BulkBackoff()
  /**
   * Set after a timeout or persistent throttling. The remaining requests are then skipped, or a large call would take
   * hours to fail.
   */
  #outage: Error | undefined

  /** Makes one request, then resends only what SQS reports as failed, unless `isFinal` says that it cannot succeed. */
  async run<Entry extends { index: number }>(
    entries: readonly Entry[],
    request: (entries: readonly Entry[]) => Promise<Reply>,
    isFinal: (error: Error) => boolean,
  ): Promise<BatchFailure[]> {
    const failures: BatchFailure[] = []
    const waitOutThrottling = this.#backoff.forRequest()
    let attempt = 1
    let pending = entries
    while (pending.length > 0) {
      const outage = this.#outage
      if (outage) return [...failures, ...pending.map(({ index }) => ({ index, error: outage }))]
      const again = new Map<number, Error>()
      for (const failure of await this.#request(pending, request)) {
        const { index, error, attempts } = failure
        if (isThrottling(error) || (attempt < attempts && !isFinal(error))) again.set(index, error)
        else failures.push(failure)
      }
      pending = pending.filter(({ index }) => again.has(index))
      const errors = [...again.values()]
      if (!errors.every(isThrottling)) await backOff(attempt++ - 1)
      else if (errors[0] && !(await waitOutThrottling())) this.#outage = errors[0]
    }
    return failures
  }

  /** Resolves with the entries that failed, each with the number of attempts allowed for its kind of failure. */
  async #request<Entry extends { index: number }>(
    entries: readonly Entry[],
    request: (entries: readonly Entry[]) => Promise<Reply>,
  ): Promise<(BatchFailure & { attempts: number })[]> {
    try {
      const { Failed = [] } = await request(entries)
      if (Failed.length < entries.length) this.#backoff.noteProgress()
      return Failed.map(({ Id, Code = 'Error', Message = 'no reason given', SenderFault }) => ({
        index: Number(Id),
        error: namedError(Code, `SQS refused the message with ${Code}: ${Message}`),
        // SQS also blames the sender for some temporary faults, so those get one more attempt.
        attempts: SenderFault ? 2 : ATTEMPTS,
      }))
    } catch (thrown) {
      const error = toError(thrown)
      if (isNamed(error, 'TimeoutError', 'ConnectionClosed')) this.#outage = error
      // The SDK has already retried the request as a whole.
      return entries.map(({ index }) => ({ index, error, uncertain: !wasRefused(error), attempts: 1 }))
    }
  }
}

function wasRefused(error: Error): boolean {
  const { $metadata } = (error.cause ?? error) as { $metadata?: { httpStatusCode?: number; attempts?: number } }
  return Math.floor(($metadata?.httpStatusCode ?? 0) / 100) === 4 && ($metadata?.attempts ?? 1) === 1
}

export const byIndex = (failures: readonly EntryFailure[]): EntryFailure[] =>
  failures.map(({ index, error }) => ({ index, error })).sort((a, b) => a.index - b.index)
