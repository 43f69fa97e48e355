import type { LiveWorker } from '../../model/live-worker.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import type { Partition } from '../../store/keys.ts'
import { fromValue, toValue } from '../../store/records.ts'
import { readAll } from '../../store/scan.ts'
import { repeat } from '../../support/clock.ts'
import { reporterOf } from './reporter.ts'

const WORKERS: Partition<LiveWorker> = 'stats/workers'
const HEARTBEAT_MS = 30_000
const WATCHED_REPORT_MS = 500

/** Records a polling worker's heartbeats and statistics, until the returned function is called. It never rejects. */
export function recordWorker(
  engine: Engine,
  about: Pick<LiveWorker, 'connection' | 'queues' | 'concurrency'>,
  connections: () => readonly Connection[],
): () => Promise<void> {
  const { clock, events } = engine
  const id = engine.newId()
  const key = { partition: WORKERS, sort: id }
  const host = process.getBuiltinModule('node:os').hostname()
  const worker = { id, host, pid: process.pid, ...about, startedAt: clock.now() }
  const onEach = (write: (connection: Connection) => Promise<void>) =>
    Promise.all(connections().map((connection) => write(connection).catch(events.report)))
  const beat = () => {
    const value = toValue({ ...worker, seenAt: clock.now() } satisfies LiveWorker)
    return onEach(({ store }) => store.put([{ ...key, value, version: id, ttlMs: 2.5 * HEARTBEAT_MS }]))
  }

  const stopReporting = reporterOf(engine).start(WATCHED_REPORT_MS)
  let beating = beat()
  const stopBeating = repeat(clock, HEARTBEAT_MS, () => {
    beating = beat()
    return beating
  })
  return async () => {
    stopBeating()
    await Promise.all([stopReporting(), beating.then(() => onEach(({ store }) => store.delete([key])))])
  }
}

export const liveWorkers = async ({ store }: Connection): Promise<LiveWorker[]> =>
  (await readAll(store, WORKERS)).map(fromValue)
