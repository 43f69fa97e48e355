import type { DispatchOptions } from '../model/dispatch-options.ts'
import { type Envelope, encode } from '../model/envelope.ts'
import { checkFields } from '../model/ignored-settings.ts'
import { checkJob, classOf, isWorkflowClass } from '../model/job-class.ts'
import { type PreparedJob, withFields } from '../model/outgoing.ts'
import { isUnique } from '../model/policy.ts'
import { type Priority, priorityOf, priorityOnFifo } from '../model/priority.ts'
import { validate } from '../model/schema.ts'
import { MAX_BYTES, pack, tooLarge, unpack } from '../model/values.ts'
import { currentTenant } from '../runtime/context.ts'
import type { Connection, Engine } from '../runtime/engine.ts'
import { recorderFor } from '../runtime/recorder.ts'
import { isTracing, traceDispatch } from '../runtime/tracing.ts'
import { toMs } from '../support/clock.ts'
import { NonRetryableError } from '../support/errors.ts'
import { checkEffect, currentAttempt } from './attempt.ts'
import { checkConstructor, needsConstructorCheck } from './constructor-check.ts'
import {
  asWorkflow,
  isSealed,
  isTrackedClass,
  storedName,
  withDebounceKey,
  withTracking,
  withUniqueKey,
} from './labels.ts'

/** Where a job goes if neither the options nor its class say. */
export interface Fallback {
  readonly connection: string
  readonly queue?: string | undefined
}

const DEFAULT_MAX_DEPTH = 1000
/** Escaping and encrypting cannot bring a smaller job up to the limit, so it need not be measured. */
const SURELY_SMALL = MAX_BYTES / 32

/** Checks jobs and builds their envelopes, for one call. They get its tenant, and count as children of its job. */
export class EnvelopeBuilder {
  readonly engine: Engine
  readonly tenant = currentTenant()
  readonly #parent = currentAttempt.get()
  readonly #inherited: Priority | undefined
  #options: DispatchOptions
  readonly #homes = new Map<string, Connection>()
  /** Jobs that are dispatched together with one delay share this time, so that they are due together. */
  #now: number | undefined

  /** Jobs that have no priority of their own get `inherited`. */
  constructor(engine: Engine, options: DispatchOptions, inherited?: Priority) {
    this.engine = engine
    this.#inherited = inherited
    this.#options = options
    checkEffect('dispatch()', 'Dispatch it in this.step(), or use this.call().')
  }

  async job(job: unknown, fallback?: Fallback, id?: string): Promise<PreparedJob> {
    checkJob(job)
    const { engine, tenant } = this
    const options = this.#options
    // A key names one job. In a chain, that is the first link.
    if (options.key !== undefined) this.#options = { ...options, key: undefined }
    const Class = classOf(job)
    const name = engine.jobs.nameOf(Class)
    checkFields(job, name)
    const { data, types, size } = pack(job.data, `The data of ${name}`)
    id ??= engine.newId()

    const connection = options.connection ?? Class.connection ?? fallback?.connection ?? engine.defaultName
    const config = engine.configOf(connection)
    const queue = options.queue ?? Class.queue ?? fallback?.queue ?? config.queue ?? 'default'
    if (config.inline) engine.inlineClasses.set(name, engine.jobs.handlerOf(Class))
    const home = recorderFor(engine, name)
      ? undefined
      : (this.#homes.get(connection) ?? (await this.#openHome(connection)))
    const isOrdered = home?.transport.capabilities(queue).ordered

    if (options.at || Class.retryFor || isWorkflowClass(Class)) await home?.exactNow()
    this.#now ??= engine.clock.now()
    const now = this.#now + (home?.offsetMs ?? 0)
    const delayMs = options.at ? Math.max(0, +options.at - now) : toMs(options.delay ?? 0)
    const envelope: Envelope = { v: 1, id, job: name, dueAt: now + delayMs, data, types, tenant }
    const afterCommit = options.afterCommit ?? Class.afterCommit ?? config.afterCommit ?? true
    let prepared: PreparedJob = { Class, envelope, connection, queue, delayMs, afterCommit, size }

    if (Class.schema) await validate(Class.schema, name, unpack(envelope))
    if (needsConstructorCheck(Class)) await checkConstructor(engine, job, envelope)
    if (options.group)
      prepared = withFields(prepared, { group: await storedName(engine, Class, 'The group', options.group) })
    const priority = options.priority ?? priorityOf(Class)
    if (isOrdered && priority && priority !== 'normal') throw priorityOnFifo(name, queue)
    if (priority ?? this.#inherited) prepared = withFields(prepared, { priority: priority ?? this.#inherited })
    if (Class.debounceFor) prepared = await withDebounceKey(engine, job, prepared)
    if (options.key !== undefined || options.tags?.length || isTrackedClass(engine, Class))
      prepared = await withTracking(engine, job, prepared, options)
    if (isUnique(Class)) prepared = await withUniqueKey(engine, job, prepared)
    if (isWorkflowClass(Class)) prepared = asWorkflow(engine, prepared)
    if (this.#parent && prepared.delayMs === 0) prepared = withFields(prepared, this.#depthBelow(this.#parent.envelope))
    if (isTracing()) prepared = withFields(prepared, { trace: await traceDispatch(prepared.envelope, queue) })
    if (isSealed(engine, Class)) prepared = withFields(prepared, await engine.cipher.sealData(prepared.envelope))
    return checkSize(prepared, `The job ${name}`)
  }

  async #openHome(connection: string): Promise<Connection> {
    const home = await this.engine.connection(this.engine.homeOf(connection), this.tenant)
    this.#homes.set(connection, home)
    return home
  }

  #depthBelow({ depth = 0, job }: Envelope): Pick<Envelope, 'depth'> {
    const { maxDepth = DEFAULT_MAX_DEPTH } = this.engine.config
    if (depth < maxDepth) return { depth: depth + 1 }
    throw new NonRetryableError(
      `${job} is ${maxDepth} jobs deep in jobs that dispatch each other, which looks like a loop. Add a delay, or raise maxDepth.`,
    )
  }
}

export function checkSize(job: PreparedJob, what: string): PreparedJob {
  if (job.size > SURELY_SMALL && Buffer.byteLength(encode(job.envelope)) > MAX_BYTES) throw tooLarge(what)
  return job
}
