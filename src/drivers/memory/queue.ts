import type { Message, QueueSize } from '../contract.ts'
import { SortedList } from './sorted-list.ts'

export interface QueuedMessage {
  readonly message: Message
  readonly sequence: number
  readonly messageId: string
  readonly sentAt: number
  dueAt: number
  receiveCount: number
  /** When the reservation expires. It applies only while the message is reserved. */
  lapsesAt: number
}

const byDueTime = () =>
  new SortedList<QueuedMessage>((a, b) => a.dueAt < b.dueAt || (a.dueAt === b.dueAt && a.sequence < b.sequence))

/** The ready messages of one priority, by group. The map's order is the order of the groups' turns. */
type Lanes = Map<string | undefined, SortedList<QueuedMessage>>

/** One queue's messages. In an ordered queue, only the first message of each group is waiting, ready or reserved. */
export class MemoryQueue {
  /** The messages that were not due at the last `refresh`. */
  readonly waiting = byDueTime()
  /** The reserved messages, by receipt. */
  readonly reserved = new Map<string, QueuedMessage>()
  readonly #ready: Record<'high' | 'normal' | 'low', Lanes> = { high: new Map(), normal: new Map(), low: new Map() }
  #readyCount = 0
  readonly #groups: Map<string | undefined, QueuedMessage[]> | undefined

  constructor(ordered: boolean) {
    this.#groups = ordered ? new Map() : undefined
  }

  get hasReady(): boolean {
    return this.#readyCount > 0
  }

  add(entry: QueuedMessage, now: number): void {
    const behind = this.#groups?.get(entry.message.group)
    if (behind) return void behind.push(entry)
    this.#groups?.set(entry.message.group, [])
    if (entry.dueAt > now) this.waiting.add(entry)
    else this.#makeReady(entry)
  }

  /** Makes the next message of a group available, once the one before it has left. */
  advance({ message }: QueuedMessage): void {
    const next = this.#groups?.get(message.group)?.shift()
    if (next) this.waiting.add(next)
    else this.#groups?.delete(message.group)
  }

  /** Makes ready the messages that are due, and those whose reservation has lapsed. */
  refresh(now: number): this {
    for (const [receipt, entry] of this.reserved) {
      if (entry.lapsesAt > now) continue
      this.reserved.delete(receipt)
      this.#makeReady(entry)
    }
    const due = this.waiting.countWhile((entry) => entry.dueAt <= now)
    for (const entry of this.waiting.takeFirst(due)) this.#makeReady(entry)
    return this
  }

  /** Takes ready messages: higher priorities first, and within each, one from each group in turn. */
  take(max: number): QueuedMessage[] {
    const taken: QueuedMessage[] = []
    for (const lanes of Object.values(this.#ready)) {
      // A lane that is set again goes to the end of the map, where this loop meets it again.
      for (const [name, lane] of lanes) {
        if (taken.length === max) break
        taken.push(...lane.takeFirst(lanes.size === 1 ? max - taken.length : 1))
        lanes.delete(name)
        if (lane.length > 0) lanes.set(name, lane)
      }
    }
    this.#readyCount -= taken.length
    return taken
  }

  /** Up to `max` of the messages that are ready or waiting. */
  peek(max: number): QueuedMessage[] {
    const page: QueuedMessage[] = []
    for (const list of [...this.#lanes, this.waiting]) page.push(...list.slice(0, max - page.length))
    return page
  }

  /** Removes a message, unless it is reserved or gone. */
  remove(entry: QueuedMessage): void {
    const { lanes, name } = this.#placeOf(entry)
    const lane = lanes.get(name)
    if (lane?.remove(entry)) {
      this.#readyCount--
      if (lane.length === 0) lanes.delete(name)
    } else if (!this.waiting.remove(entry)) return
    this.advance(entry)
  }

  /** When the oldest ready message became due, or Infinity. */
  get oldestDueAt(): number {
    return this.#lanes.reduce((oldest, lane) => Math.min(oldest, lane.at(0)?.dueAt ?? Infinity), Infinity)
  }

  get size(): QueueSize {
    let behind = 0
    for (const entries of this.#groups?.values() ?? []) behind += entries.length
    return { ready: this.#readyCount + behind, delayed: this.waiting.length, reserved: this.reserved.size }
  }

  /** The group and the length of each lane. */
  get laneSizes(): (readonly [string | undefined, number])[] {
    return Object.values(this.#ready).flatMap((lanes) =>
      Array.from(lanes, ([group, { length }]) => [group, length] as const),
    )
  }

  get #lanes(): SortedList<QueuedMessage>[] {
    return Object.values(this.#ready).flatMap((lanes) => [...lanes.values()])
  }

  #placeOf({ message }: QueuedMessage) {
    return { lanes: this.#ready[message.priority ?? 'normal'], name: this.#groups ? undefined : message.group }
  }

  #makeReady(entry: QueuedMessage): void {
    const { lanes, name } = this.#placeOf(entry)
    const lane = lanes.get(name) ?? byDueTime()
    lane.add(entry)
    lanes.set(name, lane)
    this.#readyCount++
  }
}
