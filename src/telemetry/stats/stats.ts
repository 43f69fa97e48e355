import type { LiveWorker } from '../../model/live-worker.ts'
import { reportsOnLambda } from '../../runtime/config.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { isMetered } from '../../store/scan.ts'
import { mapLimited } from '../../support/collections.ts'
import { bucketOf, closedBuckets, PERIODS, type Period, Summary, type Totals } from './history.ts'
import { NUMBERS_PER_MS, readReports } from './reports.ts'
import { type Series, SeriesSet, unpackSeries } from './series.ts'
import { THROUGHPUT_TOPIC, watch } from './watching.ts'
import { liveWorkers } from './workers.ts'

/** The last minutes, which are read from the reports themselves. */
export interface LiveWindow {
  spanMs: number
  bucketMs: number
}

export interface Stats {
  /** The starts of the first and the last bucket. */
  from: number
  to: number
  bucketMs: number
  /** By their start. Where nothing was recording, there is none. */
  buckets: Map<number, (Series & { connection: string })[]>
  /** Everything since recording began. A live window has none. */
  totals: Totals | undefined
  workers: LiveWorker[]
  lastTickAt: number | undefined
}

type Buckets = [at: number, series: Series[]][]
type Bounds = Pick<Stats, 'from' | 'to' | 'bucketMs'>

const CONNECTIONS_AT_ONCE = 10
/** The most bytes of reports that one request reads, which is 24 read units on DynamoDB. The tick adds up the rest. */
const METERED_BYTES = 96 * 1024
const UNMETERED_BYTES = 4 * 1024 * 1024
const PAGE_SIZE = 40
const TICK_OVERDUE_MS = 180_000

const budgetOf = (connection: Connection) => (isMetered(connection) ? METERED_BYTES : UNMETERED_BYTES)

/** Reads the workers' statistics. It also makes the workers report more often for the next minute. */
export async function readStats(
  engine: Engine,
  connections: Connection[],
  period: Period | LiveWindow,
): Promise<Stats> {
  const { spanMs, bucketMs } = typeof period === 'string' ? PERIODS[period] : period
  const now = engine.clock.now()
  // A live bucket that is still filling would look like a sudden drop.
  const to = bucketOf(typeof period === 'string' ? now : now - bucketMs, bucketMs)
  const bounds = { from: to - spanMs + bucketMs, to, bucketMs }
  await watch(connections, THROUGHPUT_TOPIC)

  const stats: Stats = { ...bounds, buckets: new Map(), totals: undefined, workers: [], lastTickAt: undefined }
  await mapLimited(connections, CONNECTIONS_AT_ONCE, async (connection) => {
    const [summary, workers] = await Promise.all([Summary.read(connection), liveWorkers(connection)])
    const since = recordingSince(connection, summary, workers)
    if (typeof period === 'string' && since < Infinity) summary.markRecorded(now)
    const buckets = await (typeof period === 'string'
      ? historyOf(connection, period, bounds, summary)
      : liveBuckets(connection, bounds, since))
    for (const [at, series] of buckets.filter(([at]) => at >= bounds.from && at <= to)) {
      const named = series.map((it) => ({ ...it, connection: connection.name }))
      stats.buckets.set(at, [...(stats.buckets.get(at) ?? []), ...named])
    }
    if (typeof period === 'string' && summary.totals) stats.totals = plus(summary.totals, stats.totals)
    if (summary.tickAt !== undefined) stats.lastTickAt = Math.max(summary.tickAt, stats.lastTickAt ?? 0)
    stats.workers.push(...workers.filter(({ id }) => !stats.workers.some((known) => known.id === id)))
  })
  stats.workers.sort((a, b) => a.startedAt - b.startedAt)
  return stats
}

const plus = (a: Totals, b: Totals | undefined): Totals =>
  b ? { completed: a.completed + b.completed, failed: a.failed + b.failed, since: Math.min(a.since, b.since) } : a

/** The time since which jobs have been counted without a gap. Lambda has no heartbeat, so its tick is used instead. */
function recordingSince(connection: Connection, { tickAt = -Infinity }: Summary, workers: LiveWorker[]): number {
  const isLambdaReporting = connection.config.fedByLambda && reportsOnLambda(connection.engine.config)
  if (isLambdaReporting && connection.now() - tickAt < TICK_OVERDUE_MS) return -Infinity
  return Math.min(...workers.map(({ startedAt }) => startedAt))
}

async function historyOf(connection: Connection, period: Period, { from }: Bounds, summary: Summary): Promise<Buckets> {
  let budget = budgetOf(connection)
  for await (const report of readReports(connection, { above: summary.through, pageSize: PAGE_SIZE })) {
    summary.add(report)
    budget -= report.bytes
    if (budget <= 0) break
  }
  const open: Buckets = Array.from(summary.open[period], ([at, set]) => [at, set.all])
  return [...(await closedBuckets(connection, period, from, summary)), ...open]
}

async function liveBuckets(connection: Connection, { from, to, bucketMs }: Bounds, since: number): Promise<Buckets> {
  const buckets = new Map<number, SeriesSet>()
  for (let at = to; at >= from && at + bucketMs > since; at -= bucketMs) buckets.set(at, new SeriesSet())
  let budget = budgetOf(connection)
  let completeFrom = from
  const range = { above: (from + connection.offsetMs) * NUMBERS_PER_MS, descending: true, pageSize: PAGE_SIZE }
  for await (const { number, spanMs = 0, series: stored, bytes } of readReports(connection, range)) {
    const end = number / NUMBERS_PER_MS - connection.offsetMs
    const start = end - Math.max(1, spanMs)
    const series = unpackSeries(stored)
    // A report that was written while nobody watched covers several buckets, and is spread evenly over them.
    for (let at = bucketOf(Math.max(start, from), bucketMs); at < end; at += bucketMs) {
      const share = (Math.min(end, at + bucketMs) - Math.max(start, at)) / (end - start)
      buckets.set(at, (buckets.get(at) ?? new SeriesSet()).add(series, share))
    }
    budget -= bytes
    if (budget > 0) continue
    completeFrom = end
    break
  }
  return [...buckets].flatMap(([at, set]): Buckets => (at >= completeFrom ? [[at, set.all]] : []))
}
