import type { Server, Socket } from 'node:net'
import type { Context } from 'hono'
import type { Engine } from '../runtime/engine.ts'
import { inPages } from '../support/streams.ts'
import type { Subscription } from '../telemetry/channels/subscription.ts'
import type { Caller, Guarded } from './access.ts'

/** Proxies close idle connections, so a quiet stream sends a comment this often. */
const HEARTBEAT_MS = 15_000
/** A client that reads nothing for this long is disconnected. It can resume from its last event id. */
const STALLED_MS = 10_000
/** Before anything is sent, `authorize` is asked again if its last answer is older than this. */
const ACCESS_FRESH_MS = 1000
/** A function URL replies with one chunk, and its replies are limited to 6 MB. */
const CHUNK_BYTES = 1024 * 1024

const HEADERS = {
  'content-type': 'text/event-stream',
  // Without no-transform, compression middleware holds events back until its buffer is full.
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
}
const RETRY = 'retry: 1000\n'
const encoder = new TextEncoder()

/** An event's name, and what is sent as its JSON. */
type ToEvent<Entry> = (entry: Entry & { id: string }) => { event?: string; data?: unknown }

/** Answers with a feed as server-sent events, from the last event that the client has seen. */
export async function sendEvents<Entry>(
  c: Context<Guarded>,
  engine: Engine,
  open: (options: { after: string | undefined; signal: AbortSignal }) => Promise<Subscription<Entry>>,
  toEvent: ToEvent<Entry>,
): Promise<Response> {
  const gone = new AbortController()
  const after = c.req.header('last-event-id') || c.req.query('after') || undefined
  const feed = isShuttingDown(c, engine) ? undefined : await open({ after, signal: gone.signal })
  // With keep-alive, the browser would reconnect on the same socket, and the server could never finish closing.
  if (c.env?.incoming?.httpVersionMajor === 1) c.header('connection', 'close')
  // A browser gives up for good after an error status, but tries again after an empty stream.
  if (!feed || isShuttingDown(c, engine)) return c.body(`${RETRY}\n`, 200, HEADERS)
  const isAllowed = accessCheck(engine, c.get('quaysideCaller'))
  return c.body(eventStream(engine, feed.startId, chunksOf(feed.batches, toEvent), isAllowed, gone), 200, HEADERS)
}

/** A closed server still takes requests on a browser's spare sockets, and nothing would end a stream that began then. */
function isShuttingDown(c: Context<Guarded>, engine: Engine): boolean {
  const socket: (Socket & { server?: Server }) | undefined = c.env?.incoming?.socket
  return engine.hasBeenClosed && socket?.server?.listening === false
}

/** Gives a function that resolves with whether the caller may still listen. */
function accessCheck({ clock, events }: Engine, caller: Caller): () => Promise<boolean> {
  let checkedAt = -Infinity
  return async () => {
    if (clock.now() - checkedAt < ACCESS_FRESH_MS) return true
    if (!(await caller.may().catch(events.report))) return false
    checkedAt = clock.now()
    return true
  }
}

// A line break would end the field, and let the rest of the name pose as other fields.
const oneLine = (name: string) => name.replace(/[\r\n]/g, (it) => (it === '\n' ? '\\n' : '\\r'))

const eventText = (id: string, { event, data }: ReturnType<ToEvent<unknown>>) =>
  `id: ${id}\n${event === undefined ? '' : `event: ${oneLine(event)}\n`}data: ${JSON.stringify(data)}\n\n`

async function* chunksOf<Entry>(
  batches: Subscription<Entry>['batches'],
  toEvent: ToEvent<Entry>,
): AsyncGenerator<string> {
  try {
    let next = await batches.next()
    for (; !next.done; next = await batches.next()) {
      const texts = next.value.map((entry) => eventText(entry.id, toEvent(entry)))
      for await (const chunk of inPages(texts, (text) => Buffer.byteLength(text) / CHUNK_BYTES)) yield chunk.join('')
    }
    // A browser reconnects whenever a reply ends, so it must be told when there will be no more.
    if (next.value) yield 'event: end\ndata: {}\n\n'
  } finally {
    await batches.return(undefined)
  }
}

/** Reads more events only after the client has taken the previous chunk, so that nothing is buffered for a slow client. */
function eventStream(
  engine: Engine,
  startId: string,
  chunks: AsyncGenerator<string>,
  isAllowed: () => Promise<boolean>,
  gone: AbortController,
) {
  const { clock, closers } = engine
  let stream: ReadableStreamDefaultController<Uint8Array>
  let cancelTimer = () => {}
  const stop = () => {
    cancelTimer()
    closers.delete(end)
    gone.abort()
    void chunks.return(undefined)
  }
  const end = () => {
    stop()
    stream.close()
  }
  const send = (text: string) => {
    cancelTimer()
    cancelTimer = clock.after(STALLED_MS, () => {
      stop()
      stream.error(new Error('A client was too slow for its channel, and was dropped.'))
    })
    stream.enqueue(encoder.encode(text))
  }
  let reading: ReturnType<typeof chunks.next> | undefined
  const pull = async () => {
    cancelTimer()
    const { promise, resolve, reject } = Promise.withResolvers<Awaited<typeof reading>>()
    cancelTimer = clock.after(HEARTBEAT_MS, () => resolve(undefined))
    reading ??= chunks.next()
    reading.then(resolve, reject)
    const next = await promise.catch((error: unknown) => {
      stop()
      throw error
    })
    if (next) reading = undefined
    const goesOn = !next?.done && (await isAllowed())
    if (gone.signal.aborted) return
    if (goesOn) send(next?.value ?? ':\n\n')
    else end()
  }
  const start = (controller: typeof stream) => {
    stream = controller
    closers.add(end)
    // The first id lets a client that reconnects before any event resume without a gap.
    send(`${RETRY}id: ${startId}\n\n`)
  }
  return new ReadableStream({ start, pull, cancel: stop }, { highWaterMark: 0 })
}
