/** Merges sorted streams into one sorted stream. `precedes` says whether `a` comes before `b`. */
export async function* merge<T>(
  streams: readonly AsyncIterable<T>[],
  precedes: (a: T, b: T) => boolean,
): AsyncGenerator<T> {
  const readers = await Promise.all(
    streams.map(async (stream) => {
      const iterator = stream[Symbol.asyncIterator]()
      return { iterator, head: await iterator.next() }
    }),
  )
  for (;;) {
    let first: (typeof readers)[number] | undefined
    for (const reader of readers)
      if (!reader.head.done && (!first || precedes(reader.head.value, first.head.value))) first = reader
    if (!first) return
    yield first.head.value
    first.head = await first.iterator.next()
  }
}

/** Like `take`, but it reads an item only when that is asked for. */
export async function* firstOf<T>(stream: AsyncIterable<T>, count: number): AsyncGenerator<T> {
  let given = 0
  for await (const item of stream) {
    yield item
    if (++given >= count) return
  }
}

export async function take<T>(stream: AsyncIterable<T>, count: number): Promise<T[]> {
  const taken: T[] = []
  for await (const item of stream) if (taken.push(item) >= count) break
  return taken
}

/** Splits a stream into pages. A page ends as soon as the weights of its items add up to 1. */
export async function* inPages<T>(
  stream: AsyncIterable<T> | Iterable<T>,
  weightOf: (item: T) => number,
): AsyncGenerator<T[]> {
  let page: T[] = []
  let weight = 0
  for await (const item of stream) {
    page.push(item)
    weight += weightOf(item)
    if (weight < 1) continue
    yield page
    page = []
    weight = 0
  }
  if (page.length > 0) yield page
}

/** Takes up to `count` values, and leaves the generator open for the rest. */
export async function pull<T>(values: AsyncGenerator<T>, count: number): Promise<T[]> {
  const first: T[] = []
  while (first.length < count) {
    const next = await values.next()
    if (next.done) break
    first.push(next.value)
  }
  return first
}
