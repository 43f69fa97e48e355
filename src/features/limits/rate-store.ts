import { BackendError } from '../../runtime/backend-error.ts'
import type { Connection } from '../../runtime/engine.ts'
import { keyOf, type TypedItem } from '../../store/keys.ts'
import { fromValue, getItem, toValue } from '../../store/records.ts'
import { sleep } from '../../support/clock.ts'
import { JOURNAL_LIFE_MS, type JournalEntry, RateJournal } from './rate-journal.ts'
import type { RateRules, Update, Usage } from './rate-rules.ts'

type Change<Answer = unknown> = (usage: Usage, now: number) => Update<Answer>

/** The changes of one write, applied one after another. */
type Combined = Required<Update<unknown[]>>

const EMPTY: Usage = { starts: [], plan: [] }
const MAX_TRIES = 100
/** How many times to wait for the process that closed a journal to merge it, before merging it here. */
const MERGE_WAITS = 4

/** The stored state of one rate limit: a record that is changed by swaps, and a journal once those conflict. */
export class RateStore {
  readonly rules: RateRules
  readonly #connection: Connection
  readonly #partition: string

  constructor(connection: Connection, partition: string, rules: RateRules) {
    this.rules = rules
    this.#connection = connection
    this.#partition = partition
  }

  /** `change` may be called several times, so it must be pure. Callers in this process share their requests. */
  update<Answer>(change: Change<Answer>): Promise<Answer> {
    return this.#connection.combine<Change, unknown>(this.#partition, change, (all) =>
      this.#applyAll(all),
    ) as Promise<Answer>
  }

  async #applyAll(changes: readonly Change[]): Promise<unknown[]> {
    const connection = this.#connection
    const { clock } = connection
    let isContended = false
    let waits = 0
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      if (tries > 1) await sleep(clock, clock.random() * Math.min(200, 2 ** tries))
      const item = await getItem(connection, keyOf<Usage>(this.#partition))
      const base = item ? fromValue(item) : EMPTY
      const journal =
        base.journal && (await new RateJournal(connection, this.#partition, base.journal, this.#keepMs).load())
      const decide = (now: number, entries = journal?.entries ?? []) =>
        combine(
          changes,
          entries.reduce((usage, entry) => this.rules.apply(usage, entry), base),
          now,
        )

      const now = connection.now()
      const update = decide(now)
      if (!update.rewrites && update.started + update.planned === 0) return update.answer
      if (journal?.hasRoom(now) && !update.rewrites) {
        const answers = await append(journal, { ...update, at: now }, (entries) => decide(now, entries))
        if (answers) return answers
        continue
      }
      // One process merges a journal, and the others wait for it, so that they do not all write the record.
      if (journal && !(journal.isClosed ? waits >= MERGE_WAITS : await journal.close())) {
        waits++
        continue
      }
      const { usage, answer } = journal ? decide(connection.now()) : update
      if (await this.#swap(item, usage, isContended || journal?.wasBusy === true)) {
        await journal?.retire().catch(connection.engine.events.report)
        return answer
      }
      isContended = true
    }
    const message = `"${this.#partition}" could not be updated in ${MAX_TRIES} tries. Too many workers share it.`
    throw new BackendError(new Error(message))
  }

  get #keepMs(): number {
    return 2 * this.rules.window.lengthMs
  }

  async #swap(item: TypedItem<Usage> | undefined, usage: Usage, opensJournal: boolean): Promise<boolean> {
    const { store, engine } = this.#connection
    const now = this.#connection.now()
    const version = engine.newId()
    const next: Usage = { ...usage, journal: opensJournal ? { id: version, openedAt: now } : undefined }
    const lastAt = Math.max(now, usage.plan.at(-1)?.[0] ?? 0, usage.setAside?.until ?? 0)
    const ttlMs = Math.ceil(lastAt - now) + this.#keepMs + (opensJournal ? JOURNAL_LIFE_MS : 0)
    const content = { value: toValue(next), version, ttlMs }
    return (await store.swap({ partition: this.#partition }, item?.version, content)).swapped
  }
}

function combine(changes: readonly Change[], initial: Usage, now: number): Combined {
  const all = { usage: initial, started: 0, planned: 0, rewrites: false, answer: [] as unknown[] }
  for (const change of changes) {
    const { usage = all.usage, started = 0, planned = 0, rewrites = false, answer } = change(all.usage, now)
    all.usage = usage
    all.started += started
    all.planned += planned
    all.rewrites ||= rewrites
    all.answer.push(answer)
  }
  return all
}

/**
 * Adds an entry, and then decides again with every entry that came before it. No more jobs start than the entry
 * recorded, because later writers rely on that. If the second decision wants a line or capacity set aside, that is not stored,
 * and the job asks for it again. Resolves with undefined if the caller has to start over.
 */
async function append(
  journal: RateJournal,
  { at, started, planned }: Omit<JournalEntry, 'id'>,
  decide: (earlier: JournalEntry[]) => Combined,
): Promise<unknown[] | undefined> {
  const id = journal.newId()
  if (!(await journal.add({ id, at, started, planned }))) return undefined
  const final = decide(journal.entries.filter((entry) => entry.id !== id))
  if (final.started > started) return void (await journal.correct({ id, at, started: 0, planned: 0 }))
  if (final.started !== started || final.planned !== planned) await journal.correct({ ...final, id, at })
  return final.answer
}
