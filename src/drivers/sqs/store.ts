import { chunkWithin, mapLimited } from '../../support/collections.ts'
import { toError } from '../../support/errors.ts'
import type { Content, Key, Store } from '../contract.ts'
import { PartialWriteError } from '../store-rules.ts'
import { addition, hasExpired, hasVersion } from './expressions.ts'
import { OBJECTS_IN_FLIGHT } from './limits.ts'
import type { Parts } from './parts.ts'
import { boundsOf, isLive, keyOf, type Row, setsOf, sortOf, toKey } from './rows.ts'
import { Table } from './table.ts'
import { isLarge, LostValueError, Values } from './values.ts'

/** The most bytes fetched from S3 for one page, unless a single value is larger. */
const MAX_PAGE_BYTES = 16 * 1024 * 1024
const MAX_ADD_ATTEMPTS = 10

export function createStore(parts: Parts): Store {
  const { clock, onError } = parts.context
  const table = new Table(parts)
  const values = new Values(parts, table)

  /**
   * Small items are written in batches, and large ones alone. Only a single-item write returns the row it replaced,
   * which is needed to delete that row's S3 object.
   */
  function split<Entry extends object>(entries: readonly Entry[]) {
    const isWrittenAlone = (entry: Entry) =>
      entries.length === 1 || ('value' in entry && isLarge(entry.value as string))
    const { alone = [], batched = [] } = Object.groupBy(entries, (entry) =>
      isWrittenAlone(entry) ? 'alone' : 'batched',
    )
    return { alone, batched }
  }

  async function putOne(entry: Key & Content): Promise<undefined> {
    const row = await values.toRow(entry, entry)
    await values.free((await table.put(row))?.Attributes, row)
  }

  return {
    get: async (keys) =>
      mapLimited(await table.getMany(keys.map(keyOf)), OBJECTS_IN_FLIGHT, (row) => values.toItem(row)),

    async put(entries) {
      const { alone, batched } = split(entries)
      const unwritten: Key[] = []
      let error: Error | undefined
      await mapLimited(alone, OBJECTS_IN_FLIGHT, async (entry) => {
        const failure = error ?? (await putOne(entry).catch(toError))
        if (!failure) return
        error = failure
        unwritten.push(entry)
      })
      const left = await table.putMany(await Promise.all(batched.map((entry) => values.toRow(entry, entry))))
      for (const { PutRequest } of left?.entries ?? []) unwritten.push(toKey(PutRequest?.Item as Row))
      error ??= left?.error
      if (error) throw unwritten.length < entries.length ? new PartialWriteError(unwritten, error) : error
    },

    async swap(key, expected, next) {
      const row = next && (await values.toRow(key, next))
      const condition = hasVersion([expected, next?.version], clock.now())
      const written = await (row ? table.put(row, condition) : table.delete(keyOf(key), condition))
      if (written) {
        await values.free(written.Attributes, row)
        return { swapped: true }
      }
      const current = await table.get(keyOf(key))
      await values.free(row, current)
      return { swapped: false, current: await values.toItem(current) }
    },

    async addToSets(key, additions, options = {}) {
      const { unless } = options
      for (let attempt = 0; attempt < MAX_ADD_ATTEMPTS; attempt++) {
        const now = clock.now()
        const updated = await table.update(keyOf(key), addition(additions, options, now))
        if (updated) return setsOf(updated)

        const current = await table.get(keyOf(key))
        if (!current) continue
        const sets = setsOf(current)
        if (!isLive(current, now)) await table.delete(keyOf(key), hasExpired(now))
        else if (unless?.isIn.some((set) => sets[set]?.includes(unless.member))) return sets
      }
      throw new Error(`The item "${key.partition}" kept changing while members were added to it.`)
    },

    async delete(keys) {
      const { alone, batched } = split(keys)
      await mapLimited(alone, OBJECTS_IN_FLIGHT, async (key) =>
        values.free((await table.delete(keyOf(key)))?.Attributes),
      )
      await table.deleteMany(batched.map(keyOf))
    },

    async range(partition, options) {
      const bounds = boundsOf(options)
      if (bounds.from > bounds.to) return { items: [] }
      const reply = await table.query(partition, bounds, {
        Limit: options.limit,
        ScanIndexForward: !options.descending,
      })
      const bytesOf = (row: Row) => Number(row.objBytes?.N ?? 0)
      const [page = [], more] = chunkWithin(reply.Items ?? [], options.limit, MAX_PAGE_BYTES, bytesOf)
      const items = await mapLimited(page, OBJECTS_IN_FLIGHT, (row) =>
        values.toItem(row).catch((error) => {
          // One lost value must not make the rest of its partition unreadable.
          if (!(error instanceof LostValueError)) throw error
          return void onError(error)
        }),
      )
      const last = more ? page.at(-1) : reply.LastEvaluatedKey
      return { items: items.filter((item) => item !== undefined), ...(last && { cursor: sortOf(last) }) }
    },

    async count(partition) {
      let count = 0
      let ExclusiveStartKey: Row | undefined
      do {
        const reply = await table.query(partition, boundsOf({}), { Select: 'COUNT', ExclusiveStartKey })
        count += reply.Count ?? 0
        ExclusiveStartKey = reply.LastEvaluatedKey
      } while (ExclusiveStartKey)
      return count
    },

    sweep: () => values.sweep(),
  }
}
