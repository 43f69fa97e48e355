import { readLog } from '../../features/output/job-log.ts'
import { type StreamEntry, streamFeed } from '../../features/output/stream-feed.ts'
import {
  fromPacked,
  type LogLine,
  type ReadStreamOptions,
  type StoredLine,
  type StreamEvent,
} from '../../model/output.ts'
import { unpack } from '../../model/values.ts'
import type { Engine } from '../../runtime/engine.ts'
import { checkOptions, is } from '../../support/options.ts'
import { eventIdRule } from '../../telemetry/channels/event-id.ts'
import { follow, idAfterPage, type Subscription } from '../../telemetry/channels/subscription.ts'
import { findRecord } from '../failed/search.ts'
import { findState, noSuchJob } from './find.ts'

/** A tracked job's lines, or those of the last attempt of any other job that has failed. */
export async function logsOf(engine: Engine, id: string, { decrypt = true } = {}): Promise<LogLine[]> {
  const lines = engine.testRuns.get(id)?.lines ?? (await storedLines(engine, id, decrypt))
  return lines.map(({ at, level, message, fields, attempt, step }) => ({
    at: new Date(at),
    level,
    message,
    fields,
    attempt,
    step,
  }))
}

async function storedLines(engine: Engine, id: string, decrypt: boolean): Promise<readonly StoredLine[]> {
  if (isFaked(engine, id)) return []
  const tracked = await findState(engine, [id])
  if (tracked) return readLog(tracked.connection, tracked.state.envelope, decrypt)
  const { record } = (await findRecord(engine, id)) ?? {}
  if (!record) return []
  const { log, envelope, connection, attempts } = record
  if (envelope.tracking?.forDev) {
    const lines = await readLog(await engine.connection(connection, envelope.tenant), envelope, decrypt)
    return lines.filter(({ attempt }) => attempt === attempts)
  }
  if (!log || (log.sealed && !decrypt)) return []
  return fromPacked<StoredLine[]>(await engine.cipher.open(log, envelope))
}

/** A job that the fake has recorded never runs. */
const isFaked = ({ recorder }: Engine, id: string) => recorder?.hasTaken(id) === true

export async function openStream(
  engine: Engine,
  id: string,
  options: ReadStreamOptions,
): Promise<Subscription<StreamEntry>> {
  checkOptions('readStream()', options, { after: eventIdRule, signal: is.abortSignal })
  const startId = options.after?.trim() ?? idAfterPage(0)
  const testRun = engine.testRuns.get(id)
  const found = testRun ? undefined : await findState(engine, [id])
  const [connection, job] = testRun ? [testRun.connection, testRun.job] : [found?.connection, found?.state.envelope]
  if (!connection || !job) throw noSuchJob(engine, id)
  return { startId, batches: follow(streamFeed(connection, job, testRun !== undefined), startId, options.signal) }
}

export async function readStreamOf(
  engine: Engine,
  id: string,
  options: ReadStreamOptions,
): Promise<AsyncIterable<StreamEvent> | StreamEvent[]> {
  return isFaked(engine, id) ? [] : eventsOf(await openStream(engine, id, options), options.signal)
}

async function* eventsOf({ batches }: Subscription<StreamEntry>, signal?: AbortSignal): AsyncGenerator<StreamEvent> {
  for await (const batch of batches) {
    for (const { data, types, ...event } of batch) {
      if (signal?.aborted) return
      yield event.reset ? event : { ...event, data: unpack({ data, types }) }
    }
  }
}
