/**
 * Keeps state. Reads are strongly consistent, every write is safe to repeat, and an expired item is absent to every
 * call. A key holds either a value (of up to 48 MiB) or sets, never both.
 */
export interface Store {
  /**
   * If true, reads are billed by the byte and `count` costs as much as reading the items. Views that refresh
   * themselves, such as the dashboard, then limit what they read.
   */
  readonly metered?: boolean
  /** Reads items, and returns them in the order of `keys`. No key occurs twice in one `get`, `put` or `delete`. */
  get(keys: readonly Key[]): Promise<(Item | undefined)[]>
  /** Writes items unconditionally. The call as a whole is not atomic. */
  put(entries: readonly (Key & Content)[]): Promise<void>
  /**
   * Compare-and-swap. Atomically writes `next` if the item's version is `expected` or is already the version of `next`.
   * The second case lets a retried call succeed and an owner renew its lease. As `expected`, undefined means that there
   * must be no item. As `next`, it deletes the item.
   */
  swap(key: Key, expected: string | undefined, next: Content | undefined): Promise<Swap>
  /**
   * Atomically adds members to an item's sets, creating the item if needed, and resolves with all its sets. At least
   * one list in `additions` has a member.
   */
  addToSets(key: Key, additions: Sets, options?: AddOptions): Promise<Sets>
  /**
   * Deletes items. If a value may be large, pass the item and not just its key, so that a backend that stores large
   * values elsewhere deletes that copy too.
   */
  delete(keys: readonly (Key | Item)[]): Promise<void>
  /**
   * Lists a partition's items that have a sort key, in the byte order of that key. A page may be short, or even empty,
   * and still have a cursor.
   */
  range(partition: string, options: RangeOptions): Promise<Page>
  /** Counts a partition's items that have a sort key. It is used only on partitions whose items never expire. */
  count(partition: string): Promise<number>
  /**
   * Frees the space of expired items, about a second's work at a time. It is called each minute, and again for as long
   * as it resolves with `true`, which says that more may be left.
   */
  sweep(): Promise<unknown>

  // These bulk methods are optional. If a store has them, the engine combines concurrent calls into one. Each returns
  // its results in the order of the requests. Every request is atomic by itself, and after a rejection any of them may
  // have taken effect.

  /** Several calls of `swap`. No key occurs twice. */
  swapMany?(requests: readonly SwapRequest[]): Promise<Swap[]>
  /** Several calls of `addToSets`. A key may occur more than once, and its requests then take effect in order. */
  addToSetsMany?(requests: readonly AddRequest[]): Promise<Sets[]>
  /** Several calls of `range`. */
  rangeMany?(requests: readonly RangeRequest[]): Promise<Page[]>
}

/** The arguments of one `swap`. */
export interface SwapRequest {
  readonly key: Key
  readonly expected: string | undefined
  readonly next: Content | undefined
}

/** The arguments of one `addToSets`. */
export interface AddRequest {
  readonly key: Key
  readonly additions: Sets
  readonly options?: AddOptions | undefined
}

/** The arguments of one `range`. */
export interface RangeRequest {
  readonly partition: string
  readonly options: RangeOptions
}

/**
 * An item's key. Both parts are case-sensitive printable ASCII and never empty. The partition has up to 512 characters,
 * and the sort key up to 200.
 */
export interface Key {
  readonly partition: string
  readonly sort?: string | undefined
}

/** What is written under a key. */
export interface Content {
  readonly value: string
  /** Up to 128 ASCII characters, never empty. For a lease, the owner's token. */
  readonly version: string
  /** The time to live, in whole milliseconds by the server's clock. Without it the item never expires. */
  readonly ttlMs?: number | undefined
}

/** An item as it was read. `ttlMs` is the time that is left. An item of sets has an empty value and version. */
export interface Item extends Key, Content {
  readonly sets?: Sets | undefined
}

/** Sets by name. Names are lower-case words, and members are short printable ASCII strings. Empty sets are omitted. */
export type Sets = Readonly<Record<string, readonly string[] | undefined>>

/** Options of `Store.addToSets`. */
export interface AddOptions {
  /** Resets the item's expiry. Either every add to a key passes it, or none does. */
  readonly ttlMs?: number
  /** Change nothing if one of these sets has this member. */
  readonly unless?: { readonly member: string; readonly isIn: readonly string[] }
}

/**
 * The result of a swap. If it was refused, `current` is the conflicting item, which may have been read just afterwards.
 */
export type Swap = { readonly swapped: true } | { readonly swapped: false; readonly current: Item | undefined }

/** Options of `Store.range`. */
export interface RangeOptions {
  readonly limit: number
  /** Exclusive bounds on the sort key, whatever the direction. */
  readonly above?: string | undefined
  readonly below?: string | undefined
  readonly descending?: boolean | undefined
}

/** One page of `Store.range`. */
export interface Page {
  readonly items: Item[]
  /** The last sort key looked at, if there may be more: the next page's `above`, or its `below` when descending. */
  readonly cursor?: string | undefined
}
