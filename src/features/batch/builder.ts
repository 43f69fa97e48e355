import { EnvelopeBuilder } from '../../delivery/envelope-builder.ts'
import { toFollowUp } from '../../delivery/follow-up.ts'
import { openTransaction } from '../../delivery/transaction.ts'
import type { BatchOf } from '../../model/batch.ts'
import type { BatchHeader, CallbackKind } from '../../model/batch-state.ts'
import type { JobClass } from '../../model/job.ts'
import { isJobClass, makeJob } from '../../model/job-class.ts'
import { type PreparedJob, withFields } from '../../model/outgoing.ts'
import { type Priority, priorityRule } from '../../model/priority.ts'
import type { Engine } from '../../runtime/engine.ts'
import { isRecorded } from '../../runtime/recorder.ts'
import { UsageError } from '../../support/errors.ts'
import { check, is, rule } from '../../support/options.ts'
import { pull } from '../../support/streams.ts'
import { Batch, loadBookkeeping, sourceOf, unstarted } from './batch.ts'
import type { CallbackArguments, CallbackClass, ValidatedClass } from './callback-data.ts'
import type { BatchEntry } from './entries.ts'
import { type BatchEntries, checkEntries, prepareEntries, totalMembers } from './entries.ts'

const callbackRule = rule('a class that extends Job (a function could not reach the worker)', isJobClass)
const nameRule = rule('a string of up to 500 characters', (value) => typeof value === 'string' && value.length <= 500)

/**
 * Builds a batch. Nothing is sent until `dispatch()`. Each callback is a job class, which gets `{ batchId, ...data }`.
 *
 * @example
 * await queue()
 *   .batch(rows.map((row) => new ImportRow(row)))
 *   .name('Import')
 *   .allowFailures()
 *   .onFinished(SendSummary, { to: 'ops@example.com' })
 *   .dispatch()
 */
export class BatchBuilder {
  /** The batch's id. It is known before `dispatch()` resolves, so that a long stream can be followed from its start. */
  readonly id: string
  readonly #engine: Engine
  readonly #entries: BatchEntries
  readonly #callbacks: { kind: CallbackKind; Class: JobClass; data: object }[] = []
  readonly #options: { queue?: string; connection?: string; afterCommit?: boolean } = {}
  #name: string | undefined
  #priority: Priority | undefined
  #allowFailures = false
  #isDispatched = false

  constructor(engine: Engine, entries: BatchEntries) {
    checkEntries(entries)
    this.id = engine.newId()
    this.#engine = engine
    this.#entries = entries
  }

  static {
    // An `await` looks for `then`. It is no mistake in itself, since an async function may return a builder.
    Object.defineProperty(BatchBuilder.prototype, 'then', {
      get(this: BatchBuilder) {
        if (!(#engine in this)) return undefined
        const { clock, events } = (this as BatchBuilder).#engine
        clock.soon(
          () =>
            this.#isDispatched ||
            events.warn('A batch was awaited, but nothing is sent until you call its dispatch().'),
        )
        return undefined
      },
    })
  }

  /** Names the batch, for the dashboard and the logs. */
  name(text: string): this {
    check('The name of a batch', text, nameRule)
    this.#name = text
    return this
  }

  /** Dispatches this job when every job of the batch has succeeded. */
  onSuccess(Class: ValidatedClass, data?: object): this
  onSuccess<Data, const Given extends object>(Class: CallbackClass<Data>, ...data: CallbackArguments<Data, Given>): this
  onSuccess(Class: JobClass, data?: object): this {
    return this.#on('success', Class, data)
  }

  /** Dispatches this job when the first job of the batch fails permanently. */
  onFailure(Class: ValidatedClass, data?: object): this
  onFailure<Data, const Given extends object>(Class: CallbackClass<Data>, ...data: CallbackArguments<Data, Given>): this
  onFailure(Class: JobClass, data?: object): this {
    return this.#on('failure', Class, data)
  }

  /** Dispatches this job when every job of the batch has ended, whether or not they succeeded. */
  onFinished(Class: ValidatedClass, data?: object): this
  onFinished<Data, const Given extends object>(
    Class: CallbackClass<Data>,
    ...data: CallbackArguments<Data, Given>
  ): this
  onFinished(Class: JobClass, data?: object): this {
    return this.#on('finished', Class, data)
  }

  /** Lets the batch continue after a job fails. By default, the first failure cancels it until it is retried. */
  allowFailures(allow = true): this {
    check('The argument of allowFailures()', allow, is.boolean)
    this.#allowFailures = allow
    return this
  }

  /** Sends the batch's jobs to this queue. */
  onQueue(name: string): this {
    check('The argument of onQueue()', name, is.queueName)
    this.#options.queue = name
    return this
  }

  /** Gives this priority to the batch's jobs and callbacks, unless their class has one. */
  priority(priority: Priority): this {
    check('The argument of priority()', priority, priorityRule)
    this.#priority = priority
    return this
  }

  /** Keeps the batch and its jobs on this connection. Default: the connection of its first job. */
  onConnection(name: string): this {
    this.#engine.configOf(name)
    this.#options.connection = name
    return this
  }

  /**
   * Inside `transaction()`, `false` sends the batch at once. By default it is held until the commit.
   */
  afterCommit(wait = true): this {
    check('The argument of afterCommit()', wait, is.boolean)
    this.#options.afterCommit = wait
    return this
  }

  /** Sends the jobs, and resolves with a snapshot of the batch once all of them have been sent. */
  dispatch(): Promise<BatchOf<BatchEntry>> {
    return this.#engine.calls.run(() => this.#dispatch())
  }

  async #dispatch(): Promise<BatchOf<BatchEntry>> {
    if (this.#isDispatched) throw new UsageError('This batch has been dispatched. Build another with queue().batch().')
    this.#isDispatched = true
    const engine = this.#engine
    const fake = engine.recorder
    const transaction = openTransaction()
    const { id } = this
    const builder = new EnvelopeBuilder(engine, this.#options, this.#priority)
    const stream = prepareEntries(builder, this.#entries)
    // An array is validated completely before anything is sent. From a stream only the first job is read now, to find
    // the connection.
    const loaded =
      Array.isArray(this.#entries) || transaction || fake ? await Array.fromAsync(stream) : await pull(stream, 1)

    const name = this.#options.connection ?? loaded[0]?.connection ?? engine.defaultName
    const header = await this.#header(id, name, builder)
    // A batch is recorded whole if any of its members is faked, so that a faked job never runs as a member.
    const isFaked = fake && (!fake.only || loaded.some((job) => isRecorded(engine, job)))
    const connection = isFaked ? undefined : await engine.connection(engine.homeOf(name), builder.tenant)
    const source = connection
      ? sourceOf({ connection, id })
      : { load: async () => fake?.findBatch(id), cancel: async () => fake?.findBatch(id)?.cancel() }
    const snapshot = new Batch(source, id, header, unstarted(totalMembers(loaded)))
    const start = async () =>
      connection
        ? (await loadBookkeeping()).fillBatch({ connection, id }, header, concat(loaded, stream))
        : fake?.takeBatch({ id, ...header }, loaded)

    const byDefault =
      loaded.length === 0 ? engine.configOf(name).afterCommit !== false : loaded.some((it) => it.afterCommit)
    const waits = this.#options.afterCommit ?? byDefault
    if (transaction && waits) {
      transaction.hold(async () => [await start()])
      return snapshot
    }
    await start()
    return snapshot.fresh()
  }

  #on(kind: CallbackKind, Class: JobClass, data: object = {}): this {
    check("A batch's callback", Class, callbackRule)
    check("The data of a batch's callback", data, is.object)
    this.#callbacks.push({ kind, Class, data })
    return this
  }

  async #header(batchId: string, connection: string, members: EnvelopeBuilder): Promise<BatchHeader> {
    const { queue } = this.#options
    const builder = new EnvelopeBuilder(this.#engine, {}, this.#priority)
    const callbacks: BatchHeader['callbacks'] = {}
    for (const { kind, Class, data } of this.#callbacks) {
      const job = await builder.job(makeJob(Class, { batchId, ...data }), { connection, queue })
      callbacks[kind] = [
        ...(callbacks[kind] ?? []),
        toFollowUp(this.#engine, connection, withFields(job, { callbackOf: batchId })),
      ]
    }
    const createdAt = this.#engine.clock.now()
    return { name: this.#name, tenant: members.tenant, queue, createdAt, allowFailures: this.#allowFailures, callbacks }
  }
}

async function* concat(head: readonly PreparedJob[], rest: AsyncIterable<PreparedJob>): AsyncGenerator<PreparedJob> {
  yield* head
  yield* rest
}
