import type { Clock } from '../support/clock.ts'

/** The time that a Lambda invocation has for running jobs. */
export class Deadline {
  readonly #clock: Clock
  readonly #budgetMs: number
  readonly #endsAt: number
  readonly #platformLeftMs: () => number
  #longestMs: number | undefined

  constructor(clock: Clock, leftMs: () => number) {
    this.#clock = clock
    this.#platformLeftMs = leftMs
    this.#budgetMs = leftMs()
    this.#endsAt = clock.now() + this.#budgetMs
  }

  get leftMs(): number {
    return Math.min(this.#endsAt - this.#clock.now(), this.#platformLeftMs())
  }

  get isHalfGone(): boolean {
    return this.leftMs < this.#budgetMs / 2
  }

  /** Until a job or a step has finished here, no later invocation could offer more time. */
  get isFresh(): boolean {
    return this.#longestMs === undefined
  }

  noteFinished(durationMs: number): void {
    this.#longestMs = Math.max(this.#longestMs ?? 0, durationMs)
  }

  /** Whether to start a job or a step. Where its timeout could never fit, the longest one so far is the guide. */
  hasRoomFor(timeoutMs: number): boolean {
    return this.leftMs > (this.#longestMs === undefined ? 0 : timeoutMs < this.#budgetMs ? timeoutMs : this.#longestMs)
  }
}
