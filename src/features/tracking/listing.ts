import type { Content, Key } from '../../drivers/contract.ts'
import type { JobState } from '../../model/job-state.ts'
import type { Connection } from '../../runtime/engine.ts'
import { entryItems, FINAL } from '../../store/indexes.ts'
import { sortable } from '../../store/keys.ts'
import { toValue } from '../../store/records.ts'
import { isMetered } from '../../store/scan.ts'
import { byStatus, byTag, byTime, type IndexEntry, workflowsByTime } from './keys.ts'
import { ttlUntil } from './lifetime.ts'
import { hasEnded } from './state.ts'

// A record's entries in the indexes. They only say where to look: a list reads each record, and believes that.

type Entries = (Key & Content)[]

/** A job that ends sooner spends nothing on the index of running jobs. */
const LISTED_AFTER_MS = 5000
/** The entry of a job whose worker died is left to expire. */
const RUNNING_KEPT_MS = 30 * 60_000

function entriesIn(
  indexes: (typeof byTime)[],
  connection: Connection,
  state: JobState,
  until = state.indexedUntil,
): Entries {
  const { id, job, tenant, batch, tracking: { createdAt = 0, parent, sortId } = {} } = state.envelope
  const entry: IndexEntry = { job, queue: state.queue, tenant, batchId: batch?.id, parentId: parent?.id }
  const content = { value: toValue(entry), ttlMs: ttlUntil(connection, until) }
  const sort = `${sortable(createdAt)}/${sortId ? `${sortId}/` : ''}${id}`
  const items = indexes.flatMap((it) => entryItems(connection, tenant, { ...it.key(createdAt, id), sort }, content))
  return hasEnded(state) ? items.map((item) => ({ ...item, version: FINAL })) : items
}

/**
 * Most workflows wait, and entering the index of waiting jobs and leaving it are two writes. Where those are billed, a
 * workflow without a tenant saves them: it is listed apart from other jobs, and a list of waiting jobs looks there too.
 */
const isListedApart = (connection: Connection, { envelope }: JobState): boolean =>
  envelope.workflow === true && envelope.tenant === undefined && isMetered(connection)

/** A job that has waited stays in that index until it ends, so that its further waits cost nothing. */
export function listedStatusOf(connection: Connection, state: JobState | undefined): 'waiting' | 'failed' | undefined {
  if (!state || hasEnded(state)) return state?.status === 'failed' ? 'failed' : undefined
  if (isListedApart(connection, state)) return undefined
  return state.hasWaited || state.status === 'waiting' || state.waitingFor?.limit !== undefined ? 'waiting' : undefined
}

function statusItems(connection: Connection, state: JobState | undefined): Entries {
  const status = listedStatusOf(connection, state)
  return state && status ? entriesIn([byStatus(status)], connection, state) : []
}

export function indexItems(connection: Connection, state: JobState): Entries {
  const tags = state.envelope.tracking?.tags ?? []
  const main = isListedApart(connection, state) ? workflowsByTime : byTime
  return [...entriesIn([main, ...tags.map(byTag)], connection, state), ...statusItems(connection, state)]
}

/**
 * Writes a new record's entries or its body. Another copy of the job may have ended meanwhile, and items that never expire
 * must not replace those that its end wrote.
 */
export async function addItems({ store }: Connection, state: JobState, items: Entries): Promise<void> {
  if (state.indexedUntil !== undefined) return store.put(items)
  await Promise.all(items.map(({ partition, sort, ...content }) => store.swap({ partition, sort }, undefined, content)))
}

export const addToIndexes = (connection: Connection, state: JobState): Promise<void> =>
  addItems(connection, state, indexItems(connection, state))

/** Moves a job from the index of one state to that of another. Resolves with false if it stays. */
export async function relist(
  connection: Connection,
  from: JobState | undefined,
  to: JobState | undefined,
): Promise<boolean> {
  if (listedStatusOf(connection, from) === listedStatusOf(connection, to)) return false
  const [added, removed] = [statusItems(connection, to), statusItems(connection, from)]
  await Promise.all([
    added.length > 0 && connection.store.put(added),
    removed.length > 0 && connection.store.delete(removed),
  ])
  return true
}

/** One run's entry in the index of running jobs. */
export class RunningEntry {
  readonly #connection: Connection
  #writeAt: number
  #items: Entries = []

  constructor(connection: Connection) {
    this.#connection = connection
    this.#writeAt = connection.now() + LISTED_AFTER_MS
  }

  get isDue(): boolean {
    return this.#connection.now() >= this.#writeAt
  }

  async write(state: JobState): Promise<void> {
    const now = this.#connection.now()
    this.#items = entriesIn([byStatus('running')], this.#connection, state, now + RUNNING_KEPT_MS)
    await this.#connection.store.put(this.#items)
    this.#writeAt = now + RUNNING_KEPT_MS / 2
  }

  async remove(): Promise<void> {
    const { store, engine } = this.#connection
    if (this.#items.length > 0) await store.delete(this.#items.splice(0)).catch(engine.events.report)
  }
}
