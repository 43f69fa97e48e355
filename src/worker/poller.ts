import type { PolicyDefaults } from '../model/policy.ts'
import type { Engine } from '../runtime/engine.ts'
import type { StopReason } from '../runtime/events.ts'
import { nextTurn, sleep } from '../support/clock.ts'
import { UsageError } from '../support/errors.ts'
import { Pool } from './pool.ts'
import type { Source, WaitOptions } from './source.ts'

export interface PollerOptions {
  readonly concurrency: number
  readonly limits?: ReadonlyMap<string, number> | undefined
  readonly defaults: PolicyDefaults
  readonly maxJobs: number
  readonly stopWhenEmpty: boolean
  readonly sleepMs: number
  readonly signal: AbortSignal
  stop(reason: StopReason): void
}

interface Poll {
  readonly source: Source
  /** The pool slots that are set aside for this poll's messages. */
  readonly slots: number
  /** The queue that it is reading, and for how many messages. */
  request?: { readonly queue: string; readonly max: number } | undefined
  /** It has passed over a queue that was at its limit. */
  isPartial?: boolean
}

const NO_WAIT: WaitOptions = { waitMs: 0 }
/** Only a long poll asks all of SQS's servers, so only its empty result proves that a queue is empty. */
const CONFIRM_EMPTY: WaitOptions = { waitMs: 1000, onEach: true }
/** How many more concurrent polls are allowed after one comes back full. */
const POLLS_INCREMENT = 4
/** After this long, one tenant's poll no longer holds back those of the others. */
const OVERDUE_MS = 1000
/** From this many messages on, a poll takes long enough to be worth overlapping with the jobs of another. */
const LARGE_POLL = 100

/**
 * Keeps a pool supplied with jobs. It runs one poll while the queues are empty, and more while polls come back full.
 */
export class Poller {
  /** The sources are polled in rotation, so that a busy tenant cannot starve a quiet one. */
  sources: readonly Source[] = []
  readonly #engine: Engine
  readonly #options: PollerOptions
  readonly #pool: Pool
  #turn = 0
  #taken = 0
  readonly #polls = new Set<Poll>()
  #maxPolls = 1
  /** The polls that are still open and have given up their slots. */
  readonly #overdue = new Set<Poll>()
  /** Kept apart from `sources`, because a tenant may be removed while it is being watched. */
  readonly #watched = new Set<Source>()
  #lastStart = Promise.resolve()
  #hasTicked = false
  #fatal: Error | undefined
  #wake: (() => void) | undefined

  constructor(engine: Engine, options: PollerOptions) {
    this.#engine = engine
    this.#options = options
    this.#pool = new Pool(engine.clock, { ...options, onChange: () => this.#wake?.() })
    options.signal.addEventListener('abort', () => this.#wake?.())
  }

  /** Resolves with the number of deliveries processed, once the signal has aborted and every job has been settled. */
  async run(firstTick: Promise<unknown>): Promise<number> {
    const { signal, stop } = this.#options
    void firstTick.then(() => {
      this.#hasTicked = true
      this.#wake?.()
    })
    while (!signal.aborted) {
      const reason = this.#isIdle ? this.#reasonToStop() : undefined
      const mayPoll = this.#room > 0 && this.#polls.size < this.#maxPolls
      const source = !reason && mayPoll ? this.#nextSource() : undefined
      if (reason) stop(reason)
      else if (source) void this.#poll(source)
      else await (mayPoll && this.#polls.size === 0 ? this.#idle() : this.#nextChange())
    }
    while (!this.#isIdle) await this.#nextChange()
    for (const source of this.#watched) source.stopWatching()
    if (this.#fatal) throw this.#fatal
    return this.#pool.processed
  }

  get #room(): number {
    let room = Math.min(this.#pool.freeSlots, this.#options.maxJobs - this.#taken)
    for (const { slots } of this.#polls) room -= slots
    return room
  }

  /** A large pool is filled in halves, so that one half runs while the other is fetched. `handleMany` wants them whole. */
  get #slotsPerPoll(): number {
    const half = Math.ceil(this.#options.concurrency / 2)
    return half < LARGE_POLL || this.#engine.jobs.hasHandleMany ? Infinity : half
  }

  /** Spaces out polls that return together. One turn refills the slots that the first has freed, and the next starts. */
  #turnToStart(): Promise<void> {
    const { clock } = this.#engine
    const turn = this.#lastStart
    this.#lastStart = turn.then(() => nextTurn(clock)).then(() => nextTurn(clock))
    return turn
  }

  /** How many more messages a queue's own limit allows, beside those that open polls have asked for. */
  #roomOn(queue: string): number {
    let room = this.#pool.freeSlotsOn(queue)
    for (const { request } of this.#polls) if (request?.queue === queue) room -= request.max
    return Math.max(0, room)
  }

  #slotsFor(poll: Poll, queue: string): number {
    poll.request = undefined
    const max = Math.min(poll.slots, this.#roomOn(queue))
    poll.request = { queue, max }
    poll.isPartial ||= max === 0
    return max
  }

  get #isIdle(): boolean {
    return this.#polls.size === 0 && this.#overdue.size === 0 && this.#pool.isIdle
  }

  /** Changes whenever this worker may have dispatched a job itself, which makes an earlier empty poll out of date. */
  get #epoch(): number {
    return this.#pool.finished + Number(this.#hasTicked)
  }

  #reasonToStop(): StopReason | undefined {
    const { maxJobs, stopWhenEmpty } = this.#options
    if (this.#taken >= maxJobs) return 'max-jobs'
    const isEmpty = this.#hasTicked && this.sources.every((source) => source.emptyInEpoch === this.#epoch)
    return stopWhenEmpty && isEmpty ? 'empty' : undefined
  }

  get #available(): readonly Source[] {
    if (this.#overdue.size === 0) return this.sources
    const busy = new Set(Array.from(this.#overdue, ({ source }) => source))
    return this.sources.filter((source) => !busy.has(source))
  }

  #nextSource(): Source | undefined {
    const sources = this.#available
    const now = this.#engine.clock.now()
    const nextInRotation = (fits: (source: Source) => boolean) =>
      sources.find((source, index) => index >= this.#turn && fits(source)) ?? sources.find(fits)
    // A worker that is about to stop cannot wait for a notification, so it polls watched sources too.
    const mayHaveMore = (it: Source) =>
      it.failures === 0 &&
      it.emptyInEpoch !== this.#epoch &&
      (!it.isWatched || (this.#options.stopWhenEmpty && this.#isIdle))
    const source =
      nextInRotation((it) => it.nextPollAt <= now) ?? (this.#polls.size === 0 ? nextInRotation(mayHaveMore) : undefined)
    if (source) this.#turn = sources.indexOf(source) + 1
    return source
  }

  async #poll(source: Source): Promise<void> {
    const { signal, sleepMs } = this.#options
    const { connection } = source
    const max = Math.min(this.#room, this.#slotsPerPoll, connection.transport.maxReserve)
    const wait = this.#waitOptions(source)
    const epoch = this.#epoch
    const { wakeups } = source
    // A short poll that overlaps others may return last with an outdated empty result, which must not stop the worker.
    const isConclusive = this.#polls.size === 0
    const poll: Poll = { source, slots: max }
    this.#polls.add(poll)
    const cancel =
      this.sources.length > 1 ? this.#engine.clock.after(OVERDUE_MS, () => this.#markOverdue(poll)) : undefined
    try {
      const {
        deliveries,
        mayStart: isOpen,
        waited,
      } = await source.take((queue) => this.#slotsFor(poll, queue), wait, signal)
      if (deliveries.length >= LARGE_POLL) await this.#turnToStart()
      const fits = () => deliveries.length <= Math.min(this.#room, this.#roomOn(poll.request?.queue ?? ''))
      const mayStart = isOpen && (this.#polls.has(poll) || fits())
      source.failures = 0
      if (deliveries.length > 0 && deliveries.length === poll.request?.max)
        this.#maxPolls = Math.min(this.#maxPolls + POLLS_INCREMENT, this.#options.concurrency)
      if (deliveries.length > 0) {
        source.nextPollAt = 0
        if (mayStart) this.#taken += deliveries.length
        this.#pool.accept(connection, deliveries, mayStart)
      } else {
        this.#maxPolls = Math.ceil(this.#maxPolls / 2)
        if (isConclusive) source.emptyInEpoch = epoch
        const mayBeStale = source.wakeups !== wakeups
        source.nextPollAt = waited || mayBeStale ? 0 : connection.clock.now() + Math.max(1, sleepMs)
        if (this.sources.length > 1 && !mayBeStale && !poll.isPartial) this.#watch(source)
      }
    } catch (error) {
      this.#afterFailure(source, error)
    } finally {
      cancel?.()
      this.#polls.delete(poll)
      this.#overdue.delete(poll)
      this.#wake?.()
    }
  }

  /**
   * Waits for a notification instead of polling. Polling every idle tenant after each job would cost more than the
   * jobs.
   */
  #watch(source: Source): void {
    source.watch(Math.max(1, this.#options.sleepMs), () => {
      this.#watched.delete(source)
      this.#wake?.()
    })
    if (source.isWatched) this.#watched.add(source)
  }

  #markOverdue(poll: Poll): void {
    this.#polls.delete(poll)
    this.#overdue.add(poll)
    this.#wake?.()
  }

  #afterFailure(source: Source, error: unknown): void {
    this.#maxPolls = 1
    // Retrying cannot fix a configuration error, so stop. With several tenants, one tenant's error must not stop the
    // rest.
    if (error instanceof UsageError && this.sources.length === 1) {
      this.#fatal = error
      this.#options.stop('signal')
    } else if (source.backOff()) this.#engine.events.report(error)
  }

  #waitOptions(source: Source): WaitOptions {
    const { stopWhenEmpty, sleepMs } = this.#options
    if (this.sources.length > 1) return NO_WAIT
    if (stopWhenEmpty) return this.#isIdle ? CONFIRM_EMPTY : NO_WAIT
    // With several queues, do not long-poll while jobs run. The poll would miss what they dispatch to the other queues.
    return this.#isIdle || source.queues.length === 1 ? { waitMs: sleepMs } : NO_WAIT
  }

  /** Waits until a source may have something, or the pool has changed. */
  async #idle(): Promise<void> {
    const { sleepMs } = this.#options
    const over = new AbortController()
    const waits = this.#available
      .filter((source) => source.nextPollAt !== Infinity)
      .map(async (source) => {
        await source.wait(sleepMs, over.signal, (queue) => this.#roomOn(queue) > 0)
        if (!over.signal.aborted) source.nextPollAt = 0
      })
    if (waits.length === 0) waits.push(sleep(this.#engine.clock, sleepMs, over.signal))
    await Promise.race([this.#nextChange(), ...waits])
    // Without a reason, `abort` builds an error with a stack trace, which would slow down every job.
    over.abort(null)
  }

  /** Resolves a moment after the change, so that slots which free up together are refilled by one poll. */
  #nextChange(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = () => {
        this.#wake = undefined
        this.#engine.clock.soon(resolve)
      }
    })
  }
}
