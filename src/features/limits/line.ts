import type { Parked } from '../../delivery/parked.ts'
import { parkedIn, parkedKey, sendOrParkOne, UNDATED } from '../../delivery/send.ts'
import type { Envelope } from '../../model/envelope.ts'
import type { StoredLimit } from '../../model/limit.ts'
import type { OutgoingJob } from '../../model/outgoing.ts'
import type { Connection } from '../../runtime/engine.ts'
import { keyOf, type Partition, sortable, type TypedItem, type TypedKey } from '../../store/keys.ts'
import { fromValue, getItem, read, toValue, update } from '../../store/records.ts'
import { scan } from '../../store/scan.ts'
import { digest } from '../../support/ids.ts'
import { take } from '../../support/streams.ts'

/** The record of a line. It tells the tick that the line exists, and lists the queues that its jobs belong to. */
export interface LineNote {
  readonly limit: StoredLimit
  readonly queues: readonly string[]
  /** The batches that have had members in the line. The tick checks whether they have been cancelled. */
  readonly batches: readonly string[]
  /** The shortest `retryFor` of the jobs that have joined. */
  readonly retryForMs?: number | undefined
  /** The limit is global and a tenant's job has joined, so the lanes must take turns. */
  readonly hasTenants?: boolean | undefined
  /** When the line was opened, or last sent a job to see whether its limit still applies. */
  readonly checkedAt?: number | undefined
  /** A job of this name has run without meeting the limit, so those that joined before then may not need to wait. */
  readonly dropped?: { readonly job: string; readonly at: number } | undefined
  /** A tick has found the line empty. */
  readonly idle?: boolean | undefined
}

export interface WaitTerms {
  /** How much of a rate limit the job needs. */
  readonly cost?: number | undefined
  readonly retryForMs?: number | undefined
  /** It was woken before, and another job took the slot first. */
  readonly overtaken?: boolean | undefined
  readonly joinedAt?: number | undefined
}

export interface WaitingJob extends Parked, WaitTerms {
  readonly queue: string
  readonly lane: string
  readonly item: TypedItem<Parked & WaitTerms>
}

/** A stretch of a line. The bounds are lanes, or the start of one. */
export interface Stretch {
  readonly above?: string
  readonly below?: string
  readonly pageSize?: number
}

export const LINES: Partition<LineNote> = 'lines'

const MAX_BATCHES = 100
const UNCLAIMED = 'waiting'
/** If a job is still stored this long after it was claimed, the process that claimed it is assumed to have died. */
const CLAIM_MS = 60_000

/** Format 2 had no lanes. Its keys begin with a time, and so with "0", which puts its jobs after the urgent ones. */
const RANKS = { high: '+', normal: '1', low: '2' }
const PLAIN_LANE = `${RANKS.normal}/`

/** A line has a lane for each priority and, if all tenants share its limit, for each tenant. */
export const laneOf = ({ priority = 'normal', tenant }: Envelope, { isGlobal }: StoredLimit): string =>
  `${RANKS[priority]}${isGlobal && tenant !== undefined ? digest(tenant).slice(0, 12) : ''}/`

export const isPlain = (lane: string): boolean => lane === PLAIN_LANE
/** A lane's priority, as a character that sorts in the order of service. */
export const rankOf = (lane: string): string => lane.charAt(0)
/** Sorts after everything that begins with this. */
export const endOf = (lane: string): string => `${lane}~`

export const lineIdOf = ({ connection, partition }: StoredLimit): string => digest(`${connection} ${partition}`)

export const backendOf = ({ engine }: Connection, limit: StoredLimit): Promise<Connection> =>
  engine.connection(limit.connection, limit.tenant)

/**
 * The jobs of one connection that wait for one limit, sorted by lane and then by when they were first due. Each job is
 * a single item among the parked jobs of its queue, so it is counted and cleared with them, and no crash can leave it
 * half stored.
 */
export class Line {
  readonly connection: Connection
  readonly id: string
  readonly #noteKey: TypedKey<LineNote>
  readonly #prefix: string

  constructor(connection: Connection, id: string) {
    this.connection = connection
    this.id = id
    this.#noteKey = keyOf(LINES, id)
    this.#prefix = `${UNDATED}${id}/`
  }

  readNote(): Promise<LineNote | undefined> {
    return read(this.connection, this.#noteKey)
  }

  /** Changes the note, if there is one and `change` returns fields. Resolves with the note as it is then. */
  amendNote(change: (note: LineNote) => Partial<LineNote> | undefined): Promise<LineNote | undefined> {
    return update<LineNote, LineNote | undefined>(this.connection, this.#noteKey, (note) => {
      const fields = note && change(note)
      const next = fields && { ...note, ...fields }
      return { next, answer: next ?? note }
    })
  }

  /** Stores a job. The note is checked before, in case this process dies, and after, in case the tick removed it. */
  async join(job: OutgoingJob, limit: StoredLimit, terms: WaitTerms): Promise<LineNote> {
    const { envelope, queue } = job
    const dated = parkedKey({ queue, envelope: { ...envelope, nextAt: envelope.dueAt } })
    const partition = this.#partitionsOf(queue, limit).find((it) => limit.per === undefined || it === dated.partition)
    const sort = this.#prefix + laneOf(envelope, limit) + dated.sort + (envelope.copy ?? '')
    const value = toValue({ envelope, ...terms, joinedAt: this.connection.now() })
    await this.#addToNote(job, limit, terms)
    await this.connection.store.put([{ partition: partition as string, sort, value, version: UNCLAIMED }])
    return this.#addToNote(job, limit, terms)
  }

  /** The unclaimed jobs, one lane after another. */
  async *waiters(note: LineNote, stretch: Stretch = {}): AsyncGenerator<WaitingJob> {
    for await (const [item, queue] of this.#items(note, stretch)) {
      if (Number.parseInt(item.version, 10) + CLAIM_MS > this.connection.now()) continue
      const [lane] = (item.sort as string).slice(this.#prefix.length).split('/', 1)
      yield { ...fromValue(item), queue, lane: `${lane}/`, item }
    }
  }

  /** The jobs at the front of each lane, up to the first that is not wanted. It does not read the rest of a long lane. */
  async *frontsOfLanes(
    note: LineNote,
    isWanted: (job: WaitingJob, isFirst: boolean) => boolean,
    { above = '', below, pageSize }: Required<Stretch>,
  ): AsyncGenerator<WaitingJob> {
    for (let from: string | undefined = above; from !== undefined; ) {
      const jobs = this.waiters(note, { above: from, below, pageSize })
      from = undefined
      let [lane, passed] = ['', 0]
      for await (const job of jobs) {
        if (job.lane !== lane) passed = 0
        if (passed === 0 && isWanted(job, job.lane !== lane)) yield job
        else if (++passed >= pageSize - 1) from = endOf(job.lane)
        if (from !== undefined) break
        lane = job.lane
      }
    }
  }

  /** Resolves with the jobs that this caller, and no other, is to send. */
  async claim(jobs: readonly WaitingJob[]): Promise<WaitingJob[]> {
    const version = `${sortable(this.connection.now())}/${this.connection.engine.newId()}`
    return (await Promise.all(jobs.map((job) => this.#setVersion(job, version)))).flat()
  }

  /** Gives up the claim on jobs, which keep their places. */
  async unclaim(jobs: readonly WaitingJob[]): Promise<void> {
    await Promise.all(jobs.map((job) => this.#setVersion(job, UNCLAIMED)))
  }

  /** Sends a claimed job to its queue, and only then removes it from the line. */
  async send({ envelope, queue, item }: WaitingJob, fields: Partial<Envelope> = {}, delayMs = 0): Promise<void> {
    const { connection } = this
    const nextAt = connection.now() + delayMs
    await sendOrParkOne(connection, { envelope: { ...envelope, ...fields, nextAt }, queue, delayMs })
    await connection.store.delete([item])
  }

  /**
   * Removes the note of an empty line, in two steps: one call marks it, and the next removes it. A job that joins in
   * between is either seen by the second call, or sees the mark and clears it.
   */
  async closeIfEmpty(): Promise<void> {
    const { store, engine } = this.connection
    const item = await getItem(this.connection, this.#noteKey)
    if (!item) return
    const note = fromValue(item)
    if ((await take(this.#items(note, { pageSize: 1 }), 1)).length > 0) return
    const marked = { value: toValue({ ...note, idle: true }), version: engine.newId() }
    await store.swap(this.#noteKey, item.version, note.idle ? undefined : marked)
  }

  async #setVersion(job: WaitingJob, version: string): Promise<WaitingJob[]> {
    const { partition, sort, value, version: seen } = job.item
    const { swapped } = await this.connection.store.swap({ partition, sort }, seen, { value, version })
    return swapped ? [{ ...job, item: { ...job.item, version } }] : []
  }

  async *#items({ queues, limit }: LineNote, { above = '', below = endOf(''), pageSize = 500 }: Stretch) {
    const queueOf = new Map(queues.flatMap((queue) => this.#partitionsOf(queue, limit).map((it) => [it, queue])))
    const range = { above: this.#prefix + above, below: this.#prefix + below, limit: pageSize }
    for await (const items of scan<Parked & WaitTerms>(this.connection.store, [...queueOf.keys()], range))
      for (const item of items) yield [item, queueOf.get(item.partition) as string] as const
  }

  /** A lock's line is read at each release, so it stays in one partition. A rate limit's may need them all. */
  #partitionsOf(queue: string, { per }: StoredLimit): string[] {
    const index = parkedIn(queue)
    return per === undefined ? [index.key(0, this.id).partition] : index.partitions
  }

  #addToNote({ envelope, queue }: OutgoingJob, limit: StoredLimit, terms: WaitTerms): Promise<LineNote> {
    const opened: LineNote = { limit, queues: [], batches: [], checkedAt: this.connection.now() }
    return update<LineNote, LineNote>(this.connection, this.#noteKey, (stored) => {
      const note = stored ?? opened
      const batches = [...note.batches, ...(envelope.batch ? [envelope.batch.id] : [])]
      const retryForMs = Math.min(note.retryForMs ?? Infinity, terms.retryForMs ?? Infinity)
      const next: LineNote = {
        ...note,
        limit,
        queues: [...new Set([...note.queues, queue])],
        batches: [...new Set(batches)].slice(0, MAX_BATCHES),
        retryForMs: retryForMs < Infinity ? retryForMs : undefined,
        hasTenants: note.hasTenants || (limit.isGlobal && envelope.tenant !== undefined) || undefined,
        idle: undefined,
      }
      return { next: stored && toValue(stored) === toValue(next) ? undefined : next, answer: next }
    })
  }
}
