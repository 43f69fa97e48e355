import type { Clock } from '../../support/clock.ts'
import { lazy } from '../../support/collections.ts'
import { pull } from '../../support/streams.ts'
import type { Store } from '../contract.ts'
import { type ClaimedRow, type Lanes, type Overview, PLAIN, RANKS, readyLane } from './lanes.ts'

/** The lane that had the last turn, by rank. */
type LastTurns = Record<number, string | undefined>

/** One call of `reserve`. */
interface Request {
  readonly limit: number
  readonly receipt: number
  readonly overview: Overview
  readonly taken: ClaimedRow[]
}

const SAVE_EVERY_MS = 1000
const KEEP_TURNS_MS = 30 * 86_400_000

/**
 * Chooses the messages of one queue: higher priorities first, and within each, the lanes in turn. Each process goes
 * round the lanes by itself, so that workers do not wait for each other.
 */
export class Rotation {
  readonly #queue: string
  readonly #lanes: Lanes
  readonly #clock: Clock
  readonly #store: Store | undefined
  readonly #key: { partition: string }
  #savedAt = -Infinity
  #hasOnlyPlain = true
  #wasFull = false
  #previous: Promise<unknown> = Promise.resolve()

  /** A new process goes on from where the last one was. Otherwise short-lived workers would serve only the first lanes. */
  readonly #lastTurns = lazy(async (): Promise<LastTurns> => {
    const [saved] = (await this.#store?.get([this.#key])) ?? []
    return saved ? JSON.parse(saved.value).lanes : {}
  })

  constructor(queue: string, lanes: Lanes, clock: Clock, store: Store | undefined) {
    this.#queue = queue
    this.#lanes = lanes
    this.#clock = clock
    this.#store = store
    this.#key = { partition: `turns/${queue}` }
  }

  async reserve(limit: number, receipt: number, wasNotified: boolean): Promise<ClaimedRow[]> {
    // One statement serves a busy queue of plain messages, and one finds an idle queue empty. So guess which it is.
    const expectsPlain = this.#hasOnlyPlain && (wasNotified || this.#wasFull)
    let taken = expectsPlain ? await this.#lanes.claimIfOnlyPlain(this.#queue, limit, receipt) : []
    if (taken.length === 0) taken = await this.#choose(limit, receipt)
    this.#wasFull = taken.length === limit
    return taken
  }

  async #choose(limit: number, receipt: number): Promise<ClaimedRow[]> {
    let overview = await this.#lanes.overview(this.#queue)
    if (overview.hasDue) {
      await this.#lanes.promote(this.#queue)
      overview = await this.#lanes.overview(this.#queue)
    }
    const { span, hasPlain } = overview
    if (!span && !hasPlain) return []
    this.#hasOnlyPlain = !span
    if (!span || (!hasPlain && span.first === span.last))
      return this.#lanes.claim(this.#queue, [{ lane: span?.first ?? PLAIN, limit }], receipt)

    const request: Request = { limit, receipt, overview, taken: [] }
    // Overlapping calls would start from the same lane, and give it several turns.
    const taking = this.#previous.then(() => this.#takeInTurn(request))
    this.#previous = taking.catch(() => {})
    // What is already reserved must not be left to lapse. If the fault lasts, the next call reports it.
    await taking.catch((error: unknown) => request.taken.length > 0 || Promise.reject(error))
    return request.taken
  }

  async #takeInTurn(request: Request): Promise<void> {
    const lastTurns = await this.#lastTurns()
    for (const rank of Object.values(RANKS)) await this.#takeOfRank(request, rank, lastTurns)
    if (Math.abs(this.#clock.now() - this.#savedAt) < SAVE_EVERY_MS) return
    this.#savedAt = this.#clock.now()
    const value = JSON.stringify({ v: 1, lanes: lastTurns })
    await this.#store?.put([{ ...this.#key, value, version: 'turns', ttlMs: KEEP_TURNS_MS }])
  }

  /** Deals the free places to the lanes as cards are dealt, and again if some lanes had less than their share. */
  async #takeOfRank(request: Request, rank: number, lastTurns: LastTurns): Promise<void> {
    const { limit, receipt, taken } = request
    const unserved = this.#onceRound(request, rank, lastTurns[rank])
    let served: string[] = []
    for (let room = limit - taken.length; room > 0; room = limit - taken.length) {
      const line = [...(await pull(unserved, room)), ...served]
      const lanes = line.splice(0, room)
      if (lanes.length === 0) return
      const [each, extra] = [Math.floor(room / lanes.length), room % lanes.length]
      const shares = lanes.map((lane, index) => ({ lane, limit: each + Number(index < extra) }))
      const rows = await this.#lanes.claim(this.#queue, shares, receipt)
      taken.push(...rows)
      lastTurns[rank] = lanes.at(extra - 1)
      const byLane = Map.groupBy(rows, (row) => readyLane(row.priority, row.group_name))
      const filled = [...shares.slice(extra), ...shares.slice(0, extra)].filter(
        (share) => byLane.get(share.lane)?.length === share.limit,
      )
      served = [...line, ...filled.map(({ lane }) => lane)]
    }
  }

  /** Lists each lane of a rank once, starting after the one that had the last turn. */
  async *#onceRound(request: Request, rank: number, lastTurn: string | undefined): AsyncGenerator<string> {
    // Every lane of the rank sorts between these two, since "/" comes just before "0".
    const [start, end] = [`${rank}`, `${rank}0`]
    const middle = lastTurn === PLAIN ? start : (lastTurn ?? end)
    yield* this.#between(request, middle, end)
    if (rank === RANKS.normal && request.overview.hasPlain) yield PLAIN
    yield* this.#between(request, start, middle)
  }

  async *#between({ overview: { span }, limit }: Request, after: string, upTo: string): AsyncGenerator<string> {
    if (!span || after >= span.last || upTo < span.first) return
    if (span.first === span.last) yield span.first
    else yield* this.#lanes.between(this.#queue, after, upTo < span.last ? upTo : span.last, limit)
  }
}
