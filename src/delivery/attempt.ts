import type { BatchAddOptions } from '../model/batch.ts'
import type { Envelope } from '../model/envelope.ts'
import type { AnyJob } from '../model/job.ts'
import { deferral, failure, type Outcome } from '../model/outcome.ts'
import type { AttemptOutput } from '../model/output.ts'
import type { Policy } from '../model/policy.ts'
import { RUNNING, type Running, runningOf } from '../model/running.ts'
import { BackendError, retryPolicy } from '../runtime/backend-error.ts'
import { contextValue, currentContext, within } from '../runtime/context.ts'
import type { Connection } from '../runtime/engine.ts'
import { NonRetryableError, namedError, toError, UsageError } from '../support/errors.ts'
import type { JobContext } from './job-context.ts'
import type { Expiry } from './timeout.ts'
import { Timeout, timeoutError } from './timeout.ts'

/** The attempt that the running code belongs to. */
export const currentAttempt = contextValue<Attempt>('attempt')

/** Set in a workflow's own code, outside its steps. That code runs again at every replay. */
export const replayedBy = contextValue<Attempt | undefined>('replayedBy')

/** The attempt of the workflow whose own code is running, if any. */
export function replayingAttempt(): Attempt | undefined {
  const attempt = replayedBy.get()
  return attempt === currentAttempt.get() ? attempt : undefined
}

/** In a workflow's own code, this refuses an effect that each replay would repeat. */
export function checkEffect(what: string, remedy: string): void {
  const attempt = replayingAttempt()
  if (!attempt) return
  throw new NonRetryableError(
    `${attempt.envelope.job} calls ${what} outside a step, so each replay of the workflow would do it again. ${remedy}`,
  )
}

/** Whether this is a workflow's own code, going over what an earlier delivery has run already. */
export const isBeingReplayed = (): boolean => replayingAttempt()?.isReplaying ?? false

export const attemptOf = (job: AnyJob): Attempt => runningOf(job) as Attempt

/** One run of the user's code, as the job's tenant and under its timeout. */
export abstract class Attempt implements Running {
  readonly context: JobContext
  readonly connection: Connection
  readonly policy: Policy
  readonly number: number
  readonly wasHeldUp: boolean
  /** Whether every middleware let the job through to `handle()`. */
  reachedHandle = false
  /** Whether this runs the job's `failed()`, which no limit holds back. */
  isFailedHook = false
  /** The outcome that the job or its middleware asked for, with `release()`, `defer()` or `fail()`. */
  choice: Outcome | undefined
  isSignalInUse = false
  /** Whether the queue ended the attempt for its own reasons. The retry policy then does not apply. */
  wasInterrupted = false
  /** Set while a call of `handleMany` that has other jobs in it runs, and once it has thrown. */
  sharedCall: 'running' | 'threw' | undefined
  /** Whether a workflow's code is going over what an earlier delivery has run already. */
  isReplaying = false
  /** The job's log lines and stream. An untracked job has this only from its first line on. */
  output: AttemptOutput | undefined
  /** Whether the user's code is still running, which it may be after a timeout. */
  #isBusy = false
  readonly #timeout: Timeout
  #job: AnyJob | undefined
  #abort: AbortController | undefined
  #end: ((outcome: Outcome) => void) | undefined

  constructor(context: JobContext, policy: Policy) {
    this.context = context
    this.connection = context.connection
    this.policy = policy
    this.number = (context.envelope.attempts ?? 0) + 1
    this.wasHeldUp = context.poll.deadline?.isHalfGone ?? false
    this.#timeout = new Timeout(this.connection.clock, this.timeoutMs, context.poll.deadline, this)
  }

  get envelope(): Envelope {
    return this.context.envelope
  }

  get id(): string {
    return this.envelope.id
  }

  /** The job object. It exists from `adopt` on, which is before any middleware or feature sees the attempt. */
  get job(): AnyJob {
    return this.#job as AnyJob
  }

  get signal(): AbortSignal {
    this.#abort ??= new AbortController()
    return this.#abort.signal
  }

  get isAborted(): boolean {
    return this.#abort?.signal.aborted ?? false
  }

  /** The user's code may still be running, but can no longer change the outcome. */
  get hasEnded(): boolean {
    return this.#end === undefined
  }

  get timeoutMs(): number {
    return this.policy.timeoutSeconds * 1000
  }

  get isWaitingForBackend(): boolean {
    return this.#timeout.hasOpenCalls
  }

  backendCallsEnded(): Promise<unknown> {
    return this.#timeout.openCallsEnded()
  }

  adopt(job: AnyJob): void {
    const other = job[RUNNING]
    if (other instanceof Attempt && other.#isBusy) {
      throw new UsageError(
        `createJob returned an object of ${this.envelope.job} that another job is still running in. Make a new one for each job: in a container, give the class a transient or request scope.`,
      )
    }
    this.#job = job
    job[RUNNING] = this
  }

  choose(outcome: Outcome): void {
    this.choice ??= outcome
  }

  abstract step(name: string, work: () => unknown): Promise<unknown>
  abstract batch(): Promise<unknown>
  abstract addToBatch(entries: object, options: BatchAddOptions): Promise<void>
  abstract operate(name: string, describe: () => object): Promise<unknown>
  /** Runs a keyed effect of a workflow's own code as a step. The workflow may outlive the key. */
  abstract effect<Result>(name: string, work: () => Promise<Result>): Promise<Result>
  abstract continueAsNew(data: unknown): object
  /** Stops the attempt if its job has been cancelled, by itself or with a workflow above it. */
  abstract lookForCancel(): Promise<void>

  /** Runs the user's code until it ends or is stopped. A throw gives a `failed` outcome, which may yet be retried. */
  run(work: () => Promise<Outcome>): Promise<Outcome> {
    return new Promise((resolve) => {
      this.#end = (outcome) => {
        this.#end = undefined
        this.#timeout.stop()
        resolve(this.choice ?? outcome)
      }
      this.#timeout.restart()
      const { connection } = this
      const { tenant } = this.envelope
      const own = { tenant, attempt: this, connection, retryPolicy: retryPolicy.get(), timeout: this.#timeout }
      const finish = (outcome: Outcome) => {
        this.#isBusy = false
        this.#end?.(outcome)
      }
      this.#isBusy = true
      // A job that runs inside `dispatch` is also inside the dispatcher's transaction.
      within(connection.config.inline ? { ...currentContext(), ...own } : own, work).then(finish, (thrown: unknown) =>
        finish(failure('threw', toError(thrown))),
      )
    })
  }

  /** Gives the job its whole timeout again, as far as the invocation has that much time left. */
  restartTimeout(): void {
    this.#timeout.restart()
  }

  /** Runs work that has a timeout of its own. */
  withoutTimeout<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#timeout.pausedFor(work)
  }

  /** Ends the attempt at no cost to the job. By default it goes on in another invocation. */
  interrupt(
    outcome: Outcome = deferral(0),
    reason = namedError('InterruptedError', 'The job goes on in another invocation.'),
  ) {
    if (this.#end && !this.choice) this.wasInterrupted = true
    this.#stop(outcome, reason)
  }

  /** As `interrupt`, but the attempt ends only once its middleware has returned, and its signal is not aborted. */
  leave(outcome: Outcome): void {
    if (!this.choice) this.wasInterrupted = true
    this.choose(outcome)
  }

  /** Ends the attempt as if its code had thrown. */
  failWith(error: Error): void {
    this.#stop(failure('threw', error), error)
  }

  abort(reason: Error): void {
    this.#abort ??= new AbortController()
    this.#abort.abort(reason)
  }

  expire(expiry: Expiry): void {
    if (expiry.cause === 'job') {
      const error = timeoutError(this.envelope.job, expiry.afterMs, this.timeoutMs)
      this.#stop(failure('timed out', error), error)
    } else if (expiry.cause === 'late start') this.interrupt()
    else {
      const error = new BackendError(new Error('The invocation ran out of time while the job was held up.'))
      this.#stop(failure('threw', error), error)
    }
  }

  /** JavaScript cannot be stopped. The job is told through its signal, and nothing it does later changes the outcome. */
  #stop(outcome: Outcome, reason: Error): void {
    this.#end?.(outcome)
    this.abort(reason)
  }
}
