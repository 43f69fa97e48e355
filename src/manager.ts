import { type ConfigDescription, describeConfig } from './admin/doctor/describe.ts'
import { Probe } from './admin/doctor/live/probe.ts'
import { FailedJobs } from './admin/failed/failed-jobs.ts'
import type { JobReference } from './admin/jobs/find.ts'
import type { ListJobsOptions } from './admin/jobs/list.ts'
import type { ResultOptions } from './admin/jobs/result.ts'
import type { SendOptions } from './admin/jobs/send.ts'
import { isBeingReplayed } from './delivery/attempt.ts'
import { dispatchAll, dispatchOne } from './delivery/dispatch.ts'
import { Transaction } from './delivery/transaction.ts'
import type { QueueSize } from './drivers/contract.ts'
import { CatchUp } from './executor/catch-up.ts'
import { enqueue } from './executor/enqueue.ts'
import { discard } from './executor/finalize.ts'
import { runHere } from './executor/inline.ts'
import { loadWorkflows } from './executor/modules.ts'
import { findBatch } from './features/batch/batch.ts'
import { BatchBuilder } from './features/batch/builder.ts'
import type { BatchEntries } from './features/batch/entries.ts'
import type { ChainOptions } from './features/chain/dispatch.ts'
import { dispatchChain } from './features/chain/dispatch.ts'
import { checkSchedule } from './features/schedule/schedule.ts'
import { Schedules } from './features/schedule/schedules.ts'
import { triggerJobs } from './features/triggers/triggers.ts'
import type { SendResult } from './features/workflow/sending.ts'
import type { DispatchOptions, DispatchResult } from './model/dispatch-options.ts'
import type { AnyJob, Batch, JobClass, ResultOf } from './model/job.ts'
import type { JobRecord } from './model/job-record.ts'
import type { LogLine, ReadStreamOptions, StreamEvent } from './model/output.ts'
import type { JobList } from './model/registry.ts'
import type { QueueConfig } from './runtime/config.ts'
import { ENGINE, Engine } from './runtime/engine.ts'
import type { EventName, Listener } from './runtime/events.ts'
import { type Clock, systemClock } from './support/clock.ts'
import { onDemand } from './support/on-demand.ts'
import { type ChannelEvent, publishOn, type SubscribeOptions, subscribeTo } from './telemetry/channels/channels.ts'
import { withWorkerMetrics } from './telemetry/metrics.ts'
import { type FakeOptions, QueueFake } from './testing/fake/fake.ts'
import type { WorkOptions, WorkResult } from './worker/options.ts'
import { startWorker } from './worker/start.ts'

const loadAdmin = onDemand(() => import('./admin/index.ts'))
const loadMaintenance = onDemand(() => import('./executor/maintenance.ts'))

/** The method that the CDK construct calls to inspect a bundled config. */
const DESCRIBE: unique symbol = Symbol.for('quayside.describe')

/**
 * The API of one configured queue: dispatching, inspecting and running jobs. `configureQueue()` creates it, and
 * `queue()` returns it.
 */
export class QueueManager {
  readonly [ENGINE]: Engine
  /** Lists, retries and deletes failed jobs. */
  readonly failed: FailedJobs
  /** Creates and removes schedules at run time, separately for each tenant. */
  readonly schedules: Schedules
  /** `jobs.register()` adds job classes after the manager has been created. */
  readonly jobs: { register(...classes: JobList[]): void }

  constructor(config: QueueConfig, clock: Clock = systemClock) {
    const engine = new Engine(this, { enqueue, discard }, config, clock)
    engine.jobs.registerBuiltIn(Probe, CatchUp, ...triggerJobs(engine))
    checkSchedule(config.schedule)
    this[ENGINE] = engine
    this.failed = new FailedJobs(engine)
    this.jobs = { register: (...classes) => engine.jobs.register(...classes) }
    this.schedules = new Schedules(engine)
  }

  /** Sends a job to its queue, and resolves once the backend has it. */
  dispatch(job: AnyJob, options: DispatchOptions = {}): Promise<DispatchResult> {
    return dispatchOne(this[ENGINE], job, options)
  }

  /**
   * Sends many jobs in as few requests as possible, and resolves with a result for each, in order. If some cannot be
   * sent, it throws `DispatchError`.
   */
  dispatchMany(jobs: Iterable<AnyJob>, options: DispatchOptions = {}): Promise<DispatchResult[]> {
    return this[ENGINE].calls.run(() => dispatchAll(this[ENGINE], jobs, options))
  }

  /** Runs a job now, in this process, whatever its connection. It makes one attempt, and rethrows the job's error. */
  dispatchSync(job: AnyJob): Promise<void> {
    return runHere(this[ENGINE], job)
  }

  /** Dispatches jobs to run in order. Each starts after the previous one has succeeded. */
  chain<Data = never>(jobs: readonly AnyJob[], options: ChainOptions<Data> = {}): Promise<DispatchResult> {
    return this[ENGINE].calls.run(() => dispatchChain(this[ENGINE], jobs, options))
  }

  /**
   * Starts to build a batch, whose jobs run in parallel and are counted together. Each entry is a job, or an array of
   * jobs for a chain. Nothing is sent until you call `dispatch()` on the result.
   *
   * @example
   * const batch = await queue()
   *   .batch(rows.map((row) => new ImportRow(row)))
   *   .onSuccess(SendSummary)
   *   .dispatch()
   */
  batch(entries: BatchEntries): BatchBuilder {
    return new BatchBuilder(this[ENGINE], entries)
  }

  /** Resolves with a snapshot of the batch, or with undefined if there is no such batch. */
  findBatch(id: string): Promise<Batch | undefined> {
    return findBatch(this[ENGINE], id)
  }

  /**
   * Looks up the record of a tracked job, or of any job that has failed. Give its id, or its class and key.
   *
   * @example
   * const record = await queue().findJob(BuildReport, 'report-1234')
   */
  async findJob(...job: JobReference): Promise<JobRecord | undefined> {
    return (await loadAdmin()).findJob(this[ENGINE], job)
  }

  /**
   * Lists tracked jobs, newest first. If there may be more, pass the returned `cursor` to get the next page.
   *
   * @example
   * const { items } = await queue().listJobs({ tag: 'order:1234' })
   */
  async listJobs(options: ListJobsOptions = {}): Promise<{ items: JobRecord[]; cursor: string | undefined }> {
    return (await loadAdmin()).listJobs(this[ENGINE], options)
  }

  /**
   * Waits for a tracked job, and resolves with what its `handle()` returned. It rejects with the job's final error, or
   * when the job is cancelled or the time is up.
   *
   * @example
   * const { url } = await queue().result<BuildReport>(id, { timeout: 20 })
   */
  async result<SomeJob extends AnyJob | JobClass = AnyJob>(
    id: string,
    options: ResultOptions = {},
  ): Promise<ResultOf<SomeJob>> {
    return (await loadAdmin()).resultOfJob(this[ENGINE], id, options) as Promise<ResultOf<SomeJob>>
  }

  /**
   * Resolves with the lines that a tracked job has logged, oldest first. For any other job that has failed, it has those
   * of the last attempt.
   */
  async logs(id: string): Promise<LogLine[]> {
    return (await loadAdmin()).logsOf(this[ENGINE], id)
  }

  /**
   * Yields what a tracked job gives to `writeStream()`, from the start or after an event, and ends when the job does.
   *
   * @example
   * for await (const { data, reset } of queue().readStream<string>(id)) text = reset ? '' : text + data
   */
  readStream<Data = unknown>(id: string, options: ReadStreamOptions = {}): AsyncIterable<StreamEvent<Data>> {
    // The stream is opened now, as the caller's tenant, wherever it is read later.
    const opening = loadAdmin().then((admin) => admin.readStreamOf(this[ENGINE], id, options))
    opening.catch(() => {})
    return (async function* () {
      yield* (await opening) as AsyncIterable<StreamEvent<Data>>
    })()
  }

  /**
   * Cancels a tracked job that has not finished, or a delayed job that has not started. Give its id, or its class and
   * key. Resolves with false if the job has ended, and also, with a warning, if there is no such job.
   *
   * @example
   * const { id } = await dispatch(new SendReminder({ userId }), { delay: 3600 })
   * await queue().cancel(id)
   */
  async cancel(...job: JobReference): Promise<boolean> {
    return this[ENGINE].calls.run(async () => (await loadAdmin()).cancelOrWarn(this[ENGINE], job))
  }

  /** Dispatches a finished job again, with the same data and under a new id. */
  async replay(id: string): Promise<DispatchResult> {
    return this[ENGINE].calls.run(async () => (await loadAdmin()).replayJob(this[ENGINE], id))
  }

  /**
   * Wakes the workflows that wait for this key. It is stored too, so a run that has been dispatched and waits later
   * also gets it. Resolves with whether this was the first notification for the key.
   */
  async notify(key: string, data?: unknown): Promise<boolean> {
    if (!this[ENGINE].recorder) this[ENGINE].requireConfig()
    return this[ENGINE].calls.run(async () => (await loadWorkflows()).notifyKey(this[ENGINE], key, data))
  }

  /**
   * Adds a message to a workflow's inbox, for its `receive()`. Give its id, or its class and key. It rejects with an
   * error named `EndedError` if no run is open, unless `start` begins one.
   *
   * @example
   * await queue().send(Conversation, 'chat-7', 'Hello', { start: { history: [] } })
   */
  send<Class extends JobClass>(
    job: Class,
    key: string,
    data: unknown,
    options?: SendOptions<InstanceType<Class>['data']>,
  ): Promise<SendResult>
  send(id: string, data: unknown, options?: Omit<SendOptions, 'start'>): Promise<SendResult>
  async send(...args: unknown[]): Promise<SendResult> {
    if (!this[ENGINE].recorder) this[ENGINE].requireConfig()
    return this[ENGINE].calls.run(async () => (await loadAdmin()).send(this[ENGINE], args))
  }

  /**
   * Wraps your own database transaction. Jobs and notifications that are made inside it are sent when `work`
   * resolves, and dropped if it throws.
   *
   * @example
   * await queue().transaction(() =>
   *   db.transaction(async (tx) => {
   *     const order = await createOrder(tx)
   *     await dispatch(new SendReceipt({ orderId: order.id }))
   *   }),
   * )
   */
  transaction<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return Transaction.run(work)
  }

  /** Publishes an event on a channel, for subscribers in every process. Resolves once the event is stored. */
  async publish(channel: string, event: string, data?: unknown): Promise<void> {
    if (!isBeingReplayed()) await this[ENGINE].calls.run(() => publishOn(this[ENGINE], channel, event, data))
  }

  /** Yields a channel's events in order, until `options.signal` aborts or the manager is closed. */
  subscribe(channel: string, options: SubscribeOptions = {}): AsyncIterable<ChannelEvent> {
    return subscribeTo(this[ENGINE], channel, options)
  }

  /**
   * Runs a polling worker in this process, and resolves when it stops. `options` says when that is.
   *
   * @example
   * await queue().work({ queue: ['high', 'default'], concurrency: 10, signal })
   */
  async work(options: WorkOptions = {}): Promise<WorkResult> {
    return withWorkerMetrics(this[ENGINE], () => startWorker(this[ENGINE], options))
  }

  /**
   * Runs the maintenance that is due each minute, such as schedules and long delays. Workers and the CDK construct call
   * it for you.
   */
  async tick(): Promise<void> {
    return (await loadMaintenance()).tick(this[ENGINE])
  }

  /** Creates the missing queues and tables of one connection, or of all that are in use. It is safe to call again. */
  async setup(connection?: string): Promise<void> {
    const engine = this[ENGINE]
    const names = connection === undefined ? [...engine.namesInUse(), engine.failedName ?? []].flat() : [connection]
    for (const name of new Set(names)) for (const { driver } of await engine.everyTenantOf(name)) await driver.setup()
  }

  /** Counts the ready, delayed and reserved jobs of a queue on the default connection. Default: its default queue. */
  async size(queue?: string): Promise<QueueSize> {
    return (await loadAdmin()).sizeOf(this[ENGINE], queue)
  }

  /** Stops workers from taking jobs from a queue, or from every queue if none is given. Running jobs finish. */
  async pause(queue?: string): Promise<void> {
    return (await loadAdmin()).setPaused(this[ENGINE], queue, true)
  }

  /** Resumes a paused queue, or every queue if none is given. */
  async resume(queue?: string): Promise<void> {
    return (await loadAdmin()).setPaused(this[ENGINE], queue, false)
  }

  /**
   * Listens for an event in this process. Returns a function that removes the listener.
   *
   * @example
   * queue().on('job.failed', ({ job, error }) => console.error(job, error))
   */
  on<Name extends EventName>(event: Name, listener: Listener<Name>): () => void {
    return this[ENGINE].events.on(event, listener)
  }

  /**
   * For tests: records dispatches instead of sending them, until `restore()`.
   *
   * @example
   * const fake = queue().fake()
   * await placeOrder()
   * fake.assertPushed(SendReceipt)
   * fake.restore()
   */
  fake(options?: FakeOptions): QueueFake {
    return new QueueFake(this[ENGINE], options)
  }

  /** Stops this manager's workers, lets their jobs and any dispatch finish, and closes its connections. */
  close(): Promise<void> {
    return this[ENGINE].close()
  }

  [DESCRIBE](): ConfigDescription {
    return describeConfig(this[ENGINE])
  }
}

export const managerOf = (engine: Engine): QueueManager => engine.manager as QueueManager
