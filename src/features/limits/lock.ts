import type { StoredLimit, Woken } from '../../model/limit.ts'
import type { Connection } from '../../runtime/engine.ts'
import { MESSAGE_LIFE_MS } from '../../store/keys.ts'
import { getItem, putUnlessTaken, toValue } from '../../store/records.ts'
import { numbers } from '../../support/collections.ts'
import { backendOf, Line, type LineNote, lineIdOf, rankOf, type WaitingJob } from './line.ts'
import { nextInLine, passTurn } from './order.ts'
import {
  fullFlagKey,
  isOpenReservation,
  markWanted,
  newReservation,
  RESERVATION_MS,
  readSlots,
  type Slot,
  slotKey,
} from './slots.ts'

/** The jobs that are next for a lock, and the line that they are in. */
interface Front {
  readonly line: Line
  readonly note: LineNote
  readonly jobs: readonly [WaitingJob, ...WaitingJob[]]
}

interface Claimed {
  readonly line: Line
  readonly job: WaitingJob
}

/** After losing a claim, choose at random among this many more jobs, so that competing senders pick different ones. */
const SPREAD = 16
/** The tick renews the flag of a full lock, so it lapses only once the line is gone. */
const FULL_FLAG_MS = 120_000

/**
 * Passes the slots of a lock to the jobs that wait for it. Each connection whose jobs use the lock has a line of its own.
 * A job checks the slots after it has joined, and a holder reads the lines after its release, so one of the two always
 * sees the other.
 */
export class Lock {
  readonly backend: Connection
  readonly limit: StoredLimit
  readonly lineId: string

  constructor(backend: Connection, limit: StoredLimit) {
    this.backend = backend
    this.limit = limit
    this.lineId = lineIdOf(limit)
  }

  static async open(from: Connection, limit: StoredLimit): Promise<Lock> {
    return new Lock(await backendOf(from, limit), limit)
  }

  /** Lets holders find a line that is on another connection than the slots. */
  async register({ connection }: Line): Promise<void> {
    if (connection === this.backend) return
    const lines = [`${encodeURIComponent(connection.name)}/${connection.tenant ?? ''}`]
    await this.backend.store.addToSets(this.#linesKey, { lines }, { ttlMs: MESSAGE_LIFE_MS })
  }

  /**
   * Wakes a job for each free slot, and marks the taken slots so that their holders will wake one too. Only the first
   * job of a line does that, unless `isForced`. The flag goes up before the slots are read, and whoever takes it down
   * reads the lines afterwards, so no job is forgotten.
   */
  check({ isForced = false } = {}): Promise<undefined> {
    return this.backend.combine(`check ${this.limit.partition} ${this.limit.max}`, isForced, async (callers) => {
      const { backend, limit } = this
      while (await this.#raiseFlag(callers.includes(true))) {
        const holders = await readSlots(backend, limit)
        const isHeld = await Promise.all(holders.map((holder) => holder !== undefined && markWanted(backend, holder)))
        const free = numbers(0, limit.max).filter((slot) => !isHeld[slot])
        const count = free.length > 0 ? ((await this.#front(free.length))?.jobs.length ?? 0) : 0
        const wereMissed = await Promise.all(free.slice(0, count).map((slot) => this.#offer({ slot })))
        if (!wereMissed.includes(true) && (count === free.length || !(await this.#lowerFlag()))) break
      }
      return []
    })
  }

  /** Frees a slot. If jobs are waiting, it is reserved for the next instead, which is woken. */
  async release({ index, lease }: Slot): Promise<void> {
    await lease.release()
    if (!lease.isWanted) return
    const front = await this.#front(1)
    const { version } = newReservation(this.backend, { isFirm: front && this.#mustNotBeOvertaken(front.jobs[0]) })
    // A job is claimed only for a slot that is reserved. Otherwise two could be woken for one, and swap places.
    const other = await lease.replaceWith({}, RESERVATION_MS, version)
    if (other) return this.offer({ slot: index })
    if (await this.#wake(front && (await this.#claimNext(front)), index, version)) await this.check()
  }

  /** Gives a slot to the next job, if it is free or still has this reservation. Otherwise its holder will do so. */
  async offer(turn: Omit<Woken, 'line'>): Promise<void> {
    if (await this.#offer(turn)) await this.check()
  }

  async #offer({ slot = 0, reservation }: Omit<Woken, 'line'>): Promise<boolean> {
    const { backend, limit } = this
    const next = newReservation(backend)
    const other = await putUnlessTaken(backend, slotKey(limit, slot), next, reservation)
    if (!other) return this.#wake(await this.#claimNext(), slot, next.version)
    return !(await markWanted(backend, other)) && this.#offer({ slot })
  }

  /** Sends a job to a reserved slot. With no job, it frees the slot, and resolves with whether one has joined since. */
  async #wake(next: Claimed | undefined, slot: number, reservation: string): Promise<boolean> {
    const { backend } = this
    const key = slotKey(this.limit, slot)
    if (!next) {
      await backend.store.swap(key, reservation, undefined)
      return this.#lowerFlag()
    }
    const isTooWeak = isOpenReservation(reservation) && this.#mustNotBeOvertaken(next.job)
    const firm = isTooWeak ? newReservation(backend, { isFirm: true }) : undefined
    if (firm) await backend.store.swap(key, reservation, firm)
    await next.line.send(next.job, { woken: { line: this.lineId, slot, reservation: firm?.version ?? reservation } })
    return false
  }

  /**
   * A new job may overtake a woken one only once, and never if that would break the order of priorities or of tenants.
   */
  #mustNotBeOvertaken({ overtaken, envelope: { priority, tenant } }: WaitingJob): boolean {
    return Boolean(overtaken || priority === 'high' || (this.limit.isGlobal && tenant !== undefined))
  }

  /** Callers in this process share their reads, and do not compete for the same job. */
  #claimNext(known?: Front): Promise<Claimed | undefined> {
    return this.backend.combine(`claim ${this.limit.partition}`, known, async (callers) => {
      const claimed: Claimed[] = []
      let front = callers.length === 1 ? known : undefined
      for (let spread = 0; claimed.length < callers.length; front = undefined) {
        const wanted = callers.length - claimed.length
        front ??= await this.#front(wanted + spread)
        if (!front) break
        const { line, note, jobs } = front
        const start = Math.floor(this.backend.clock.random() * Math.max(1, jobs.length - wanted + 1))
        const chosen = jobs.slice(start, start + wanted)
        const own = await line.claim(chosen)
        await passTurn(line, note, own.at(-1))
        claimed.push(...own.map((job) => ({ line, job })))
        if (own.length < chosen.length) spread = Math.min(SPREAD, this.limit.max - 1)
      }
      return claimed
    })
  }

  async #front(count: number): Promise<Front | undefined> {
    const frontOf = async (line: Line): Promise<Front[]> => {
      const note = await line.readNote()
      const [first, ...rest] = note ? await nextInLine(line, note, count) : []
      return note && first ? [{ line, note, jobs: [first, ...rest] }] : []
    }
    const fronts = (await Promise.all((await this.#lines()).map(frontOf))).flat()
    if (fronts.length < 2) return fronts[0]
    // Between connections the older job goes first. Chance decides if that would favour the tenant with a backlog.
    const ranked = fronts.map((front) => {
      const [{ lane, envelope }] = front.jobs
      const order = this.limit.isGlobal ? this.backend.clock.random() : envelope.dueAt
      return { front, rank: rankOf(lane).charCodeAt(0), order }
    })
    return ranked.sort((a, b) => a.rank - b.rank || a.order - b.order)[0]?.front
  }

  /** A line on a connection that this process does not have is left to the tick of one that does. */
  async #lines(): Promise<Line[]> {
    const { backend } = this
    const { connections } = backend.engine.config
    const [listing] = Object.keys(connections).length > 1 ? await backend.store.get([this.#linesKey]) : []
    const others = (listing?.sets?.lines ?? []).flatMap((member) => {
      const [name = '', tenant] = member.split('/').map(decodeURIComponent)
      return Object.hasOwn(connections, name) ? backend.engine.connection(name, tenant || undefined) : []
    })
    return [backend, ...(await Promise.all(others))].map((connection) => new Line(connection, this.lineId))
  }

  /** Resolves with whether the caller is to read the slots. A single slot costs no more to read than a flag. */
  async #raiseFlag(isForced: boolean): Promise<boolean> {
    const { backend, limit } = this
    if (limit.max === 1) return true
    const key = fullFlagKey(limit)
    const flag = { value: toValue({}), version: backend.engine.newId(), ttlMs: FULL_FLAG_MS }
    if (isForced) return backend.store.put([{ ...key, ...flag }]).then(() => true)
    return !(await getItem(backend, key)) && !(await putUnlessTaken(backend, key, flag))
  }

  /** Resolves with whether a job has joined while the lock looked full. */
  async #lowerFlag(): Promise<boolean> {
    if (this.limit.max > 1) await this.backend.store.delete([fullFlagKey(this.limit)])
    return (await this.#front(1)) !== undefined
  }

  get #linesKey() {
    return { partition: `${this.limit.partition}/lines` }
  }
}
