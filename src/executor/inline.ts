import { checkEffect } from '../delivery/attempt.ts'
import { checkConstructor, needsConstructorCheck } from '../delivery/constructor-check.ts'
import { cannotWait } from '../delivery/retry-policy.ts'
import { bareEnvelope, scratchConnection } from '../delivery/scratch.ts'
import type { Message, Transport } from '../drivers/contract.ts'
import { sync } from '../drivers/memory/index.ts'
import { decode } from '../model/envelope.ts'
import type { AnyJob } from '../model/job.ts'
import { classOf, isWorkflowClass } from '../model/job-class.ts'
import { type OutgoingJob, resultOf, type Send } from '../model/outgoing.ts'
import { Connection, type Engine, runningOn } from '../runtime/engine.ts'
import { toError } from '../support/errors.ts'
import { consumeOne } from './consume.ts'
import { loadTracking } from './modules.ts'

const NO_LIMITS = { maxDelayMs: Infinity, maxKeepMs: Infinity, ordered: false }

/** The delay of a debounced job only waits for later dispatches, and inline there are none. */
const mustWait = ({ envelope, delayMs }: Omit<OutgoingJob, 'queue'>) => delayMs > (envelope.debounce?.forMs ?? 0)

/** The queue of one inline dispatch. What is sent to it waits for its turn. */
class InlineQueue extends Connection {
  /** The error of the first job that failed. */
  failure: Error | undefined
  /** Delays decide the order, so that a workflow's shorter timer fires before its longer one. */
  readonly #messages: (Message & { dueAtMs: number })[] = []
  /** The names of the workflows that have run here, by id, without those that another has called. */
  readonly #workflows = new Map<string, string>()
  #skippedMs = 0

  constructor({ engine, name, config, driver }: Connection) {
    const transport: Transport = Object.create(driver.transport)
    super(engine, name, config, { ...driver, transport })
    transport.capabilities = () => NO_LIMITS
    transport.send = async (messages) => this.#add(messages)
    transport.settle = async (all) => this.#add(all.flatMap((it) => (it.action === 'replace' ? it.message : [])))
  }

  /** Runs the messages, and those that follow from them. A workflow's timers fire only if waits are skipped. */
  async runAll(): Promise<void> {
    const { engine, config } = this
    for (let next = this.#messages.shift(); next; next = this.#messages.shift()) {
      const { queue, body, delayMs, dueAtMs } = next
      const delivery = { queue, body, messageId: '', receipt: '', receiveCount: 1, sentAt: engine.clock.now() }
      const envelope = decode(delivery)
      if (!config.skipWaits && mustWait({ envelope, delayMs })) {
        // A timer may belong to a wait that was answered first, so `refuseWaits` decides about those.
        if (!envelope.wake) this.failure ??= cannotWait(`${envelope.job} has a delay`)
        continue
      }
      const Class = engine.inlineClasses.get(envelope.job)
      const isRoot = !envelope.wake && !envelope.tracking?.parent
      if (isRoot && Class && isWorkflowClass(Class)) this.#workflows.set(envelope.id, envelope.job)
      this.#skippedMs = dueAtMs
      const error = await consumeOne({ connection: this, classes: engine.inlineClasses }, delivery)
      this.failure ??= error
    }
  }

  /** Nothing can wake a workflow that still waits, so it is cancelled, which frees its locks. Resolves with why. */
  async refuseWaits(): Promise<Error | undefined> {
    for (const [id, job] of this.#workflows) {
      const { readState, cancelTracked } = await loadTracking()
      const stored = await readState(this, id)
      if (stored?.state.status !== 'waiting') continue
      await cancelTracked(this, stored)
      await this.runAll()
      return cannotWait(`${job} has reached a sleep, or a wait that has no answer yet`)
    }
    return undefined
  }

  #add(messages: readonly Message[]): [] {
    for (const message of messages) {
      const dueAtMs = this.#skippedMs + message.delayMs
      const place = this.#messages.findLastIndex((other) => other.dueAtMs <= dueAtMs) + 1
      this.#messages.splice(place, 0, { ...message, dueAtMs })
    }
    return []
  }
}

export const mustRunInline = (connection: Connection): boolean =>
  connection.config.inline === true && !(connection instanceof InlineQueue)

/** Runs the jobs one after another. The result of one that failed is its error, unless a batch shows that failure. */
export async function runInline(base: Connection, sends: readonly Send[]): Promise<void> {
  for (const send of sends) {
    const { job, batch, callbackOf } = send.job.envelope
    if (!base.config.skipWaits && mustWait(send.job)) {
      send.result = cannotWait(`${job} has a delay`)
      continue
    }
    const queue = new InlineQueue(base)
    await base.engine.executor.enqueue(queue, [send]).finally(() => queue.runAll())
    const refusal = await queue.refuseWaits().catch(toError)
    send.result = refusal ?? (batch || callbackOf ? undefined : queue.failure) ?? send.result
  }
}

/** For `dispatchSync`. It skips waits if the job's own connection does. */
export async function runHere(engine: Engine, job: AnyJob): Promise<void> {
  checkEffect('dispatchSync()', 'Call it in this.step(), or use this.call().')
  const envelope = bareEnvelope(engine, job)
  if (needsConstructorCheck(classOf(job))) await checkConstructor(engine, job, envelope)
  const Class = engine.jobs.handlerOf(classOf(job))
  engine.inlineClasses.set(envelope.job, Class)
  const skipWaits = engine.config.connections[Class.connection ?? engine.defaultName]?.skipWaits
  const connection = await scratchConnection(engine, sync({ skipWaits }))
  const send: Send = { job: { envelope, queue: 'sync', delayMs: 0 } }
  await runningOn.run(connection, () => runInline(connection, [send]))
  resultOf(send)
}
