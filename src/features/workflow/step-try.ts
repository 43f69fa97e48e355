import { type Attempt, replayedBy } from '../../delivery/attempt.ts'
import { type Expiry, Timeout, timeoutError } from '../../delivery/timeout.ts'
import { contextValue, currentContext, within } from '../../runtime/context.ts'
import { toMs } from '../../support/clock.ts'
import { runStep } from '../steps/step.ts'
import { rootNameOf, type StepContext, type StepOperation } from './operation.ts'

const running = contextValue<StepTry>('try')

/** The try of this attempt that the running code is inside. */
export function currentTry(attempt: Attempt): StepTry | undefined {
  const found = running.get()
  return found?.attempt === attempt ? found : undefined
}

export const timeoutMsOf = (attempt: Attempt, { timeout }: StepOperation): number =>
  timeout === undefined ? attempt.timeoutMs : toMs(timeout) || Infinity

/** One try of a workflow's step, under a timeout of its own. */
export class StepTry {
  readonly attempt: Attempt
  readonly #name: string
  readonly #step: StepOperation
  readonly #timeout: Timeout
  readonly #expired = Promise.withResolvers<never>()
  readonly #inner = new Set<StepTry>()
  #abort: AbortController | undefined

  constructor(attempt: Attempt, name: string, step: StepOperation) {
    const { connection, context } = attempt
    this.attempt = attempt
    this.#name = name
    this.#step = step
    this.#timeout = new Timeout(connection.clock, timeoutMsOf(attempt, step), context.poll.deadline, this)
  }

  get wasHeldUp(): boolean {
    return this.attempt.wasHeldUp
  }

  get signal(): AbortSignal {
    this.#abort ??= new AbortController()
    return this.#abort.signal
  }

  throwIfAborted(): void {
    this.#abort?.signal.throwIfAborted()
  }

  /** Runs the work in the context in which the code asked for it. It rejects at the timeout, though the work goes on. */
  run(): Promise<unknown> {
    const { scope } = this.#step
    return scope ? scope.runInAsyncScope(() => this.#runHere()) : this.#runHere()
  }

  abort(reason: unknown): void {
    this.#abort ??= new AbortController()
    this.#abort.abort(reason)
    for (const inner of this.#inner) inner.abort(reason)
  }

  stopTimeout(): void {
    this.#timeout.stop()
  }

  expire(expiry: Expiry): void {
    const { attempt } = this
    const what = `The ${this.#step.kind === 'undo' ? 'undo of' : 'step'} "${rootNameOf(this.#name)}"`
    if (expiry.cause !== 'job') attempt.expire(expiry)
    const error = expiry.cause === 'job' ? timeoutError(what, expiry.afterMs, timeoutMsOf(attempt, this.#step)) : expiry
    // This comes first, or the step could end with whatever its work makes of the abort.
    this.#expired.reject(error)
    this.abort(error)
  }

  #runHere(): Promise<unknown> {
    const { attempt } = this
    const outer = currentTry(attempt)
    if (!outer) return attempt.withoutTimeout(() => this.#runTimed())
    outer.#inner.add(this)
    // A step with no timeout of its own has the workflow's, which starts afresh after each step inside it.
    const done = outer.#step.timeout === undefined ? outer.#timeout.pausedFor(() => this.#runTimed()) : this.#runTimed()
    return done.finally(() => outer.#inner.delete(this))
  }

  #noteRunning(work: Promise<unknown>): Promise<unknown> {
    const { context } = this.attempt
    if (!context.envelope.locks) return work
    context.runningSteps ??= new Set()
    context.runningSteps.add(work)
    return work.finally(() => context.runningSteps?.delete(work))
  }

  async #runTimed(): Promise<unknown> {
    const context = Object.defineProperty({}, 'signal', { enumerable: true, get: () => this.signal }) as StepContext
    const work = async () => this.#step.work(context)
    const run = () =>
      runStep(this.attempt, this.#name, () => Promise.race([this.#expired.promise, this.#noteRunning(work())]))
    this.#timeout.restart()
    try {
      const own = { ...currentContext(), timeout: this.#timeout }
      return await within(own, () => replayedBy.run(undefined, () => running.run(this, run)))
    } finally {
      this.#timeout.stop()
    }
  }
}
