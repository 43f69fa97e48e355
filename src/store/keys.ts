import type { Item, Key } from '../drivers/contract.ts'
import { plainTenantRule } from '../model/tenant.ts'
import { numbers } from '../support/collections.ts'
import { digest } from '../support/ids.ts'

// Each feature declares its own keys with these helpers. Their names are a stored format, and never change.

declare const VALUE: unique symbol

/** The type of the value that is stored. It exists only for the compiler. */
interface ValueType<Value> {
  readonly [VALUE]?: Value
}

export type TypedKey<Value> = Key & ValueType<Value>
export type TypedItem<Value> = Item & ValueType<Value>
export type Partition<Value> = string & ValueType<Value>

export const keyOf = <Value>(partition: Partition<Value>, sort?: string): TypedKey<Value> =>
  sort === undefined ? { partition } : { partition, sort }

/** Makes any string usable in a key. A safe string is unchanged, and any other is hashed. */
export const part = (text: string): string => (/^[\w.:@-]{1,64}$/.test(text) ? text : `#${digest(text)}`)

/** A tenant as one part of a key. Any id but a plain one is hashed, as "-", "*" and "/" have meanings in keys. */
export const tenantPart = (tenant: string | undefined): string =>
  tenant === undefined ? '-' : plainTenantRule.test(tenant) ? tenant : `#${digest(tenant)}`

/** A number as a string that sorts like it. */
export const sortable = (value: number): string => String(Math.max(0, Math.floor(value))).padStart(16, '0')

export const timeIn = (sort: string | undefined): number => Number.parseInt(sort ?? '0', 10)

/** DynamoDB limits the writes to one partition, so an index with many writers is spread over several. */
export function shardedIndex<Value>(name: string, shards = 4) {
  const partitions: Partition<Value>[] = numbers(0, shards).map((shard) => `${name}/${shard}`)
  const keyBy =
    (codeOf: (id: string) => number) =>
    (atMs: number, id: string, suffix = ''): TypedKey<Value> => ({
      partition: `${name}/${codeOf(id) % shards}`,
      sort: `${sortable(atMs)}/${id}${suffix}`,
    })
  return {
    partitions,
    /** Entries sort by time. The id chooses the shard. */
    key: keyBy((id) => (hasMoved(id) ? 7 : lastCode(id))),
    /** Where formats 1 and 2 put the entry. It differs from `key` only if the id `hasMoved`. */
    formerKey: keyBy(lastCode),
  }
}

const lastCode = (id: string) => id.charCodeAt(id.length - 1)

/**
 * The character codes of the hex digits leave the last shard too empty. So a UUID that ends in "a" is moved there,
 * which makes four or eight shards even.
 */
export const hasMoved = (id: string): boolean => /-[\da-f]{11}a$/.test(id)

/** State that guards against duplicates must outlive the oldest message that SQS keeps, which is 14 days. */
export const MESSAGE_LIFE_MS = 15 * 86_400_000
