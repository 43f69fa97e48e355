import { cursorAt } from '../../../admin/cursors.ts'
import { findJob } from '../../../admin/jobs/find.ts'
import { type ListJobsOptions, listJobs, pageOfJobs } from '../../../admin/jobs/list.ts'
import { sharedReading } from '../../../admin/status/readings.ts'
import { isTrackedClass } from '../../../delivery/labels.ts'
import { managerOf } from '../../../manager.ts'
import type { JobRecord, JobStatus } from '../../../model/job-record.ts'
import type { Engine } from '../../../runtime/engine.ts'
import { sortable } from '../../../store/keys.ts'
import { ReadBudget } from '../../../store/read-budget.ts'
import { isMetered } from '../../../store/scan.ts'
import { is } from '../../../support/options.ts'
import { WITHOUT_STEPS } from '../../tracking.ts'
import type { JobList, JobRow, Reads } from '../api.ts'
import { PAGE_SIZE, RECORD_UNITS } from './common.ts'
import { previewText } from './values.ts'

type JobsQuery = Reads['jobs']['query']

/** How many jobs one refresh looks at on DynamoDB. A filter by state reads each job's record, and not only the index. */
const METERED_EXAMINED = { index: 600, records: 100 }
/** The clocks of dispatchers and workers may differ by this much. */
const CLOCK_SLACK_MS = 60_000
const TAG_PREFIX = /^[^:=]+[:=]/
const MAX_PREFIXES = 5
const PREFIXES_KEPT_MS = 10_000

/** The search box takes an id, a key, a tag or part of a name, so `q` is tried as each of them. */
export async function readJobs(engine: Engine, query: JobsQuery): Promise<JobList> {
  const { q, status, batch: batchId, parent: parentId } = query
  const { since, cursor } = await timesOf(engine, query)
  const filter = { status: status as JobStatus | undefined, batchId, parentId, since, cursor, limit: PAGE_SIZE }
  const maxExamined = (await engine.searchScope()).some(isMetered)
    ? METERED_EXAMINED[status ? 'records' : 'index']
    : undefined
  const [exact, ...pages] = await Promise.all([
    q === undefined || query.cursor !== undefined ? [] : findByIdOrKey(engine, q),
    ...(await searchesFor(engine, q)).map((it) =>
      new ReadBudget(RECORD_UNITS).run(() => pageOfJobs(engine, { ...filter, ...it }, { decrypt: false, maxExamined })),
    ),
  ])

  // The searches stop at different times. Show only the period that all of them covered, and continue from there.
  const horizon = pages
    .flatMap((it) => it.next ?? [])
    .sort()
    .at(-1)
  const listed = pages.flatMap(({ records }) => [...records]).filter(([place]) => place >= (horizon ?? ''))
  const isWanted = (it: JobRecord) =>
    (status ?? it.status) === it.status &&
    (batchId ?? it.batchId) === it.batchId &&
    (parentId ?? it.parentId) === it.parentId
  const records = [
    ...exact.filter(isWanted),
    ...listed.sort(([a], [b]) => (a < b ? 1 : -1)).map(([, record]) => record),
  ]
  const items = [...new Map(records.map((it) => [it.id, jobRow(it)])).values()]
  return { items, cursor: cursorAt(horizon), tracking: trackingOf(engine) }
}

async function searchesFor(engine: Engine, q: string | undefined): Promise<ListJobsOptions[]> {
  if (q === undefined) return [{}]
  const names = engine.jobs.names().filter((name) => name.toLowerCase().includes(q.toLowerCase()))
  const tags = (await spellingsOf(engine, q)).filter(is.label.test)
  return [...tags.map((tag) => ({ tag })), ...(names.length > 0 ? [{ job: names }] : [])]
}

/** Tags are indexed whole, so "1234" and "Order:1234" are also tried with the prefixes that recent tags have. */
async function spellingsOf(engine: Engine, q: string): Promise<string[]> {
  const known = await sharedReading(engine, 'tag prefixes', PREFIXES_KEPT_MS, async () => {
    const { items } = await new ReadBudget(PAGE_SIZE).run(() =>
      listJobs(engine, { limit: PAGE_SIZE }, { decrypt: false }),
    )
    return [...new Set(items.flatMap(({ tags }) => tags.flatMap((tag) => TAG_PREFIX.exec(tag) ?? [])))]
  })
  const typed = TAG_PREFIX.exec(q)?.[0] ?? ''
  const prefixes = known.filter((prefix) => !typed || prefix.toLowerCase() === typed.toLowerCase())
  const value = q.slice(typed.length).trim()
  const guesses = [typed.toLowerCase(), ...prefixes.slice(0, MAX_PREFIXES)].map((prefix) => prefix + value)
  return [...new Set([q, ...guesses])]
}

/** A key is unique only within its class, so every class is asked. */
async function findByIdOrKey(engine: Engine, q: string): Promise<JobRecord[]> {
  const byKey = is.label.test(q) ? engine.jobs.names().map((name) => [name, q] as const) : []
  const found = await Promise.all([[q] as const, ...byKey].map((it) => findJob(engine, it, WITHOUT_STEPS)))
  return found.filter((it) => it !== undefined)
}

/** A batch's members and a workflow's children were dispatched during its life, so only that time is searched. */
async function timesOf(
  engine: Engine,
  { batch, parent, cursor }: JobsQuery,
): Promise<Pick<ListJobsOptions, 'since' | 'cursor'>> {
  const id = batch ?? parent
  if (id === undefined) return { cursor }
  const owner = await sharedReading<Pick<JobRecord, 'createdAt' | 'finishedAt'> | undefined>(
    engine,
    `life ${id}`,
    CLOCK_SLACK_MS,
    () => (batch ? managerOf(engine).findBatch(id) : findJob(engine, [id], WITHOUT_STEPS)),
  )
  return {
    since: owner && new Date(+owner.createdAt - CLOCK_SLACK_MS),
    cursor: cursor ?? cursorAt(owner?.finishedAt && `${sortable(+owner.finishedAt + CLOCK_SLACK_MS)}/0`),
  }
}

export function jobRow({ id, job, queue, tenant, status, tags, key, createdAt, data, encrypted }: JobRecord): JobRow {
  return {
    id,
    job,
    queue,
    tenant,
    status,
    tags,
    key,
    createdAt: +createdAt,
    data: encrypted ? undefined : previewText(data),
  }
}

export function trackingOf(engine: Engine): JobList['tracking'] {
  const tracked = engine.jobs.entries().map(([, Class]) => isTrackedClass(engine, Class))
  if (engine.config.trackAll || (tracked.length > 0 && tracked.every(Boolean))) return 'all'
  return tracked.some(Boolean) ? 'some' : 'none'
}
