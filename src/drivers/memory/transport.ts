import { type Clock, sleep } from '../../support/clock.ts'
import type {
  DelayedMessage,
  DelayedMessages,
  Delivery,
  EntryFailure,
  GroupSize,
  Message,
  QueueCapabilities,
  QueueSize,
  Settlement,
  Transport,
} from '../contract.ts'
import { largestGroups } from '../group-sizes.ts'
import { MemoryQueue, type QueuedMessage } from './queue.ts'

/** The state that all the drivers opened from one `memory()` share. */
export class Broker {
  readonly queues = new Map<string, MemoryQueue>()
  readonly handles = new Map<string, QueuedMessage>()
  readonly sleepers = new Set<AbortController>()
  sequence = 0
}

const STANDARD: QueueCapabilities = { maxDelayMs: Infinity, maxKeepMs: Infinity, ordered: false, fair: true }
const ORDERED: QueueCapabilities = { maxDelayMs: 0, maxKeepMs: Infinity, ordered: true }

export class MemoryTransport implements Transport {
  readonly maxReserve = 1000
  readonly longPolls = false
  readonly reservationMs: number
  readonly maxDeliveries: number
  readonly #broker: Broker
  readonly #clock: Clock

  constructor(broker: Broker, clock: Clock, limits: { reservationMs: number; maxDeliveries: number }) {
    this.#broker = broker
    this.#clock = clock
    this.reservationMs = limits.reservationMs
    this.maxDeliveries = limits.maxDeliveries
  }

  capabilities(queue: string): QueueCapabilities {
    if (!queue.endsWith('.fifo')) return STANDARD
    // Register the queue now. Its delayed jobs are parked in the store, and the tick checks only queues that are
    // listed.
    this.#queue(queue)
    return ORDERED
  }

  async queues(): Promise<string[]> {
    return [...this.#broker.queues.keys()]
  }

  async send(messages: readonly Message[]): Promise<EntryFailure[]> {
    const now = this.#clock.now()
    for (const message of messages) this.#add(message, now)
    this.#wakeSleepers()
    return []
  }

  async reserve(name: string, max: number): Promise<Delivery[]> {
    const queue = this.#queue(name)
    const now = this.#clock.now()
    return queue
      .refresh(now)
      .take(Math.min(max, this.maxReserve))
      .map((entry) => {
        const { messageId, sentAt, message } = entry
        const receiveCount = ++entry.receiveCount
        const receipt = `${entry.sequence}/${receiveCount}`
        entry.lapsesAt = now + this.reservationMs
        queue.reserved.set(receipt, entry)
        this.#forgetHandle(entry)
        const { body, group, priority } = message
        return { queue: name, body, group, priority, messageId, sentAt, receipt, receiveCount }
      })
  }

  async wait(queues: readonly string[], pollMs: number, signal: AbortSignal): Promise<void> {
    const nextDueAt = Math.min(...queues.map((name) => nextDueIn(this.#queue(name))))
    const sleeper = new AbortController()
    this.#broker.sleepers.add(sleeper)
    const delayMs = Math.max(0, Math.min(pollMs, nextDueAt - this.#clock.now()))
    await sleep(this.#clock, delayMs, AbortSignal.any([signal, sleeper.signal]))
    this.#broker.sleepers.delete(sleeper)
  }

  async extend(deliveries: readonly Delivery[]): Promise<void> {
    for (const { queue, receipt } of deliveries) {
      const entry = this.#queue(queue).reserved.get(receipt)
      if (entry) entry.lapsesAt = this.#clock.now() + this.reservationMs
    }
  }

  async settle(settlements: readonly Settlement[]): Promise<EntryFailure[]> {
    const now = this.#clock.now()
    for (const settlement of settlements) {
      const queue = this.#queue(settlement.delivery.queue)
      const entry = queue.reserved.get(settlement.delivery.receipt)
      if (!entry) continue
      queue.reserved.delete(settlement.delivery.receipt)
      if (settlement.action === 'keep') {
        entry.dueAt = now + settlement.delayMs
        queue.waiting.add(entry)
      } else queue.advance(entry)
      if (settlement.action === 'replace') this.#add(settlement.message, now)
    }
    this.#wakeSleepers()
    return []
  }

  async size(queue: string): Promise<QueueSize> {
    return this.#queue(queue).refresh(this.#clock.now()).size
  }

  async oldestReadyAgeMs(name: string): Promise<number | undefined> {
    const now = this.#clock.now()
    const queue = this.#queue(name).refresh(now)
    return queue.hasReady ? now - queue.oldestDueAt : undefined
  }

  async groupSizes(name: string, limit: number): Promise<GroupSize[]> {
    return largestGroups(this.#queue(name).refresh(this.#clock.now()).laneSizes, limit)
  }

  async clear(name: string, visit: (bodies: string[]) => Promise<void>): Promise<number> {
    const queue = this.#queue(name).refresh(this.#clock.now())
    let cleared = 0
    for (let page = queue.peek(this.maxReserve); page.length > 0; page = queue.peek(this.maxReserve)) {
      await visit(page.map((entry) => entry.message.body))
      for (const entry of page) this.#remove(entry)
      cleared += page.length
    }
    return cleared
  }

  readonly delayed: DelayedMessages = {
    list: async (name, limit, cursor, group) => {
      const { waiting } = this.#queue(name).refresh(this.#clock.now())
      const [dueAt = 0, sequence = 0] = cursor?.split('/').map(Number) ?? []
      const start = waiting.countWhile((it) => it.dueAt < dueAt || (it.dueAt === dueAt && it.sequence <= sequence))
      const rest = waiting.slice(start, waiting.length).filter(({ message }) => !group || message.group === group)
      const page = rest.slice(0, limit)
      const last = rest.length > limit ? page.at(-1) : undefined
      return { items: page.map(asDelayed), cursor: last && `${last.dueAt}/${last.sequence}` }
    },
    withdraw: async (handle) => {
      const entry = this.#broker.handles.get(handle)
      if (!entry || entry.dueAt <= this.#clock.now()) return undefined
      this.#remove(entry)
      return asDelayed(entry)
    },
  }

  #queue(name: string): MemoryQueue {
    const queue = this.#broker.queues.get(name) ?? new MemoryQueue(name.endsWith('.fifo'))
    this.#broker.queues.set(name, queue)
    return queue
  }

  #add(message: Message, now: number): void {
    const sequence = ++this.#broker.sequence
    const dueAt = now + message.delayMs
    const messageId = `${sequence}-${this.#clock.random()}`
    const entry = { message, sequence, messageId, sentAt: dueAt, dueAt, receiveCount: 0, lapsesAt: 0 }
    if (message.handle) this.#broker.handles.set(message.handle, entry)
    this.#queue(message.queue).add(entry, now)
  }

  #remove(entry: QueuedMessage): void {
    this.#queue(entry.message.queue).remove(entry)
    this.#forgetHandle(entry)
  }

  #forgetHandle({ message }: QueuedMessage): void {
    if (message.handle) this.#broker.handles.delete(message.handle)
  }

  #wakeSleepers(): void {
    for (const sleeper of this.#broker.sleepers) sleeper.abort()
  }
}

const nextDueIn = (queue: MemoryQueue) => (queue.hasReady ? 0 : (queue.waiting.at(0)?.dueAt ?? Infinity))

const asDelayed = ({ message, dueAt }: QueuedMessage): DelayedMessage => ({
  queue: message.queue,
  body: message.body,
  dueAt,
})
