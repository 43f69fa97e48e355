import { storedForms } from '../../delivery/labels.ts'
import {
  byStatus,
  byTag,
  byTime,
  INDEXED_STATUSES,
  type IndexEntry,
  workflowsByTime,
} from '../../features/tracking/keys.ts'
import { readListed } from '../../features/tracking/store.ts'
import type { JobClass } from '../../model/job.ts'
import { isJobClass } from '../../model/job-class.ts'
import { JOB_STATUSES, type JobRecord, type JobStatus } from '../../model/job-record.ts'
import type { JobState } from '../../model/job-state.ts'
import { currentTenant } from '../../runtime/context.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { type Partition, sortable } from '../../store/keys.ts'
import { unlessOverBudget } from '../../store/read-budget.ts'
import { fromValue } from '../../store/records.ts'
import { isMetered, scan } from '../../store/scan.ts'
import { normalizeId } from '../../support/ids.ts'
import { checkOptions, is, type Rule, rule } from '../../support/options.ts'
import { firstOf, inPages, merge } from '../../support/streams.ts'
import { cursorAt, placeOf, TIMED } from '../cursors.ts'
import { migrate, ownPartitions } from '../indexes.ts'
import { describeState, readForList, statusOf } from './describe.ts'
import { isHiddenDevRecord } from './dev-records.ts'

export interface ListJobsOptions {
  tag?: string | undefined
  /** A class or a name, or a list of them. */
  job?: JobClass | string | readonly (JobClass | string)[] | undefined
  status?: JobStatus | undefined
  queue?: string | undefined
  /** Only jobs that were dispatched at this time or later. */
  since?: Date | undefined
  batchId?: string | undefined
  parentId?: string | undefined
  /** Default: 50, and at most 1,000. */
  limit?: number | undefined
  /** From the page before. */
  cursor?: string | undefined
}

interface Listed {
  readonly connection: Connection
  readonly sort: string
  readonly entry: IndexEntry
}

/** Jobs by their place in the indexes, and the place from which the next page goes on. */
export interface JobPage {
  records: Map<string, JobRecord>
  next: string | undefined
}

const MAX_LIMIT = 1000
/** A page ends after looking at this many jobs, even if few matched, so that a rare filter has a bounded cost. */
const MAX_EXAMINED = 10_000

/** A job that has only just started is in no index of its state, and is looked for among this many of the newest. */
const MAX_NEWEST = 1000

const isJob = (value: unknown) => is.text.test(value) || isJobClass(value)
const RULES = {
  tag: is.label,
  job: rule('a job class or name, or a list of them', (value) => [value].flat().every(isJob)),
  status: rule(`one of ${JOB_STATUSES.join(', ')}`, (value) => JOB_STATUSES.includes(value as JobStatus)),
  queue: is.queueName,
  since: is.date,
  batchId: is.text,
  parentId: is.text,
  limit: rule(
    `a whole number from 1 to ${MAX_LIMIT}`,
    (value) => is.positiveCount.test(value) && Number(value) <= MAX_LIMIT,
  ),
  cursor: is.text,
} satisfies Record<keyof ListJobsOptions, Rule>

/** Tracked jobs, newest first. There is a `cursor` while there may be more. */
export async function listJobs(
  engine: Engine,
  options: ListJobsOptions = {},
  { decrypt = true } = {},
): Promise<{ items: JobRecord[]; cursor: string | undefined }> {
  const { records, next } = await pageOfJobs(engine, options, { decrypt })
  return { items: [...records.values()], cursor: cursorAt(next) }
}

export async function pageOfJobs(
  engine: Engine,
  options: ListJobsOptions,
  { decrypt, maxExamined = MAX_EXAMINED }: { decrypt: boolean; maxExamined?: number | undefined },
): Promise<JobPage> {
  checkOptions('listJobs()', options, RULES)
  const { status, limit = 50 } = options
  const newest = Math.min(MAX_NEWEST, maxExamined / 2)
  const streams = (await engine.searchScope()).map((connection) => candidatesIn(connection, options, newest))
  const matches = matcher(engine, options)
  const records = new Map<string, JobRecord>()
  let examined = 0
  let last: string | undefined
  let lastRead: string | undefined
  const load = async ({ connection, sort }: Listed) => {
    const isWanted = (state: JobState) => !status || statusOf(state, connection.now()) === status
    return { connection, sort, state: await readForList(connection, () => readListed(connection, sort), isWanted) }
  }
  const pageSize = status ? Math.max(limit + 1, 50) : limit + 1
  const weightOf = ({ entry }: Listed) => (matches(entry) ? 1 / (pageSize - 0.5) : 1 / maxExamined)
  for await (const page of inPages(merge(streams, isNewer), weightOf)) {
    const loading = page.filter(({ entry }) => matches(entry)).map((listed) => load(listed).catch(unlessOverBudget))
    for (const loaded of await Promise.all(loading)) {
      if (!loaded) return { records, next: lastRead }
      const { connection, sort, state } = loaded
      lastRead = sort
      if (!state || isHiddenDevRecord(state.envelope) || records.has(sort)) continue
      if (records.size === limit) return { records, next: last }
      records.set(sort, await describeState(connection, state, { decrypt }))
      last = sort
    }
    examined += page.length
    if (examined >= maxExamined) return { records, next: page.at(-1)?.sort }
  }
  return { records, next: undefined }
}

const isNewer = (a: Listed, b: Listed) => a.sort > b.sort

/** The entries of the narrowest index that holds every match. */
async function* candidatesIn(connection: Connection, options: ListJobsOptions, newest: number): AsyncGenerator<Listed> {
  const { tag } = options
  const status = INDEXED_STATUSES.find((it) => it === options.status)
  const from = async (...indexes: (typeof byTime)[]) => {
    const partitions = indexes.flatMap((it) => it.partitions)
    return entriesIn(connection, await ownPartitions(connection, 'jobs', partitions), options)
  }
  if (tag !== undefined) return yield* await from(...(await storedForms(connection.engine, tag)).map(byTag))
  const apart = isMetered(connection) && currentTenant() === undefined ? [workflowsByTime] : []
  if (!status) return yield* await from(byTime, ...apart)
  await migrate(connection, 'jobs')
  const listed = await from(byStatus(status), ...(status === 'waiting' ? apart : []))
  yield* status === 'running' ? merge([listed, firstOf(await from(byTime, ...apart), newest)], isNewer) : listed
}

async function* entriesIn(
  connection: Connection,
  partitions: readonly Partition<IndexEntry>[],
  options: ListJobsOptions,
) {
  const { since, cursor, limit = 50 } = options
  const range = {
    descending: true,
    above: since && sortable(+since),
    below: placeOf(cursor, TIMED),
    limit: Math.max(limit + 1, 50),
  }
  for await (const items of scan(connection.store, partitions, range)) {
    for (const item of items) yield { connection, sort: item.sort as string, entry: fromValue(item) } satisfies Listed
  }
}

function matcher({ jobs }: Engine, { job, queue, batchId, parentId }: ListJobsOptions): (entry: IndexEntry) => boolean {
  const loosely = (name: string) => name.trim().toLowerCase()
  const names = job && new Set([job].flat().map((it) => loosely(typeof it === 'string' ? it : jobs.nameOf(it))))
  return (entry) =>
    (!names || names.has(loosely(entry.job))) &&
    (queue === undefined || queue === entry.queue) &&
    (batchId === undefined || normalizeId(batchId) === entry.batchId) &&
    (parentId === undefined || normalizeId(parentId) === entry.parentId)
}
