import type { Clock } from '../support/clock.ts'
import { namedError } from '../support/errors.ts'
import { memoizePer } from '../support/memoize.ts'
import type { Deadline } from './deadline.ts'

/** Why time ran out: the job used its `timeout` or a whole invocation, it started late, or the backend was slow. */
export type Expiry = { readonly cause: 'job'; readonly afterMs: number } | { readonly cause: 'late start' | 'backend' }

interface Owner {
  /** Whether most of the invocation had gone before the job's attempt could begin. */
  readonly wasHeldUp: boolean
  expire(expiry: Expiry): void
}

/** The timeout is counted in slices, so that a blocked event loop costs a job one slice at most. */
const SLICES = 10
/** A backend call that takes longer than this is the queue's trouble, and its time is not the job's. */
const SLOW_CALL_MS = 100

export function timeoutError(what: string, afterMs: number, limitMs: number): Error {
  const cause = afterMs < limitMs ? ", all the time that its Lambda function had. Raise the function's timeout" : ''
  return namedError('TimeoutError', `${what} timed out after ${Math.round(afterMs) / 1000} s${cause}.`)
}

/** The timeouts of one process. Clocks that share their timers share an event loop, so each simulated process has its own. */
const neighboursOn = memoizePer((_: Clock['after']) => ({
  /** These two counts tell a job whether it has had the process to itself. */
  running: 0,
  ended: 0,
  /**
   * Most jobs end in the turn in which they began, so a timeout gets its timer only in the next one. This is no Set,
   * because a long-lived one keeps its deleted entries from the garbage collector for a while.
   */
  unarmed: [] as Timeout[],
  isArming: false,
}))

/** Times one attempt. It leaves out time that a slow backend took, and time in which another job may have hogged the CPU. */
export class Timeout {
  readonly #clock: Clock
  readonly #neighbours: ReturnType<typeof neighboursOn>
  readonly #limitMs: number
  readonly #deadline: Deadline | undefined
  readonly #owner: Owner
  #cancelTimer: (() => void) | undefined
  #isRunning = false
  #needsTimer = false
  #isStopped = false
  #pauses = 0
  #startedAt = 0
  #startedLate = false
  #endedAtStart = 0
  #chargedMs = 0
  #waitedMs = 0
  #waitedUntil = 0
  #calls: Set<{ startedAt: number; request: Promise<unknown> }> | undefined

  constructor(clock: Clock, limitMs: number, deadline: Deadline | undefined, owner: Owner) {
    this.#clock = clock
    this.#neighbours = neighboursOn(clock.after)
    this.#limitMs = limitMs
    this.#deadline = deadline
    this.#owner = owner
  }

  /** Whether the job is waiting for the backend right now. */
  get hasOpenCalls(): boolean {
    return Boolean(this.#calls?.size)
  }

  openCallsEnded(): Promise<unknown> {
    return Promise.allSettled(Array.from(this.#calls ?? [], ({ request }) => request))
  }

  /** Leaves out the time of work that has a timeout of its own, and starts afresh after it. */
  async pausedFor<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#pauses++
    this.#halt()
    try {
      return await work()
    } finally {
      this.#pauses--
      this.restart()
    }
  }

  restart(): void {
    if (this.#isStopped || this.#pauses > 0) return
    this.#cancelTimer?.()
    if (!this.#isRunning) this.#neighbours.running++
    this.#isRunning = true
    this.#startedAt = this.#clock.now()
    this.#waitedUntil = this.#startedAt
    this.#chargedMs = 0
    this.#waitedMs = 0
    const leftMs = this.#deadline?.leftMs ?? Infinity
    // If the job started late, requeue it for free. If it had the whole invocation, time it out.
    this.#startedLate = leftMs < this.#limitMs && !this.#deadline?.isFresh
    this.#endedAtStart = this.#neighbours.ended
    if (this.#limitMs < Infinity || leftMs < Infinity) this.#armSoon()
  }

  #armSoon(): void {
    const neighbours = this.#neighbours
    this.#needsTimer = true
    neighbours.unarmed.push(this)
    if (neighbours.isArming) return
    neighbours.isArming = true
    this.#clock.soon(() => {
      neighbours.isArming = false
      for (const timeout of neighbours.unarmed.splice(0))
        if (timeout.#needsTimer) timeout.#startSlice(timeout.#startedAt, timeout.#endedAtStart)
    })
  }

  stop(): void {
    this.#isStopped = true
    this.#halt()
  }

  #halt(): void {
    if (!this.#isRunning) return
    this.#cancelTimer?.()
    this.#isRunning = false
    this.#needsTimer = false
    if (--this.#neighbours.running === 0) this.#neighbours.unarmed.length = 0
    this.#neighbours.ended++
  }

  observe<Result>(request: Promise<Result>): Promise<Result> {
    const call = { startedAt: this.#clock.now(), request }
    this.#calls ??= new Set()
    this.#calls.add(call)
    return request.finally(() => {
      this.#calls?.delete(call)
      this.#countWait(call.startedAt)
    })
  }

  #countWait(since: number): void {
    const now = this.#clock.now()
    if (now - since <= SLOW_CALL_MS) return
    this.#waitedMs += now - Math.max(since, this.#waitedUntil)
    this.#waitedUntil = now
  }

  /** The slice began at `since`, when `ended` timeouts had ended. */
  #startSlice(since: number, ended: number): void {
    this.#needsTimer = false
    const passedMs = this.#clock.now() - since
    const invocationLeftMs = (this.#deadline?.leftMs ?? Infinity) + passedMs
    const ownLeftMs = this.#limitMs - (this.#chargedMs - this.#waitedMs)
    const sliceMs = Math.ceil(Math.max(0, Math.min(this.#limitMs / SLICES, ownLeftMs, invocationLeftMs)))
    const neighbours = this.#neighbours
    this.#cancelTimer = this.#clock.after(Math.max(0, sliceMs - passedMs), () => {
      // A timer is late when the event loop was blocked. If the job was alone, it must have done that itself.
      const wasAlone = neighbours.running === 1 && neighbours.ended === ended
      this.#chargedMs += wasAlone ? Math.max(sliceMs, this.#clock.now() - since) : sliceMs
      this.#check(sliceMs >= invocationLeftMs)
    })
  }

  #check(isInvocationOver: boolean): void {
    const [oldest] = this.#calls ?? []
    if (oldest) this.#countWait(oldest.startedAt)
    const now = this.#clock.now()
    const leftMs = this.#deadline?.leftMs ?? Infinity
    const elapsedMs = now - this.#startedAt
    const hasMostlyWaited = this.#owner.wasHeldUp || this.#waitedMs > elapsedMs / 2
    if (this.#chargedMs - this.#waitedMs >= this.#limitMs) this.#owner.expire({ cause: 'job', afterMs: this.#limitMs })
    else if (!isInvocationOver && leftMs > 0) this.#startSlice(now, this.#neighbours.ended)
    else if (this.#startedLate) this.#owner.expire({ cause: 'late start' })
    // Either the job's whole timeout would have fitted in the invocation, or it mostly waited.
    else if (elapsedMs >= this.#limitMs || hasMostlyWaited) this.#owner.expire({ cause: 'backend' })
    else this.#owner.expire({ cause: 'job', afterMs: elapsedMs })
  }
}
