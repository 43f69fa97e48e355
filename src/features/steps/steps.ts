import type { Attempt } from '../../delivery/attempt.ts'
import { savingResult } from '../../runtime/backend-error.ts'
import { lazy } from '../../support/collections.ts'
import { toError } from '../../support/errors.ts'
import { check, is } from '../../support/options.ts'
import { Blame, failWithoutRetry } from './blame.ts'
import { loadResults, saveResult } from './results.ts'
import { checkNotFailed, currentStep, hasTimeForStep, nameUsedTwice, runStep } from './step.ts'
import { explainStepError } from './type-errors.ts'
import { Unawaited } from './unawaited.ts'

/** The steps of one attempt of an ordinary job. Each stores its result, so that later attempts skip the work. */
export class Steps {
  readonly #attempt: Attempt
  readonly #begun = new Set<string>()
  readonly #running = new Set<Promise<unknown>>()
  readonly #finished = lazy(() => loadResults(this.#attempt.context))
  readonly #succeeded = new Set<string>()
  readonly #blame = new Blame()
  readonly #unawaited = new Unawaited({
    settled: () => this.#settled,
    isReplayed: false,
    onErrorSeen: (error, name) => this.#blame.noteSeen(error, name),
  })
  #settled = 0
  #isAbandoned = false

  constructor(attempt: Attempt) {
    this.#attempt = attempt
  }

  begin(name: string, work: () => unknown): Promise<unknown> {
    this.#blame.noteBegun(name)
    const running = this.#run(name, work)
    running.then(
      () => this.#succeeded.add(name),
      (error: unknown) => this.#blame.noteSeen(error, name),
    )
    const outcome = running.finally(() => {
      this.#settled++
      // Nobody is left to catch an error, and Node would end the process for it.
      return this.#isAbandoned && new Promise(() => {})
    })
    return this.#unawaited.watch(name, true, outcome)
  }

  /** Call this when `handle()` has returned. If that was too early, it stops the steps that are left, and throws. It may return a warning. */
  checkAwaited(): string | undefined {
    try {
      return this.#unawaited.check(this.#attempt.envelope.job)
    } catch (error) {
      this.#isAbandoned = true
      this.#attempt.abort(toError(error))
      throw error
    }
  }

  /** Call this when `handle()` has thrown. */
  checkThrown(thrown: unknown): void {
    const attempt = this.#attempt
    const next = this.#blame.sourceOf(thrown, (name) => this.#succeeded.has(name))?.next
    if (next === undefined || attempt.hasEnded) return
    attempt.context.carry({ actedOnError: true })
    failWithoutRetry(attempt, toError(thrown), next)
  }

  async #run(name: string, work: () => unknown): Promise<unknown> {
    check('The name of a step', name, is.text)
    check('The work of a step', work, is.function)
    const attempt = this.#attempt
    checkNotFailed(attempt)
    if (this.#begun.has(name)) throw nameUsedTwice(name, attempt.envelope.job)
    this.#begun.add(name)
    attempt.context.carry({ stepped: true })
    const results = await this.#finished()
    if (results.has(name)) return results.get(name)

    if (currentStep(attempt) === undefined && !hasTimeForStep(attempt, attempt.timeoutMs)) {
      // Steps that run beside this one are saved first, or they would be repeated.
      await Promise.allSettled(this.#running)
      attempt.interrupt()
    }
    if (attempt.envelope.tracking && !attempt.isAborted) await attempt.lookForCancel()
    attempt.signal.throwIfAborted()
    const saving = runStep(attempt, name, work).then(
      (result) => {
        // Some work returns what it has so far when its signal aborts. Work that never had the signal is whole.
        if (attempt.isSignalInUse) attempt.signal.throwIfAborted()
        return savingResult(() => saveResult(attempt, name, result))
      },
      (thrown) => Promise.reject(explainStepError(name, work, thrown)),
    )
    this.#running.add(saving)
    const result = await saving.finally(() => this.#running.delete(saving))
    attempt.signal.throwIfAborted()
    return result
  }
}
