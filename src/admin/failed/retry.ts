import { JobContext } from '../../delivery/job-context.ts'
import { nextGeneration } from '../../delivery/next-generation.ts'
import { sendMessages, toMessage } from '../../delivery/send.ts'
import { enqueue } from '../../executor/enqueue.ts'
import { forget } from '../../executor/finalize.ts'
import { loadWorkflows } from '../../executor/modules.ts'
import { removeRecords, type StoredFailure } from '../../features/failed/records.ts'
import type { RetryRefusal } from '../../features/workflow/retrying.ts'
import type { Send } from '../../model/outgoing.ts'
import { resultOf } from '../../model/outgoing.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { sleep } from '../../support/clock.ts'
import { chunk } from '../../support/collections.ts'
import { UsageError } from '../../support/errors.ts'
import { take } from '../../support/streams.ts'
import { type FailureSearch, recordsOf, searchFailures } from './search.ts'

/** The options of `queue().failed.retry()`. */
export interface RetryOptions {
  /** Goes on from an error although a workflow has acted on it, as by a refund in a `catch`. */
  resume?: boolean | undefined
}

export interface BulkOptions extends RetryOptions {
  /** Called for each job that must not be retried. The others still are. */
  onRefused?: ((error: UsageError) => void) | undefined
  /** The most jobs to act on each second. */
  rate?: number | undefined
  /** When it aborts, the operation stops after the current group of jobs. */
  signal?: AbortSignal | undefined
  onProgress?: ((done: number) => void) | undefined
}

type Retry = Send & { readonly stored: StoredFailure }

const homeOf = ({ storage, record }: StoredFailure) =>
  storage.engine.connection(record.connection, record.envelope.tenant)

/**
 * Dispatches the jobs again. A record is deleted only after its job was sent, and a job that is sent twice runs once.
 */
export async function retryRecords(
  all: readonly StoredFailure[],
  { resume, onRefused }: BulkOptions = {},
): Promise<number> {
  const refusals = await Promise.all(all.map((stored) => refusalOf(stored, resume)))
  for (const refusal of refusals) if (refusal) onRefused?.(refusal)
  const records = all.filter((_, index) => !refusals[index])
  const homes = await Promise.all(records.map(homeOf))
  for (const [home, own] of Map.groupBy(records, (_, index) => homes[index] as Connection)) {
    const now = await home.exactNow()
    const sends = own.map((stored): Retry => ({ stored, job: nextGeneration(stored.record, now) }))
    await enqueue(
      home,
      sends.filter(({ stored }) => stored.record.body === undefined),
    )
    await resendMalformed(
      home,
      sends.filter(({ stored }) => stored.record.body !== undefined),
    )
    await removeRecords(sends.filter(({ result }) => !(result instanceof Error)).map(({ stored }) => stored))
    sends.forEach(resultOf)
  }
  return records.length
}

/** Why a retry of this job could repeat or skip work, if it could. */
export async function retryRefusalOf(stored: StoredFailure): Promise<RetryRefusal | undefined> {
  const { envelope } = stored.record
  if (!envelope.workflow && !envelope.tracking?.parent && !envelope.undoOf && !envelope.actedOnError) return undefined
  return (await loadWorkflows()).checkRetry(await homeOf(stored), envelope)
}

async function refusalOf(stored: StoredFailure, resume: boolean | undefined): Promise<UsageError | undefined> {
  const refusal = await retryRefusalOf(stored)
  return refusal && !(resume && refusal.canResume) ? new UsageError(refusal.message) : undefined
}

/** A message that was not a job is sent again exactly as it came. */
async function resendMalformed(home: Connection, sends: readonly Retry[]): Promise<void> {
  const bodies = new Map(sends.map(({ job, stored }) => [job, stored.record.body ?? '']))
  await sendMessages(home, sends, (job) => ({ ...toMessage(home, job), body: bodies.get(job) ?? '' }))
}

/** Deletes failed jobs, and whatever was kept for their retry. */
export async function forgetRecords(records: readonly StoredFailure[]): Promise<number> {
  await Promise.all(
    records.map(async (stored) => {
      const { queue, envelope, reason } = stored.record
      await forget(new JobContext({ connection: await homeOf(stored) }, queue, envelope), reason)
    }),
  )
  await removeRecords(records)
  return records.length
}

/** Retries every match, oldest first and in constant memory. Resolves with the count. */
export const retryFailures = (engine: Engine, filter: FailureSearch, options?: BulkOptions): Promise<number> =>
  actOnFailures(engine, filter, retryRecords, options)

export const forgetFailures = (engine: Engine, filter: FailureSearch, options?: BulkOptions): Promise<number> =>
  actOnFailures(engine, filter, forgetRecords, options)

async function actOnFailures(
  engine: Engine,
  filter: FailureSearch,
  act: (records: readonly StoredFailure[], options: BulkOptions) => Promise<number>,
  options: BulkOptions = {},
): Promise<number> {
  // Stop at the failure that is newest now, so that a job that fails again is not picked up a second time.
  const [newest] = await take(searchFailures(engine, filter), 1)
  if (!newest) return 0
  const pages = recordsOf(searchFailures(engine, filter, { oldestFirst: true, below: `${newest.sort}!` }))
  return actAtRate(engine, pages, (records) => act(records, options), options)
}

/** Resolves with how many jobs it acted on. */
export async function actAtRate<Stored>(
  { clock }: Engine,
  pages: AsyncIterable<readonly Stored[]>,
  act: (jobs: readonly Stored[]) => Promise<number>,
  { rate = Infinity, signal, onProgress }: BulkOptions,
): Promise<number> {
  const startedAt = clock.now()
  let done = 0
  for await (const page of pages) {
    for (const jobs of chunk(page, Math.min(page.length, Math.ceil(rate / 10)))) {
      const aheadMs = startedAt + (done / rate) * 1000 - clock.now()
      if (aheadMs > 0) await sleep(clock, aheadMs, signal)
      if (signal?.aborted) return done
      done += await act(jobs)
      onProgress?.(done)
    }
  }
  return done
}
