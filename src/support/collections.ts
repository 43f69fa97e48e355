export function chunk<T>(items: readonly T[], size: number): T[][] {
  const chunks: T[][] = []
  for (let start = 0; start < items.length; start += size) chunks.push(items.slice(start, start + size))
  return chunks
}

/** Splits items, in order, by count and by size. An item that is too large for a chunk gets one of its own. */
export function chunkWithin<T>(
  items: readonly T[],
  maxCount: number,
  maxSize: number,
  sizeOf: (item: T) => number,
): T[][] {
  const chunks: T[][] = []
  let current: T[] = []
  let room = -1
  for (const item of items) {
    const size = sizeOf(item)
    if (size > room || current.length === maxCount) {
      current = []
      chunks.push(current)
      room = maxSize
    }
    current.push(item)
    room -= size
  }
  return chunks
}

/** Like `Promise.all` over `map`, with at most `limit` tasks under way. After a rejection no more are started. */
export async function mapLimited<T, R>(
  items: readonly T[],
  limit: number,
  task: (item: T, index: number) => Promise<R>,
): Promise<R[]> {
  if (items.length <= limit) return Promise.all(items.map(task))
  const results = new Array<R>(items.length)
  let next = 0
  const runner = async () => {
    try {
      for (let index = next++; index < items.length; index = next++)
        results[index] = await task(items[index] as T, index)
    } finally {
      next = items.length
    }
  }
  await Promise.all(Array.from({ length: limit }, runner))
  return results
}

/** The numbers from `start` up to, but without, `end`. */
export const numbers = (start: number, end: number): number[] =>
  Array.from({ length: Math.max(0, end - start) }, (_, offset) => start + offset)

/** Calls `load` at the first use and caches its result. A failure is not cached, so the next use tries again. */
export function lazy<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined
  return () => {
    loading ??= load().catch((error: unknown) => {
      loading = undefined
      throw error
    })
    return loading
  }
}
