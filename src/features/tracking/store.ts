import { connectionFrom } from '../../delivery/follow-up.ts'
import type { Content, Key } from '../../drivers/contract.ts'
import { bodyOf, type Envelope } from '../../model/envelope.ts'
import type { JobState } from '../../model/job-state.ts'
import { withoutKeyTime } from '../../model/keyed-id.ts'
import type { Connection } from '../../runtime/engine.ts'
import { FINAL } from '../../store/indexes.ts'
import { type TypedItem, timeIn } from '../../store/keys.ts'
import { atVersion, changeItem, FORMAT_3, fromValue, getItem, read, toValue } from '../../store/records.ts'
import { randomToken } from '../../support/ids.ts'
import { archiveKey, bodyKey, recordKey } from './keys.ts'
import { indexExpiry, recordExpiry, ttlUntil } from './lifetime.ts'
import { indexItems, listedStatusOf, relist } from './listing.ts'
import { hasEnded } from './state.ts'

/** A record as it was read or written. */
export interface StoredState {
  readonly version: string
  readonly state: JobState
}

export const toStored = (item: TypedItem<JobState> | undefined): StoredState | undefined =>
  item && { version: item.version, state: fromValue(item) }

/** The record in this id's place. If the id has a key, it may be that of an earlier or a later job. */
export const readState = async (connection: Connection, id: string): Promise<StoredState | undefined> =>
  toStored(await getItem(connection, recordKey(id)))

/** The record of this very job, also if it has ended and a later one has taken its key. */
export async function readOwnState(connection: Connection, id: string): Promise<StoredState | undefined> {
  const stored = await readState(connection, id)
  return stored?.state.envelope.id === id ? stored : readArchived(connection, id)
}

export const readArchived = async (connection: Connection, id: string): Promise<StoredState | undefined> =>
  withoutKeyTime(id) === id ? undefined : toStored(await getItem(connection, archiveKey(id)))

/**
 * Changes a record by compare-and-swap, starting from `known`, and resolves with the record that stands. `decide`
 * returns the next state, or undefined to leave it. It is asked again after each refusal, and must then recognise its
 * own change, since a write whose reply was lost is refused when it is repeated.
 */
export async function changeState(
  connection: Connection,
  id: string,
  known: StoredState | undefined,
  decide: (state: JobState | undefined) => JobState | undefined,
): Promise<StoredState | undefined> {
  const key = recordKey(id)
  let stored = known
  let hasChangedIndexes = false
  await changeItem(connection, key, atVersion(key, known?.version), async (item, refusals) => {
    if (refusals > 0) {
      if (stored && hasChangedIndexes) await restoreIndexes(connection, stored.state, toStored(item)?.state)
      stored = toStored(item)
    }
    const before = stored?.state
    // If another writer is ending the job, what was restored may be out of date. A write makes one of the two start again.
    const mustConfirm = hasChangedIndexes && before?.envelope.id === id && !hasEnded(before)
    const decided = decide(before) ?? (mustConfirm ? before : undefined)
    if (!decided) return 'leave'
    const hasWaited = (listedStatusOf(connection, before) === 'waiting' && !hasEnded(decided)) || undefined
    const next = { ...decided, hasWaited, revision: decided.revision + 1 }
    stored = { version: randomToken(connection.clock), state: before ? await keepIndexed(connection, next) : next }
    if ((await relist(connection, before, stored.state)) || stored.state !== next) hasChangedIndexes = true
    return contentOf(connection, stored.state, stored.version)
  })
  return stored
}

/** Reads the record of this very job, and changes it. Resolves with undefined if there is none. */
export async function changeOwnState(
  connection: Connection,
  id: string,
  decide: (state: JobState) => JobState | undefined,
): Promise<JobState | undefined> {
  const stored = await changeState(connection, id, await readState(connection, id), (state) =>
    state?.envelope.id === id ? decide(state) : undefined,
  )
  return stored?.state.envelope.id === id ? stored.state : undefined
}

export function contentOf(connection: Connection, state: JobState, version: string): Content {
  // A worker of format 2 would misread a workflow's log, so it must refuse the record.
  const value = toValue(state, state.envelope.workflow ? FORMAT_3 : undefined)
  return { value, version, ttlMs: ttlUntil(connection, recordExpiry(connection, state)) }
}

/** The whole job. Throws if its stored body is gone. */
export async function envelopeOf(connection: Connection, state: JobState): Promise<Envelope> {
  const { envelope, hasStoredBody, runNumber } = state
  if (!hasStoredBody) return envelope
  const body = await read(connection, bodyKey(envelope.id, runNumber))
  if (!body) throw new Error(`The data of ${envelope.job} ${envelope.id} is missing from the store.`)
  return { ...envelope, ...body }
}

export function bodyItems(connection: Connection, state: JobState, envelope: Envelope): (Key & Content)[] {
  if (!state.hasStoredBody) return []
  const ttlMs = ttlUntil(connection, state.indexedUntil)
  const version = hasEnded(state) ? FINAL : 'body'
  return [{ ...bodyKey(envelope.id, state.runNumber), value: toValue(bodyOf(envelope)), version, ttlMs }]
}

/** Writes the index entries and the stored body again, if their lifetime no longer fits the record's. */
async function keepIndexed(connection: Connection, state: JobState): Promise<JobState> {
  const { indexedUntil = Infinity, envelope } = state
  const needed = indexExpiry(connection, state) ?? Infinity
  const canExpire = hasEnded(state) && needed < Infinity
  if (needed <= indexedUntil && !(canExpire && indexedUntil === Infinity)) return state
  // An unfinished job's entries are kept for good, so that they are written once more at most.
  const next = { ...state, indexedUntil: canExpire ? needed : undefined }
  await writeIndexes(connection, next)
  if (!hasEnded(state)) await keepParentIndexed(connection, envelope)
  return next
}

async function writeIndexes(connection: Connection, state: JobState): Promise<void> {
  const { envelope, hasStoredBody, runNumber } = state
  const body = hasStoredBody && (await read(connection, bodyKey(envelope.id, runNumber)))
  await connection.store.put([
    ...indexItems(connection, state),
    ...(body ? bodyItems(connection, state, { ...envelope, ...body }) : []),
  ])
}

/** The indexes are changed before the record. If the record's write is refused, they must fit the one that stands. */
async function restoreIndexes(connection: Connection, refused: JobState, found: JobState | undefined): Promise<void> {
  const { id } = refused.envelope
  const standing = found?.envelope.id === id ? found : (await readArchived(connection, id))?.state
  if (!standing) return connection.store.delete(indexItems(connection, refused))
  // The refused state may have been a guess from a second send of the job, which has another time.
  if (refused.envelope.tracking?.createdAt !== standing.envelope.tracking?.createdAt)
    await connection.store.delete(indexItems(connection, refused))
  await relist(connection, refused, standing)
  await writeIndexes(connection, standing)
}

/** A workflow cannot tell how long a child will take, so a child that waits for long tells it. */
async function keepParentIndexed(connection: Connection, { tracking, tenant }: Envelope): Promise<void> {
  if (!tracking?.parent) return
  const home = await connectionFrom(connection, tracking.parent.connection, tenant)
  await changeOwnState(home, tracking.parent.id, (state) =>
    hasEnded(state) || state.indexedUntil === undefined ? undefined : { ...state, hasLongWait: true },
  )
}

/** The record that an index entry stands for. An entry may have outlived it, or belong to a duplicate dispatch. */
export async function readListed(connection: Connection, sort: string): Promise<JobState | undefined> {
  const id = sort.slice(sort.lastIndexOf('/') + 1)
  const state = (await readOwnState(connection, id))?.state
  return state?.envelope.id === id && Math.floor(state.envelope.tracking?.createdAt ?? 0) === timeIn(sort)
    ? state
    : undefined
}
