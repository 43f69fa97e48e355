import type { Clock } from '../../support/clock.ts'
import type { SharedPoll } from './shared-poll.ts'
import type { Link } from './sql.ts'

/** Remembers which queues got a message since they were last read, so that no waiting worker misses one. */
export class Wakeups {
  readonly #clock: Clock
  readonly #link: Link
  readonly #table: string
  readonly #poll: SharedPoll | undefined
  /** Distinguishes this table's notifications from those of other tables and tenants. */
  readonly #prefix: string
  /** The queues that have got a message since the last read or wait. The next wait for one of them ends at once. */
  readonly #unseen = new Set<string>()
  /** The queues that have got a message since they were last read. */
  readonly #unread = new Set<string>()
  readonly #watched = new Set<string>()
  readonly #waiters = new Map<() => void, readonly string[]>()
  #stopListening: (() => void) | undefined

  constructor(clock: Clock, link: Link, table: string, poll: SharedPoll | undefined) {
    this.#clock = clock
    this.#link = link
    this.#table = table
    this.#poll = poll
    this.#prefix = `${table}:`
  }

  topicOf(queue: string): string {
    return this.#prefix + queue
  }

  notify(queue: string): void {
    this.#unseen.add(queue)
    this.#unread.add(queue)
    for (const [wake, queues] of this.#waiters) if (queues.includes(queue)) wake()
  }

  /** Call this before reading a queue. It returns whether a message has arrived since the last read. */
  consume(queue: string): boolean {
    this.#watched.add(queue)
    this.#unseen.delete(queue)
    return this.#unread.delete(queue)
  }

  async wait(queues: readonly string[], pollMs: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return
    for (const queue of queues) this.#watched.add(queue)
    this.#stopListening ??= this.#link.listen?.((topic) => this.#onTopic(topic))
    if (!queues.some((queue) => this.#unseen.has(queue))) {
      const { promise, resolve } = Promise.withResolvers<void>()
      const wake = () => resolve()
      const cancel = this.#poll?.watch({ table: this.#table, queues, pollMs, wake }) ?? this.#clock.after(pollMs, wake)
      this.#waiters.set(wake, queues)
      signal.addEventListener('abort', wake)
      await promise
      cancel()
      signal.removeEventListener('abort', wake)
      this.#waiters.delete(wake)
    }
    if (!signal.aborted) for (const queue of queues) this.#unseen.delete(queue)
  }

  close(): void {
    this.#stopListening?.()
    for (const wake of this.#waiters.keys()) wake()
  }

  #onTopic(topic: string | undefined): void {
    if (topic === undefined) for (const queue of this.#watched) this.notify(queue)
    else if (topic.startsWith(this.#prefix)) this.notify(topic.slice(this.#prefix.length))
  }
}
