import { NonRetryableError, toError } from '../support/errors.ts'
import { check, is } from '../support/options.ts'
import type { Backoff } from './backoff.ts'
import type { BatchOf } from './batch.ts'
import { dataId } from './data-id.ts'
import { type DispatchOptions, type DispatchResult, refuseOptions } from './dispatch-options.ts'
import { dispatchSelf } from './dispatcher.ts'
import type { Priority } from './priority.ts'
import { RUNNING, type Running, runningOf } from './running.ts'
import type { Schema } from './schema.ts'
import type { RefusedUnlessStorable } from './values.ts'

/** A job with any type of data. */
export type AnyJob = Job<unknown>

/** A snapshot of a batch. Call `fresh()` for newer counts. */
export type Batch = BatchOf<AnyJob | readonly AnyJob[]>

/** What the job's `handle()` returns, once awaited. */
export type ResultOf<JobOrClass> = JobOrClass extends { handleMany(jobs: never[]): infer Results }
  ? Awaited<Results> extends ReadonlyMap<unknown, infer Result>
    ? Result
    : undefined
  : ResultOfHandle<JobOrClass>

type ResultOfHandle<JobOrClass> = JobOrClass extends
  | { handle(): infer Result }
  | (new (
      data: never,
    ) => { handle(): infer Result })
  ? Awaited<Result>
  : unknown

/** A class that extends `Job`. */
export type JobClass = (new (data: never) => AnyJob) & Pick<typeof Job, Exclude<keyof typeof Job, 'prototype'>>

/** A class in the config's `jobs`. With `createJob`, its constructor may take services in place of the data. */
export type ListedClass = JobClass | ((new (...services: never[]) => AnyJob) & Pick<JobClass, keyof JobClass>)

/**
 * Code that wraps a job's `handle()`. If it neither calls `next` nor sets an outcome, such as with `job.release()`, the
 * job is skipped and counts as done.
 *
 * @example
 * const timed: JobMiddleware = {
 *   async handle(job, next) {
 *     console.time(job.id)
 *     await next().finally(() => console.timeEnd(job.id))
 *   },
 * }
 */
export interface JobMiddleware {
  /** Runs around the job. Await `next()` to run the remaining middleware and then the job. */
  handle(job: AnyJob, next: (job?: AnyJob) => Promise<void>): unknown
}

declare abstract class AbstractHandle {
  abstract handle(): unknown
}

/**
 * A class with `handleMany` needs no `handle()`, so the method cannot be abstract. A plain method would make
 * `noImplicitOverride` demand `override` of every job. TypeScript demands neither for an intersection of the two.
 */
type Handle = AbstractHandle & { handle(): unknown }

// biome-ignore lint/correctness/noUnusedVariables: Merged declarations must have the same type parameters.
export interface Job<Data = unknown> extends Handle {}

/**
 * The base class of every job. Extend it, write `handle()`, and set options as statics. Only `data` is sent to the
 * worker, so other fields are lost. Durations are in seconds.
 *
 * @example
 * class SendReceipt extends Job<{ orderId: string }> {
 *   static tries = 3
 *
 *   async handle() {
 *     await mailReceipt(this.data.orderId)
 *   }
 * }
 *
 * await dispatch(new SendReceipt({ orderId: '1234' }))
 */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: Each subclass provides `handle()`, or else `handleMany`.
export abstract class Job<Data = unknown> {
  /** The job's name in messages, unless the class has a key in the config's `jobs`. Default: the class's name. */
  declare static jobName?: string
  /** The queue that the job is sent to. Default: the connection's queue. */
  declare static queue?: string
  /** The connection that the job is sent to. Default: the default connection. */
  declare static connection?: string
  // TypeScript widens `static priority = 'high'` to a string, so the value is checked when the class is registered.
  /** Jobs of a higher priority go first. Default: that of the chain, batch or workflow, or else `normal`. */
  declare static priority?: Priority | (string & {})
  /** The most attempts, including the first. 0 is no limit. Default: 1, or 0 if `retryFor` is set. */
  declare static tries?: number
  /** Stop retrying this many seconds after the job was first due, even if attempts remain. */
  declare static retryFor?: number
  /** The wait between attempts. Default: `exponential()`. */
  declare static backoff?: Backoff
  /** Fail the job once it has thrown this many times, even if attempts remain. */
  declare static maxExceptions?: number
  /** The time limit of each attempt. It starts again after each step. 0 is no limit. Default: 60. */
  declare static timeout?: number
  /** Fail the job at its first timeout, even if attempts remain. Default: false. */
  declare static failOnTimeout?: boolean
  /** Allow only one job for each `uniqueId()`, from its dispatch to its end. Further dispatches are dropped. */
  declare static unique?: boolean
  /** The unique lock expires this many seconds after the job is first due. By default it lasts as long as the job. */
  declare static uniqueFor?: number
  /** Like `unique`, but the lock is released when `handle()` starts. */
  declare static uniqueUntilProcessing?: boolean
  /** Guard against duplicate deliveries. A duplicate is dropped if the job has finished, and waits if it is running. */
  declare static runOnce?: boolean
  /**
   * Debounce the job. When dispatches with the same `debounceId()` come less than this many seconds apart, only the
   * last one runs.
   */
  declare static debounceFor?: number
  /** With `debounceFor`: if dispatches never pause, one still runs about this often. */
  declare static debounceMaxWait?: number
  /** Encrypt the job's data, step results and errors wherever they are stored. It needs `encryptionKeys`. */
  declare static encrypted?: boolean
  /** If false, the job is sent at once inside `queue().transaction()`. By default it waits for the commit. */
  declare static afterCommit?: boolean
  /** Skip the job if it has not started this many seconds after it was due. */
  declare static expiresAfter?: number
  /**
   * Write this instead of `handle()` to get, in one call, the jobs of this class and tenant that arrived together. It may
   * return a `Map` from each job to its result.
   */
  declare static handleMany?: (jobs: never[]) => unknown
  /** The most jobs in one call of `handleMany`. Default: 100. */
  declare static handleManyMax?: number
  /** Keeps a record of each job, for `findJob`, `listJobs` and `result`. */
  declare static tracked?: boolean
  /** Up to 20 labels to find the job by, as a list or a function of its data. A job with tags is tracked. */
  declare static tags?: ((data: never) => readonly string[]) | readonly string[]
  /**
   * A Standard Schema, such as Zod's. The data is validated at dispatch, and the schema's output becomes `this.data`.
   */
  declare static schema?: Schema

  /** The data that the job was created with. */
  readonly data: Data
  #running: Running | undefined

  constructor(...[data]: undefined extends Data ? [data?: Data] : [data: Data])
  constructor(data?: Data, options?: unknown) {
    this.data = data as Data
    if (options !== undefined) refuseOptions(new.target.name, options)
  }

  /** Called once when the job has failed permanently, after its last attempt. */
  failed?(error: Error): unknown

  /**
   * Returns the middleware to run around `handle()`, outermost first.
   *
   * @example
   * middleware() {
   *   return [new WithoutOverlapping(cache(), this.data.accountId)]
   * }
   */
  middleware?(): readonly JobMiddleware[] | Promise<readonly JobMiddleware[]>

  /**
   * For a unique job: returns the id that duplicates have in common. Default: a hash of the data.
   */
  uniqueId(): string | number {
    return dataId(this.data)
  }

  /**
   * For a debounced job: returns the id that one burst has in common. Default: a hash of the data.
   */
  debounceId(): string | number {
    return dataId(this.data)
  }

  /** The job's id, a UUIDv7 that is the same on each attempt. It is available only while the job runs. */
  get id(): string {
    return runningOf(this).id
  }

  /** The number of the current attempt, from 1. */
  get attempt(): number {
    return runningOf(this).number
  }

  /** Aborts when the attempt times out. A timeout cannot stop your code, so pass this to slow calls. */
  get signal(): AbortSignal {
    const running = runningOf(this)
    running.isSignalInUse = true
    return running.signal
  }

  /** Resolves with the batch that this job belongs to or is a callback of, or with undefined if there is none. */
  batch(): Promise<Batch | undefined> {
    return runningOf(this).batch() as Promise<Batch | undefined>
  }

  /**
   * Runs `work` and stores its result. A later attempt gets the stored result and does not run `work` again. Each step
   * of a job needs its own name.
   *
   * @example
   * const charge = await this.step('charge', () => chargeCard(this.data.orderId))
   * await this.step('receipt', () => mailReceipt(charge.id))
   */
  step<Result>(
    name: string,
    work: (() => Result | Promise<Result>) & RefusedUnlessStorable<NoInfer<Result>>,
  ): Promise<Result>
  step(name: string, work: () => unknown, options?: unknown): Promise<unknown> {
    if (options === undefined) return runningOf(this).step(name, work)
    const message = `The step "${name}" has options, which only a Workflow's steps take. Extend Workflow, or set static tries.`
    return Promise.reject(new NonRetryableError(message))
  }

  /**
   * Retries the job after `delay` seconds. It uses up an attempt, but does not count towards `maxExceptions`. It does
   * not stop your code, so return after calling it.
   *
   * @example
   * if (!report.isReady) return this.release(30)
   */
  release(delay = 0): void {
    check('The delay of release()', delay, is.seconds)
    runningOf(this).choose({ kind: 'retry', delaySeconds: delay })
  }

  /** Like `release()`, but it does not use up an attempt. */
  defer(delay: number): void {
    check('The delay of defer()', delay, is.seconds)
    runningOf(this).choose({ kind: 'deferred', delaySeconds: delay })
  }

  /** Fails the job permanently, even if attempts remain. It does not stop your code, so return after calling it. */
  fail(error: unknown = 'The job called fail().'): void {
    runningOf(this).choose({ kind: 'failed', reason: 'threw', error: toError(error) })
  }

  /** Dispatches this job. It is the same as `dispatch(job, options)`. */
  enqueue(options?: DispatchOptions): Promise<DispatchResult> {
    return dispatchSelf(this, options)
  }

  /** Dispatches this job to run after a delay. */
  async enqueueIn(seconds: number, options?: DispatchOptions): Promise<DispatchResult> {
    check('The delay of enqueueIn()', seconds, is.seconds)
    return dispatchSelf(this, { ...options, delay: seconds })
  }

  /** Dispatches this job to run at a given time. */
  async enqueueAt(date: Date, options?: DispatchOptions): Promise<DispatchResult> {
    check('The time of enqueueAt()', date, is.date)
    return dispatchSelf(this, { ...options, at: date })
  }

  get [RUNNING](): Running | undefined {
    return this.#running
  }

  set [RUNNING](running: Running | undefined) {
    this.#running = running
  }
}
