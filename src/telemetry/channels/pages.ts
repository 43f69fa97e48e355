import type { Content } from '../../drivers/contract.ts'
import type { Connection } from '../../runtime/engine.ts'
import { type Partition, sortable, type TypedItem, timeIn } from '../../store/keys.ts'
import { fromValue } from '../../store/records.ts'
import { chunkWithin } from '../../support/collections.ts'

/**
 * What channels, streams and logs are stored as: a run of items with consecutive numbers. Each is written only if its
 * number is free, and only after the one before it, so a reader that has seen one number can never miss a lower one.
 */
export interface AppendLog<Stored> {
  readonly connection: Connection
  readonly partition: Partition<Stored>
}

export type Numbered<Stored> = Stored & { readonly number: number }

const PAGE_BYTES = 300_000
const PAGES_AT_ONCE = 50

export const numbered = <Stored>(item: TypedItem<Stored>): Numbered<Stored> => ({
  ...fromValue(item),
  number: timeIn(item.sort),
})

/** Splits entries, in order, into as few pages as they fit in. */
export const paginate = <Entry extends { readonly size: number }>(entries: readonly Entry[]): Entry[][] =>
  chunkWithin(entries, Infinity, PAGE_BYTES, ({ size }) => size)

/** Resolves with false if another page has this number. A repeat with the same version succeeds. */
export async function writePage(
  { connection, partition }: AppendLog<unknown>,
  number: number,
  content: Content,
): Promise<boolean> {
  return (await connection.store.swap({ partition, sort: sortable(number) }, undefined, content)).swapped
}

export async function lastPage<Stored>({
  connection,
  partition,
}: AppendLog<Stored>): Promise<Numbered<Stored> | undefined> {
  const [last] = (await connection.store.range(partition, { above: sortable(0), limit: 1, descending: true })).items
  return last && numbered<Stored>(last)
}

/** The next few pages. There are none only if the log ends here. */
export async function pagesAfter<Stored>(
  { connection, partition }: AppendLog<Stored>,
  number: number,
): Promise<Numbered<Stored>[]> {
  for (let above: string | undefined = sortable(number); above !== undefined; ) {
    const { items, cursor } = await connection.store.range(partition, { above, limit: PAGES_AT_ONCE })
    if (items.length > 0) return items.map(numbered<Stored>)
    above = cursor
  }
  return []
}
