import type { JournalRef } from './rate-journal.ts'
import { Window, type WindowLog, type WindowSize } from './window.ts'

/** The state of one rate limit. */
export interface Usage {
  /** The jobs that have started. This log alone enforces the limit. */
  readonly starts: WindowLog
  /** The starts, plus the start times that waiting jobs have booked, so that each of them comes back only once. */
  readonly plan: WindowLog
  /** Capacity that is set aside for a costly job, which cheaper jobs would otherwise starve. */
  readonly setAside?:
    | { readonly job: string; readonly dueAt: number; readonly cost: number; readonly until: number }
    | undefined
  /**
   * Set while jobs wait in the line, so that new jobs go behind them. It holds the `max/per` that the line has stored.
   */
  readonly line?: string | undefined
  /**
   * Bookings go by order of arrival, which ignores priorities and tenants. So the limit turns "strict" when a job that has
   * either must wait: loose bookings are void, every job waits in the line, and the line books only a moment ahead. That
   * lasts until this time, when the last void booking is due, and for as long as the line does.
   */
  readonly strictUntil?: number | undefined
  /** Set while many processes use the limit. The stored state is then this record plus the journal's entries. */
  readonly journal?: JournalRef | undefined
}

/** A job's booked start time. It is firm if the limit was strict when it was made. */
export type Booking = 'loose' | 'firm'

/** What one caller does to the state. `started` and `planned` are the amounts that it added to the two logs. */
export interface Update<Answer> {
  readonly answer: Answer
  readonly usage?: Usage
  readonly started?: number
  readonly planned?: number
  /** The change is more than the two amounts, so it cannot go in a journal and must rewrite the record. */
  readonly rewrites?: boolean
}

export interface RateRequest {
  readonly job: string
  readonly dueAt: number
  readonly cost: number
  readonly booking: Booking | undefined
  /** It has the normal priority, and does not take turns as a tenant. */
  readonly isPlain: boolean
  /** Until when the job may wait in this process. */
  readonly mayWaitUntil: number
  /** When its `retryFor` ends. */
  readonly deadline: number
  /** What the job does if the limit is reached. A job that cannot join the line books a start, however late that is. */
  readonly otherwise: 'skip' | 'book' | 'join'
}

/**
 * A rate limit's decision. The job starts now (`start`), waits in the worker (`pause`), is requeued with a booking
 * (`book`) or without one (`return`), or waits in the line (`join`).
 */
export interface RateDecision {
  readonly kind: 'start' | 'pause' | 'book' | 'return' | 'join'
  /** When the job starts, or comes back. */
  readonly at: number
  /** The line needs more bookings before the next tick, or has to be told that `max` or `per` has changed. */
  readonly mustRefill?: boolean
}

/**
 * Starts are booked only this far ahead, which is enough to bridge the minute between two ticks. A booking is a delayed
 * message and cannot be changed, whereas the line follows a cancelled batch or a new `max`.
 */
export const HORIZON_MS = 90_000
/** How far ahead a strict limit books. Beyond that it books one job, whose start then books the next. */
const STRICT_HORIZON_MS = 500
/** A job with a firm booking may be sent this early, and wait in the worker. */
export const EARLY_MS = 250
/** A job with a void booking may be delivered this late. */
const LATE_MS = 5000
/** How long capacity stays set aside for a costly job that has not come back for it. */
const SET_ASIDE_MS = 60_000

/** A job starts a moment after it is counted, and that moment varies. */
const marginMs = (per: number) => Math.min(100, Math.ceil(per * 50))

/** The decisions of a rate limit, as pure functions of its state and the time. */
export class RateRules {
  readonly window: Window
  readonly #size: string

  constructor({ max, per }: WindowSize) {
    this.window = new Window({ max, per }, marginMs(per))
    this.#size = `${max}/${per}`
  }

  admit(usage: Usage, request: RateRequest, now: number): Update<RateDecision> {
    const { job, dueAt, cost, booking, otherwise } = request
    const isStrict = otherwise === 'join' && this.isStrict(usage, now)
    const hasBooked = booking === 'firm' || (booking === 'loose' && !isStrict)
    const { setAside } = usage
    const kept = setAside && setAside.until > now && setAside.job !== job ? setAside : undefined
    const roomAt = Math.max(now, this.#opensBeside(usage.starts, cost, kept))
    const wait = (kind: RateDecision['kind'], at: number) => ({ kind, at })

    if (hasBooked) {
      if (roomAt === now) return this.#start(usage, request, hasBooked, now)
      if (roomAt <= request.mayWaitUntil) return { answer: wait('pause', roomAt) }
      if (cost > 1 && (!kept || dueAt < kept.dueAt)) {
        const ownAt = Math.max(now, this.window.opensAt(usage.starts, cost))
        const next = { ...usage, setAside: { job, dueAt, cost, until: ownAt + SET_ASIDE_MS } }
        if (ownAt <= request.deadline) return { usage: next, rewrites: true, answer: wait('return', ownAt) }
      }
    }
    const startAt = Math.max(roomAt, this.nextStart(usage, cost, now))
    const isBehindLine = usage.line !== undefined && !hasBooked && otherwise !== 'book'
    if (startAt === now && !isBehindLine) return this.#start(usage, request, hasBooked, now)
    const turnsStrict = otherwise === 'join' && !isStrict && !request.isPlain
    // A job that will fail by its retryFor must not take a start from those behind it.
    if (otherwise === 'skip' || (turnsStrict ? roomAt : startAt) > request.deadline)
      return { answer: wait('return', startAt) }
    if (turnsStrict) {
      const strictUntil = Math.max(now, usage.plan.at(-1)?.[0] ?? 0) + LATE_MS
      const next = { ...usage, plan: usage.starts, line: this.#size, strictUntil }
      return { usage: next, rewrites: true, answer: wait('join', roomAt) }
    }
    if (otherwise === 'join' && (isStrict || isBehindLine || startAt > now + HORIZON_MS)) {
      return { ...this.setLine(usage, true, now), answer: wait('join', startAt) }
    }
    return { usage: this.#plan(usage, startAt, cost), planned: cost, answer: wait('book', startAt) }
  }

  isStrict({ strictUntil, line }: Usage, now: number): boolean {
    return strictUntil !== undefined && (line !== undefined || now < strictUntil)
  }

  /**
   * For a job whose start was counted a while ago, but whose reply has only now arrived. It moves that start, and all
   * later ones, to the present, which is safe to repeat.
   */
  readmit(usage: Usage, request: RateRequest, countedAt: number, now: number): Update<RateDecision> {
    if (countedAt + this.window.lengthMs <= now) return this.admit(usage, { ...request, booking: 'firm' }, now)
    const starts = usage.starts.map(([at, amount]) => [at < countedAt ? at : Math.max(at, now), amount] as const)
    return { usage: { ...usage, starts }, rewrites: true, answer: { kind: 'start', at: now } }
  }

  nextStart({ starts, plan }: Usage, cost: number, now: number): number {
    const { window } = this
    return Math.max(now, window.opensAt(starts, cost), window.opensAt(plan, cost), window.backOfLine(plan, now))
  }

  /** The milliseconds until a job of this cost can be booked, which is 0 if it can be now. */
  untilBookable(usage: Usage, cost: number, now: number): number {
    const isNear = this.isStrict(usage, now) && this.#isBookedAhead(usage, now)
    return Math.max(0, this.nextStart(usage, cost, now) - now - (isNear ? STRICT_HORIZON_MS : HORIZON_MS))
  }

  /** Books starts for as many of the costs as it can, in order, and answers with their times. */
  book(usage: Usage, costs: readonly number[], now: number): Required<Omit<Update<number[]>, 'started' | 'rewrites'>> {
    const booked = { usage, planned: 0, answer: [] as number[] }
    for (const cost of costs) {
      if (this.untilBookable(booked.usage, cost, now) > 0) break
      const startAt = this.nextStart(booked.usage, cost, now)
      booked.usage = this.#plan(booked.usage, startAt, cost)
      booked.planned += cost
      booked.answer.push(startAt)
    }
    return booked
  }

  /**
   * Applies another process's journal entry. Its bookings are known only as a sum, so they take the next free times.
   */
  apply(usage: Usage, { at, started, planned }: { at: number; started: number; planned: number }): Usage {
    const { window } = this
    let next = usage
    for (let left = planned; left > 0; ) {
      const least = Math.min(1, left)
      const startAt = this.nextStart(next, least, at)
      const amount = Math.min(left, Math.max(least, window.roomAt(next.plan, startAt)))
      next = this.#plan(next, startAt, amount)
      left -= amount
    }
    return started > 0 ? { ...next, starts: window.with(next.starts, at, started) } : next
  }

  setLine(usage: Usage, isInUse: boolean, now: number): Update<undefined> {
    const line = isInUse ? this.#size : undefined
    if (line === usage.line) return { answer: undefined }
    const strictUntil = this.isStrict(usage, now) ? usage.strictUntil : undefined
    return { usage: { ...usage, line, strictUntil }, rewrites: true, answer: undefined }
  }

  /** Drops all bookings. A job that comes back for its start starts if the limit allows, or else books again. */
  dropBookings(usage: Usage): Update<undefined> {
    return { usage: { ...usage, plan: usage.starts }, rewrites: true, answer: undefined }
  }

  #isBookedAhead({ plan }: Usage, now: number): boolean {
    return this.window.backOfLine(plan, now + EARLY_MS) > 0
  }

  #opensBeside(starts: WindowLog, cost: number, kept: Usage['setAside']): number {
    if (!kept) return this.window.opensAt(starts, cost)
    const both = cost + kept.cost
    const afterIt = Math.max(kept.until, this.window.opensAt(starts, cost))
    return both > this.window.max ? afterIt : Math.min(afterIt, this.window.opensAt(starts, both))
  }

  #start(usage: Usage, { job, cost, booking }: RateRequest, hasBooked: boolean, now: number): Update<RateDecision> {
    const rewrites = usage.setAside?.job === job
    const next = {
      ...(hasBooked ? usage : this.#plan(usage, now, cost)),
      starts: this.window.with(usage.starts, now, cost),
      setAside: rewrites ? undefined : usage.setAside,
    }
    const isResized = usage.line !== undefined && usage.line !== this.#size
    const isRunningOut = (booking === 'firm' || this.isStrict(usage, now)) && !this.#isBookedAhead(usage, now)
    const answer = { kind: 'start', at: now, mustRefill: isResized || isRunningOut } as const
    return { usage: next, started: cost, planned: hasBooked ? 0 : cost, rewrites, answer }
  }

  #plan(usage: Usage, startAt: number, cost: number): Usage {
    return { ...usage, plan: this.window.with(usage.plan, startAt, cost) }
  }
}
