import type { Content, Item, Key } from '../drivers/contract.ts'
import { type Body, bodyOf, type Envelope, headerOf } from '../model/envelope.ts'
import type { Connection } from '../runtime/engine.ts'
import { copyKeys, WITH_COPIES } from '../store/indexes.ts'
import { keyOf, type TypedItem, type TypedKey, timeIn } from '../store/keys.ts'
import { FORMAT_3, fromValue, toValue } from '../store/records.ts'
import { digest } from '../support/ids.ts'
import { inPages } from '../support/streams.ts'

/** A job waits in the store like this when its delay is longer than the transport allows. */
export interface Parked {
  /** It lacks its body if `bodyLength` is set. */
  envelope: Envelope
  bodyLength?: number | undefined
}

/**
 * A larger job's body gets a key of its own. DynamoDB writes 1,000 KB a second to a partition, and deletes no faster,
 * so large entries would slow a queue's index down in proportion to their size.
 */
const MAX_ENTRY_BYTES = 1800
/** Only a body whose dispatcher died before it wrote the entry is left to expire. */
const ORPHAN_KEPT_MS = 400 * 86_400_000
/** About how much of jobs' data one page holds. */
const PAGE_LENGTH = 480_000

const bodyKey = ({ partition, sort }: Key) => keyOf<Body>(`parked/~${digest(`${partition} ${sort}`)}`)

/** The body is written first and deleted first, so an entry without one is that of a job that has left. */
export async function putParked(
  connection: Connection,
  key: TypedKey<Parked>,
  envelope: Envelope,
  delayMs: number,
): Promise<void> {
  const { store } = connection
  let value = toValue({ envelope } satisfies Parked)
  if (Buffer.byteLength(value) > MAX_ENTRY_BYTES) {
    const body = toValue(bodyOf(envelope))
    await store.put([{ ...bodyKey(key), value: body, version: 'parked', ttlMs: delayMs + ORPHAN_KEPT_MS }])
    value = toValue({ envelope: headerOf(envelope), bodyLength: body.length }, FORMAT_3)
  }
  await store.put([{ ...key, value, version: WITH_COPIES }, ...parkedPointers(connection, envelope, key)])
}

/** A tenant's index has only the keys of its parked jobs. Each expires when its job is due, so none has to be deleted. */
export function parkedPointers(connection: Connection, { tenant }: Envelope, key: Key): (Key & Content)[] {
  const ttlMs = Math.max(1, Math.ceil(timeIn(key.sort) - connection.now()))
  return copyKeys(connection, tenant, key).map((it) => ({ ...it, value: toValue({}), version: WITH_COPIES, ttlMs }))
}

export interface LoadedJob {
  readonly entry: TypedItem<Parked>
  /** Undefined if the job has left, and only its entry remains. */
  readonly envelope: Envelope | undefined
  readonly body?: Item | undefined
}

/** Some entries, and how long their jobs are as JSON. */
export interface ParkedPage {
  readonly length: number
  readonly lastSort: string | undefined
  load(): Promise<LoadedJob[]>
}

/** Splits entries into pages whose whole jobs take a bounded amount of memory. */
export async function* parkedPages(
  { store }: Connection,
  entries: readonly TypedItem<Parked>[],
): AsyncGenerator<ParkedPage> {
  const parsed = entries.map((entry) => ({ entry, ...fromValue(entry) }))
  const lengthOf = ({ entry, bodyLength = 0 }: Parked & { entry: Item }) => entry.value.length + bodyLength
  for await (const page of inPages(parsed, (job) => lengthOf(job) / PAGE_LENGTH)) {
    const load = async () => {
      const large = page.filter(({ bodyLength }) => bodyLength !== undefined)
      const items = large.length > 0 ? await store.get(large.map(({ entry }) => bodyKey(entry))) : []
      const bodies = new Map(large.map(({ entry }, index) => [entry, items[index] as TypedItem<Body> | undefined]))
      return page.map(({ entry, envelope, bodyLength }) => {
        const body = bodies.get(entry)
        return bodyLength === undefined
          ? { entry, envelope }
          : { entry, body, envelope: body && { ...envelope, ...fromValue(body) } }
      })
    }
    yield { length: page.reduce((sum, job) => sum + lengthOf(job), 0), lastSort: page.at(-1)?.entry.sort, load }
  }
}

/** Reads the whole jobs of some entries, a page at a time. */
export async function* loadParked(
  connection: Connection,
  entries: readonly TypedItem<Parked>[],
): AsyncGenerator<LoadedJob[]> {
  for await (const page of parkedPages(connection, entries)) yield page.load()
}

/** Resolves with the jobs' entries, which the caller deletes next. */
export async function deleteBodies({ store }: Connection, jobs: readonly LoadedJob[]): Promise<Item[]> {
  const bodies = jobs.flatMap(({ body }) => body ?? [])
  if (bodies.length > 0) await store.delete(bodies)
  return jobs.map(({ entry }) => entry)
}

export const deleteLoaded = async (connection: Connection, jobs: readonly LoadedJob[]): Promise<void> =>
  connection.store.delete(await deleteBodies(connection, jobs))

/** Removes the jobs that are parked under these keys, if any are. */
export async function removeParked(connection: Connection, keys: readonly Key[]): Promise<void> {
  const entries = (await connection.store.get(keys)).filter((entry) => entry !== undefined)
  for await (const jobs of loadParked(connection, entries)) await deleteLoaded(connection, jobs)
}
