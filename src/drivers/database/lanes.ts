import type { Message } from '../contract.ts'
import { type Database, type Integer, type Params, step } from './sql.ts'

// Every row is in a lane, and one index orders the rows of each lane by `available_at`.
//
//   ''          A message with no group and the normal priority, whether it is ready, delayed or reserved.
//   RANK/GROUP  Any other message, while it is ready. So a tenant with nothing to run has no lane to look at.
//   'waiting'   Any other message, while it is delayed or reserved. A reserve moves it back once its time has come.

export const PLAIN = ''
export const WAITING = 'waiting'
export const RANKS = { high: 1, normal: 2, low: 3 } as const

export const rankOf = ({ priority }: Pick<Message, 'priority'>): number => RANKS[priority ?? 'normal']
export const readyLane = (rank: Integer, group: string): string =>
  group || Number(rank) !== RANKS.normal ? `${rank}/${group}` : PLAIN

/** The assignment for a row whose `available_at` is being moved ahead. */
export const SET_WAITING = `lane = CASE WHEN lane = '${PLAIN}' THEN '${PLAIN}' ELSE '${WAITING}' END`

/** The SQL for the time from which a queue has a ready message that is not plain. It reads one entry of the index. */
export const othersReadyAt = (source: string, queue = ':queue'): string =>
  `(SELECT CASE WHEN lane = '${WAITING}' THEN available_at ELSE 0 END FROM ${source} WHERE queue = ${queue} AND lane > '${PLAIN}' ORDER BY lane, available_at LIMIT 1)`

/** The SQL for the earliest `available_at` of a lane. */
export const earliestIn = (source: string, lane: string, queue = ':queue'): string =>
  `(SELECT available_at FROM ${source} WHERE queue = ${queue} AND lane = '${lane}' ORDER BY available_at LIMIT 1)`

export interface ClaimedRow {
  id: Integer
  nonce: Integer
  sent_at: Integer
  receive_count: Integer
  priority: Integer
  group_name: string
  body: string
}

/** What a queue has ready. */
export interface Overview {
  readonly hasPlain: boolean
  /** Whether some waiting messages have to go back to their lanes. */
  readonly hasDue: boolean
  /** The first and the last of the lanes that are neither plain nor waiting. */
  readonly span: { readonly first: string; readonly last: string } | undefined
}

/** How many messages to take from one lane. */
export interface Share {
  readonly lane: string
  readonly limit: number
}

const CLAIMED_COLUMNS = 'id, nonce, sent_at, receive_count, priority, group_name, body'
const PROMOTION_PAGE = 1000
/** Without a skip scan, this many rows are read for each lane that is wanted. That costs less than one more request. */
const ROWS_PER_LANE = 10

/** The statements by which a reserve finds lanes and takes from them. None reads more as the backlog grows. */
export class Lanes {
  readonly #database: Database
  readonly #table: string
  readonly #source: string
  readonly #due: string
  readonly #hold: string

  constructor(database: Database, table: string, settings: { reservationMs: number; laneIndex: string }) {
    this.#database = database
    this.#table = table
    this.#source = table + (database.dialect.forceIndex?.(settings.laneIndex) ?? '')
    this.#due = `FROM ${this.#source} WHERE queue = :queue AND lane = :lane AND available_at <= :now`
    this.#hold = `receipt = :receipt, receive_count = receive_count + 1, available_at = :now + ${settings.reservationMs}, ${SET_WAITING}`
  }

  async overview(queue: string): Promise<Overview> {
    const source = this.#source
    const ends = `SELECT lane FROM ${source} WHERE queue = :queue AND lane > '${PLAIN}' AND lane < '${WAITING}' ORDER BY lane`
    const isReady = (lane: string) => `CASE WHEN ${earliestIn(source, lane)} <= :now THEN 1 ELSE 0 END`
    const [row] = await this.#select<{ plain: Integer; due: Integer; head: string | null; tail: string }>(
      `SELECT ${isReady(PLAIN)} AS plain, ${isReady(WAITING)} AS due, (${ends} LIMIT 1) AS head, (${ends} DESC LIMIT 1) AS tail`,
      { queue },
    )
    return {
      hasPlain: Number(row?.plain) === 1,
      hasDue: Number(row?.due) === 1,
      span: row?.head ? { first: row.head, last: row.tail } : undefined,
    }
  }

  /** Lists in order the lanes above `after`, up to and including `upTo`. It reads about `count` of them at a time. */
  async *between(queue: string, after: string, upTo: string, count: number): AsyncGenerator<string> {
    const { skipScans } = this.#database.dialect
    const above = (lane: string) =>
      `SELECT lane FROM ${this.#source} WHERE queue = :queue AND lane > ${lane} AND lane <= :upTo ORDER BY lane`
    const template = skipScans
      ? `WITH RECURSIVE found (name, n) AS (SELECT (${above(':after')} LIMIT 1), 1 UNION ALL SELECT (${above('found.name')} LIMIT 1), n + 1 FROM found WHERE name IS NOT NULL AND n < :limit) SELECT name AS lane FROM found WHERE name IS NOT NULL ORDER BY n`
      : `SELECT DISTINCT lane FROM (${above(':after')} LIMIT :limit) AS page ORDER BY lane`
    const limit = skipScans ? count : 1 + (count - 1) * ROWS_PER_LANE
    for (let last = after; last !== upTo; ) {
      const rows = await this.#select<{ lane: string }>(template, { queue, after: last, upTo, limit })
      for (const { lane } of rows) {
        last = lane
        yield lane
      }
      if (rows.length < (skipScans ? count : 1)) return
    }
  }

  /** Reserves the oldest messages of each lane. */
  claim(queue: string, shares: readonly Share[], receipt: number): Promise<ClaimedRow[]> {
    return this.#claim(
      this.#due,
      shares.map((share) => ({ queue, receipt, ...share })),
    )
  }

  /** Reserves plain messages in one statement, unless the queue has others that are ready. */
  claimIfOnlyPlain(queue: string, limit: number, receipt: number): Promise<ClaimedRow[]> {
    const from = `${this.#due} AND COALESCE(${othersReadyAt(this.#source)}, ${Number.MAX_SAFE_INTEGER}) > :now`
    return this.#claim(from, [{ queue, lane: PLAIN, limit, receipt }])
  }

  /** Moves every waiting message whose time has come to its lane. One that was left out would miss its turn. */
  async promote(queue: string): Promise<void> {
    const page = [{ queue, lane: WAITING, limit: PROMOTION_PAGE }]
    const set = "lane = CONCAT(priority, '/', group_name)"
    for (let moved = PROMOTION_PAGE; moved === PROMOTION_PAGE; )
      moved = (await this.#updateOldest(this.#due, set, 'id', page)).length
  }

  async #claim(from: string, shares: readonly Params[]): Promise<ClaimedRow[]> {
    const rows = await this.#updateOldest<ClaimedRow>(from, this.#hold, CLAIMED_COLUMNS, shares)
    if (!this.#database.dialect.claim) for (const row of rows) row.receive_count = Number(row.receive_count) + 1
    // RETURNING promises no order.
    return rows.sort((a, b) => Number(a.sent_at) - Number(b.sent_at) || Number(a.id) - Number(b.id))
  }

  /** Without the dialect's `claim`, the rows are returned as they were before the update. */
  async #updateOldest<Row extends { id: Integer }>(
    from: string,
    set: string,
    returning: string,
    shares: readonly Params[],
  ): Promise<Row[]> {
    const { dialect, link } = this.#database
    const { claim } = dialect
    const table = this.#table
    const oldest = `${from} ORDER BY available_at, id`
    if (claim)
      return (await link.run<Row>(() => claim({ table, set, returning, selectIds: `SELECT id ${oldest}` }, shares)))
        .rows
    return link.transact(function* () {
      const select = `SELECT ${returning} ${oldest} LIMIT :limit${dialect.locksRows ? ' FOR UPDATE SKIP LOCKED' : ''}`
      const { rows } = yield* step<Row>(dialect.selectForEach(select, shares))
      const ids = rows.map(({ id }) => ({ id: Number(id), receipt: shares[0]?.receipt ?? 0 }))
      yield dialect.keyed({ table, set, where: 'id = :id' }, ids)
      return rows
    })
  }

  async #select<Row>(template: string, params: Params): Promise<Row[]> {
    const { dialect, link } = this.#database
    return (await link.run<Row>(() => [dialect.bind(template, params)])).rows
  }
}
