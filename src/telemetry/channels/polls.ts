import type { Packed } from '../../model/values.ts'
import type { Connection } from '../../runtime/engine.ts'
import { sleep } from '../../support/clock.ts'
import { UsageError } from '../../support/errors.ts'
import { memoizePer } from '../../support/memoize.ts'

export interface StoredEvent extends Packed {
  event: string
}

export interface FeedPage<Entry = StoredEvent> {
  readonly number: number
  readonly entries: readonly Entry[]
  /** Nothing will follow this page. */
  readonly isLast?: boolean
}

/** What a reader follows: pages with rising numbers. */
export interface Feed<Entry = StoredEvent> {
  readonly connection: Connection
  /** Unique in its connection. */
  readonly name: string
  readonly pollMs: number
  pagesAfter(number: number): Promise<FeedPage<Entry>[]>
  /** Called when a subscription opens, and periodically while it lasts. */
  announceSubscriber?(): Promise<void>
}

export interface Channel extends Feed {
  append(entry: StoredEvent, size: number): Promise<void>
  /** A number that is lower than that of any future page. */
  end(): Promise<number>
}

const AFTER_ERROR_MS = 2000

interface Poll {
  readonly readers: Set<PromiseWithResolvers<FeedPage<unknown>[]>>
  /** Aborting it ends the pause between two reads. */
  pause: AbortController
}

const pollsOf = memoizePer((_: Connection) => new Map<string, Poll>())

/**
 * Waits for the pages after a number. If the signal aborts, it resolves with none. Readers at the same position share
 * one poll. Nothing is buffered for a slow reader, which reads from the store when it is ready.
 */
export function nextPages<Entry>(feed: Feed<Entry>, after: number, signal: AbortSignal): Promise<FeedPage<Entry>[]> {
  if (signal.aborted) return Promise.resolve([])
  const polls = pollsOf(feed.connection)
  const name = `${feed.name} ${after}`
  const reader = Promise.withResolvers<FeedPage<unknown>[]>()
  const open = polls.get(name)
  const poll = open ?? { readers: new Set(), pause: new AbortController() }
  poll.readers.add(reader)
  if (!open) {
    polls.set(name, poll)
    void serve(feed, after, poll, () => polls.delete(name))
  }
  const leave = () => {
    poll.readers.delete(reader)
    if (poll.readers.size === 0) poll.pause.abort()
    reader.resolve([])
  }
  signal.addEventListener('abort', leave)
  return reader.promise.finally(() => signal.removeEventListener('abort', leave)) as Promise<FeedPage<Entry>[]>
}

/** Lets readers in this process see a write at once. */
export function pollNow(feed: Pick<Feed, 'connection' | 'name'>): void {
  for (const [name, poll] of pollsOf(feed.connection)) if (name.startsWith(`${feed.name} `)) poll.pause.abort()
}

async function serve(feed: Feed<unknown>, after: number, poll: Poll, onEnd: () => void): Promise<void> {
  const { clock, engine } = feed.connection
  try {
    while (poll.readers.size > 0) {
      poll.pause = new AbortController()
      const pages = await feed.pagesAfter(after).catch((error: unknown) => {
        if (error instanceof UsageError) throw error
        engine.events.report(error)
      })
      if (pages?.length) return void poll.readers.forEach((reader) => void reader.resolve(pages))
      await sleep(clock, pages ? feed.pollMs : AFTER_ERROR_MS, poll.pause.signal)
    }
  } catch (error) {
    for (const reader of poll.readers) reader.reject(error)
  } finally {
    onEnd()
  }
}
