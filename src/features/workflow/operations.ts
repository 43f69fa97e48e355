import { AsyncResource } from 'node:async_hooks'
import type { Attempt } from '../../delivery/attempt.ts'
import { openTransaction } from '../../delivery/transaction.ts'
import { backoffSeconds, exponential } from '../../model/backoff.ts'
import { pack, unpack } from '../../model/values.ts'
import { currentTenant } from '../../runtime/context.ts'
import { NonRetryableError, toError } from '../../support/errors.ts'
import { check, is, rule } from '../../support/options.ts'
import { checkNotFailed, currentStep, nameUsedTwice } from '../steps/step.ts'
import { Unawaited } from '../steps/unawaited.ts'
import { hasFailed } from './entries.ts'
import { isStep, type Operation, partName, rootNameOf, type StepOperation } from './operation.ts'
import type { Runner } from './runner.ts'
import { currentTry } from './step-try.ts'

const DEFAULT_BACKOFF = exponential()

const nameRule = rule(
  'a string of 1 to 256 characters on one line',
  (it) => is.label.test(it) && !/\n/.test(String(it)),
)

/** A step that has succeeded and has an undo. */
export interface Undoable {
  readonly name: string
  readonly step: StepOperation
  readonly result: unknown
}

/** What the methods of `Workflow` call. It checks each operation's name and place, and gives a step its tries. */
export class Operations {
  readonly unawaited: Unawaited
  /** In the order in which the code was given their results. */
  readonly undoable: Undoable[] = []
  readonly #attempt: Attempt
  readonly #runner: Runner
  readonly #transaction = openTransaction()
  readonly #names = new Set<string>()
  readonly #uses = new Map<string, number>()
  /** The names that were used inside each step. */
  readonly #innerNames = new Map<string, string[]>()
  /** The keys whose notification the code has been given. */
  readonly #heard = new Set<string>()
  #receiving: string | undefined

  constructor(attempt: Attempt, runner: Runner) {
    this.#attempt = attempt
    this.#runner = runner
    this.unawaited = new Unawaited({
      settled: () => runner.settled,
      isReplayed: true,
      onErrorSeen: (error, name) => runner.blame.sourceOf(error) && runner.blame.noteSeen(error, name),
    })
  }

  begin(name: string, describe: () => Operation): Promise<unknown> {
    const { blame, journal } = this.#runner
    let operation: Operation | undefined
    const outcome = (async () => {
      check('The name of an operation', name, nameRule)
      operation = describe()
      checkNotFailed(this.#attempt)
      this.#checkPlace(name, operation)
      this.#takeName(name)
      blame.noteBegun(name)
      return this.#outcomeOf(name, operation)
    })()
    const op = operation && journal.knownOp(name)
    const logged = op === undefined ? undefined : journal.log.find({ op, round: journal.log.roundOf(op) })
    const isDone = logged !== undefined && !hasFailed(logged.entry)
    if (currentStep(this.#attempt) === undefined) {
      if (isDone) return this.unawaited.watchDone(name, outcome)
      return this.unawaited.watch(name, operation !== undefined && !('until' in operation), outcome)
    }
    // An operation may fail while the code is still awaiting another, and Node would end the process for that.
    outcome.catch(() => {})
    return outcome
  }

  /** The name, with a number after it if it has been used. */
  numbered(name: string): string {
    const count = (this.#uses.get(name) ?? 0) + 1
    this.#uses.set(name, count)
    return count === 1 ? name : `${name} ${count}`
  }

  /** A step's tries are numbered steps, with sleeps between them. */
  async withTries(name: string, step: StepOperation): Promise<unknown> {
    const { tries = 1, backoff = DEFAULT_BACKOFF } = step
    for (let number = 1; ; number++) {
      try {
        return await this.#runner.request(number === 1 ? name : partName(name, `try ${number}`), step)
      } catch (error) {
        this.#freeNamesInside(rootNameOf(name))
        // Another try would go on from an error that the step has acted on.
        const wasActedOn = this.#runner.blame.sourceOf(error)?.next !== undefined
        if (number >= tries || wasActedOn || error instanceof NonRetryableError) throw error
        const until = backoffSeconds(backoff, number, toError(error))
        if (until > 0) await this.#runner.request(partName(name, `backoff ${number}`), { kind: 'sleep', until })
      }
    }
  }

  async #outcomeOf(name: string, operation: Operation): Promise<unknown> {
    const runner = this.#runner
    switch (operation.kind) {
      case 'step': {
        const step = { ...operation, scope: new AsyncResource('quayside.step') }
        const result = await this.withTries(name, step)
        // The code may change its result, but the undo must get what the step returned.
        if (step.undo)
          this.undoable.push({ name, step, result: runner.onlyReplays ? unpack(pack(result, name)) : result })
        return result
      }
      case 'waitFor': {
        const heard = operation.keys.find((key) => this.#heard.has(key))
        const refusal = heard === undefined ? undefined : heardTwice(name, heard)
        const notification = (await runner.request(name, operation, refusal)) as { key: string } | undefined
        if (notification) this.#heard.add(notification.key)
        return notification
      }
      case 'receive':
        if (this.#receiving !== undefined) throw receivingTwice(name, this.#receiving)
        this.#receiving = name
        return runner.request(name, operation).finally(() => {
          this.#receiving = undefined
        })
      default:
        return runner.request(name, operation)
    }
  }

  #checkPlace(name: string, operation: Operation): void {
    const attempt = this.#attempt
    const step = currentStep(attempt)
    const refuse = (why: string) => new NonRetryableError(`"${name}" ${why}`)
    if (step !== undefined) {
      currentTry(attempt)?.throwIfAborted()
      const inside = `"${rootNameOf(step)}". Move it out of the step.`
      if (!isStep(operation) || (operation.tries ?? 1) > 1)
        throw refuse(`may have to wait, which it cannot do inside the step ${inside}`)
      if (operation.undo) throw refuse(`has an undo, which a replay could not find inside the step ${inside}`)
    }
    if (openTransaction() !== this.#transaction)
      throw refuse('is inside transaction(), which a replay would begin again. Put the transaction inside a step.')
    if (currentTenant() !== attempt.envelope.tenant && !isStep(operation) && operation.kind !== 'sleep') {
      throw refuse(
        `is inside withTenant(), but a workflow can ${operation.kind}() only as its own tenant. To run a job as another, dispatch it in a step.`,
      )
    }
  }

  #takeName(name: string): void {
    if (this.#names.has(name)) throw nameUsedTwice(name, this.#attempt.envelope.job)
    this.#names.add(name)
    const step = currentStep(this.#attempt)
    if (step === undefined) return
    const inner = this.#innerNames.get(rootNameOf(step)) ?? []
    this.#innerNames.set(rootNameOf(step), inner)
    inner.push(name)
  }

  /** The step's next try uses the same names again. */
  #freeNamesInside(step: string): void {
    for (const name of this.#innerNames.get(step)?.splice(0) ?? []) {
      this.#names.delete(name)
      this.#freeNamesInside(name)
    }
  }
}

const heardTwice = (name: string, key: string) =>
  new NonRetryableError(
    `"${name}" waits for the key "${key}", whose notification this run has had already. For a series of events, use receive() and queue().send().`,
  )

const receivingTwice = (name: string, other: string) =>
  new NonRetryableError(
    `"${name}" cannot receive while "${other}" does, which takes the next message even if it has lost a race. Await "${other}" again.`,
  )
