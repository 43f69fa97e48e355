import type { Key, Sets } from '../../drivers/contract.ts'
import type { Connection } from '../../runtime/engine.ts'

/** Names the journal that a rate limit's record is using. */
export interface JournalRef {
  readonly id: string
  readonly openedAt: number
}

/** What one process added to the two logs of a rate limit at one time. */
export interface JournalEntry {
  readonly id: string
  readonly at: number
  readonly started: number
  readonly planned: number
}

/** How long a journal takes entries. */
export const JOURNAL_LIFE_MS = 10_000
/** These fit in 1 KB, which is one write unit on DynamoDB. */
const MAX_ENTRIES = 40
/** How long a journal is kept after it was merged, so that a slow writer finds it closed and not missing. */
const LINGER_MS = 60_000

const UNLESS_CLOSED = { member: 'closed', isIn: ['flags'] }

/**
 * Recent changes to a rate limit that many processes use at once. Compare-and-swap on one record would mostly conflict,
 * but an add to a set always succeeds, and its reply shows every earlier add. So each writer can check its own entry
 * against all that came before it.
 */
export class RateJournal {
  readonly #connection: Connection
  readonly #key: Key
  readonly #openedAt: number
  readonly #ttlMs: number
  #sets: Sets = {}

  /** `keepMs` is how long an entry matters. */
  constructor(connection: Connection, partition: string, { id, openedAt }: JournalRef, keepMs: number) {
    this.#connection = connection
    this.#key = { partition: `${partition}/${id}` }
    this.#openedAt = openedAt
    this.#ttlMs = JOURNAL_LIFE_MS + keepMs
  }

  /** The entries as of the last request, oldest first. A correction replaces the entry that has its id. */
  get entries(): JournalEntry[] {
    const { entries = [], corrections = [] } = this.#sets
    const byId = new Map([...entries, ...corrections].map((member) => this.#decode(member)).map((it) => [it.id, it]))
    return [...byId.values()].sort((a, b) => a.at - b.at)
  }

  get isClosed(): boolean {
    return this.#sets.flags !== undefined
  }

  /** Whether it had so many writers that a new journal should be opened after it. */
  get wasBusy(): boolean {
    return (this.#sets.entries?.length ?? 0) >= MAX_ENTRIES
  }

  hasRoom(now: number): boolean {
    return !this.isClosed && !this.wasBusy && now < this.#openedAt + JOURNAL_LIFE_MS
  }

  async load(): Promise<this> {
    const [item] = await this.#connection.store.get([this.#key])
    this.#sets = item?.sets ?? {}
    return this
  }

  /** Resolves with whether the entry was accepted. */
  async add(entry: JournalEntry): Promise<boolean> {
    const isAdded = await this.#add('entries', this.#encode(entry))
    // After so long a stall the journal may have been merged and have expired, and this add would have made a new one.
    return isAdded && this.#connection.now() - entry.at < LINGER_MS / 2
  }

  /**
   * Corrects an entry. If the journal has been closed, the original stays, which wastes capacity but keeps the limit.
   */
  async correct(entry: JournalEntry): Promise<void> {
    await this.#add('corrections', this.#encode(entry))
  }

  /** Refuses all further entries. Resolves with whether this call was the one that closed it. */
  close(): Promise<boolean> {
    return this.#add('closer', this.newId(), { flags: ['closed'] })
  }

  /** Lets a journal that has been merged into the record expire early. */
  async retire(): Promise<void> {
    if (this.#ttlMs < 4 * LINGER_MS) return
    await this.#connection.store.addToSets(this.#key, { flags: ['closed'] }, { ttlMs: LINGER_MS })
  }

  newId(): string {
    return Math.floor(this.#connection.clock.random() * 36 ** 8).toString(36)
  }

  async #add(set: string, member: string, more: Sets = {}): Promise<boolean> {
    const options = { ttlMs: this.#ttlMs, unless: UNLESS_CLOSED }
    this.#sets = await this.#connection.store.addToSets(this.#key, { ...more, [set]: [member] }, options)
    return this.#sets[set]?.includes(member) ?? false
  }

  #encode({ id, at, started, planned }: JournalEntry): string {
    return [id, Math.ceil(at - this.#openedAt), started, planned].join('/')
  }

  #decode(member: string): JournalEntry {
    const [id = '', at, started, planned] = member.split('/')
    return { id, at: this.#openedAt + Number(at), started: Number(started), planned: Number(planned) }
  }
}
