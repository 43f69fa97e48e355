import type { AnyJob, JobClass } from '../../model/job.ts'
import { classOf, isJobClass } from '../../model/job-class.ts'
import type { Engine } from '../../runtime/engine.ts'
import type { RecordedMessage } from '../../runtime/recorder.ts'
import { show, UsageError } from '../../support/errors.ts'
import { checkOptions, is, rule } from '../../support/options.ts'
import { describePush, type Push, type PushedBatch, type PushedNotification } from './push.ts'
import { Recording } from './recording.ts'

type JobOrName = JobClass | string
type DataOf<Job extends JobOrName> = Job extends JobClass ? InstanceType<Job>['data'] : unknown

/** The options of `queue().fake()`. */
export interface FakeOptions {
  /** The jobs to fake, as classes or names. All others are really dispatched. Default: every job is faked. */
  only?: readonly JobOrName[] | undefined
}

const onlyRule = rule(
  'an array of job classes or their names',
  (value) => Array.isArray(value) && value.every((job) => isJobClass(job) || is.text.test(job)),
)

/**
 * Records dispatches for assertions, and sends nothing. Schemas, unique locks and transaction rollbacks still apply. A
 * "push" is one recorded dispatch.
 *
 * @example
 * const fake = queue().fake()
 * await placeOrder('1234')
 * fake.assertPushed(SendReceipt, ({ data }) => data.orderId === '1234')
 */
export class QueueFake {
  readonly #engine: Engine
  readonly #recording: Recording

  constructor(engine: Engine, options: FakeOptions = {}) {
    checkOptions('fake()', options, { only: onlyRule })
    this.#engine = engine
    this.#recording = new Recording(engine.clock, options.only && new Set(options.only.map((job) => this.#nameOf(job))))
    engine.recorder = this.#recording
  }

  /** Stops faking, so that jobs are really dispatched again. */
  restore(): void {
    if (this.#engine.recorder === this.#recording) this.#engine.recorder = undefined
  }

  /** Returns the recorded dispatches of one job, or of all jobs. */
  pushed<Job extends JobOrName>(job?: Job): Push<DataOf<Job>>[] {
    const name = job === undefined ? undefined : this.#nameOf(job)
    const found = this.#pushes.filter((push) => name === undefined || push.job === name)
    // Otherwise assertNotPushed() would pass for a job that was really dispatched.
    if (name !== undefined && found.length === 0 && this.#recording.only?.has(name) === false) {
      throw new UsageError(`${name} is not faked, so its dispatches are not recorded. Add it to "only" in fake().`)
    }
    return found as Push<DataOf<Job>>[]
  }

  /** Asserts that the job was dispatched, and returns the first push that matches. */
  assertPushed<Job extends JobOrName>(job: Job, predicate?: (push: Push<DataOf<Job>>) => unknown): Push<DataOf<Job>> {
    return this.#find(job, matching(predicate), predicate)
  }

  /** Asserts that the job was dispatched to this queue, and returns the first push that matches. */
  assertPushedOn<Job extends JobOrName>(
    queue: string,
    job: Job,
    predicate?: (push: Push<DataOf<Job>>) => unknown,
  ): Push<DataOf<Job>> {
    const how = ` on the queue "${queue}"${matching(predicate)}`
    return this.#find(job, how, (push) => push.queue === queue && (!predicate || predicate(push)))
  }

  /** Asserts that the job was dispatched with this delay, and returns the first push that matches. */
  assertPushedWithDelay<Job extends JobOrName>(job: Job, seconds: number): Push<DataOf<Job>> {
    // A delay that came from a date is shorter by the moment that the dispatch took.
    return this.#find(job, ` with a delay of ${seconds} s`, ({ delay }) => Math.abs(delay - seconds) < 0.05)
  }

  /** Asserts that the job was dispatched exactly this many times. */
  assertPushedTimes(job: JobOrName, times: number): void {
    const { length } = this.pushed(job)
    if (length !== times) this.#fail(`Expected ${times} pushes of ${this.#nameOf(job)}, but there were ${length}.`)
  }

  /** Asserts that the job was not dispatched, or that none of its pushes matches the predicate. */
  assertNotPushed<Job extends JobOrName>(job: Job, predicate: (push: Push<DataOf<Job>>) => unknown = () => true): void {
    if (this.pushed(job).some(predicate)) this.#fail(`Expected no push of ${this.#nameOf(job)}.`)
  }

  /** Asserts that no job and no batch was dispatched. */
  assertNothingPushed(): void {
    if (this.#pushes.length + this.#batches.length > 0) this.#fail('Expected nothing to be pushed.')
  }

  /** Asserts that exactly this many jobs were dispatched in total. */
  assertCount(count: number): void {
    if (this.#pushes.length !== count) this.#fail(`Expected ${count} pushes, but there were ${this.#pushes.length}.`)
  }

  /** Asserts that this chain was dispatched. Each link is a class, a name, or a job whose data must be equal too. */
  assertChained(jobs: readonly (JobOrName | AnyJob)[]): Push {
    const { isDeepStrictEqual } = process.getBuiltinModule('node:util')
    const names = jobs.map((job) => this.#nameOf(typeof job === 'object' ? classOf(job) : job))
    const fits = (link: Push, index: number) => {
      const job = jobs[index]
      return link.job === names[index] && (typeof job !== 'object' || isDeepStrictEqual(link.data, job.data))
    }
    const found = this.#pushes.find(
      (head) => head.chain.length + 1 === jobs.length && [head, ...head.chain].every(fits),
    )
    return found ?? this.#fail(`Expected the chain ${names.join(' → ')}.`)
  }

  /** Asserts that a batch was dispatched, and returns the first one that matches. */
  assertBatched(predicate: (batch: PushedBatch) => unknown = () => true): PushedBatch {
    return (
      this.#batches.find(predicate) ??
      this.#fail(`Expected a batch${this.#batches.length > 0 ? ' that matches the predicate' : ''}.`)
    )
  }

  /** Asserts that `notify()` was called with this key, and returns the first notification that matches. */
  assertNotified(key: string, predicate?: (notification: PushedNotification) => unknown): PushedNotification {
    const found = this.#recording.notifications.find((it) => it.key === key && (!predicate || predicate(it)))
    return found ?? this.#fail(`Expected the notification ${show(key)}${matching(predicate)}.`)
  }

  /** Returns the first message that `queue().send()` sent to this workflow id or class, and that matches the predicate. */
  assertSent(to: JobOrName, predicate?: (message: RecordedMessage) => unknown): RecordedMessage {
    const name = this.#nameOf(to)
    const found = this.#recording.messages.find((it) => (it.job ?? it.id) === name && (!predicate || predicate(it)))
    return found ?? this.#fail(`Expected a message to ${name}${matching(predicate)}.`)
  }

  get #pushes(): Push[] {
    return this.#recording.pushes
  }

  get #batches(): PushedBatch[] {
    return this.#recording.batches
  }

  #nameOf(job: JobOrName): string {
    return typeof job === 'string' ? job : this.#engine.jobs.nameOf(job)
  }

  #find<Job extends JobOrName>(job: Job, how: string, predicate: (push: Push<DataOf<Job>>) => unknown = () => true) {
    return this.pushed(job).find(predicate) ?? this.#fail(`Expected a push of ${this.#nameOf(job)}${how}.`)
  }

  #fail(expectation: string): never {
    const lines = [
      ...this.#batches.map(({ name, totalJobs }) => `a batch ${show(name ?? 'without a name')} of ${totalJobs} jobs`),
      ...this.#pushes.map(describePush),
      ...this.#recording.notifications.map(({ key, data }) => `the notification ${show(key)} with ${show(data)}`),
      ...this.#recording.messages.map(({ id, job = id, data }) => `the message ${show(data)} to ${job}`),
    ]
    const shown = lines.length > 20 ? [...lines.slice(0, 20), `and ${lines.length - 20} more`] : lines
    const pushed = shown.length === 0 ? ' Nothing was pushed.' : ['\nPushed:', ...shown].join('\n  ')
    throw new (process.getBuiltinModule('node:assert').AssertionError)({ message: expectation + pushed })
  }
}

const matching = (predicate: unknown) => (predicate ? ' that matches the predicate' : '')
