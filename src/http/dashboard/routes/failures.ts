import { countKept, retryBatch } from '../../../admin/batches.ts'
import { cursorAt, placeOf, TIMED } from '../../../admin/cursors.ts'
import { groupFailures } from '../../../admin/failed/groups.ts'
import { forgetFailures, retryFailures } from '../../../admin/failed/retry.ts'
import {
  type FailureSearch,
  findRecord,
  type Indexed,
  recordOf,
  type Stretch,
  searchStretch,
} from '../../../admin/failed/search.ts'
import { sharedReading } from '../../../admin/status/readings.ts'
import { managerOf } from '../../../manager.ts'
import type { Engine } from '../../../runtime/engine.ts'
import { HttpError } from '../../access.ts'
import type { Actions, BulkProgress, Done, FailureGroups, FailureList, FailureRow, Query, Reads } from '../api.ts'
import { PAGE_SIZE, required } from './common.ts'
import { payloadPreview, previewText, sizePreview } from './values.ts'

type FailureQuery = Reads['failures']['query']
type Verb = 'retry' | 'forget'

const PART_MS = 500
/** A larger record is read only on its own page. */
const PREVIEWED_BYTES = 12_000
/** The record that an index entry points to never changes, so its preview can be cached. */
const PREVIEW_KEPT_MS = 60_000

async function filterOf(engine: Engine, { q, queue, group, batch, before }: FailureQuery): Promise<FailureSearch> {
  if (before !== undefined && !/^\d{1,15}$/.test(before)) {
    throw new HttpError(400, 'The parameter "before" must be a time in milliseconds.')
  }
  const filter = { queue, text: q, group, batchId: batch }
  // An id goes straight to its place in the index, however many failures are newer.
  const at = q === undefined ? undefined : (await findRecord(engine, q))?.record.failedAt
  if (at === undefined) return { ...filter, before: before === undefined ? undefined : new Date(+before) }
  return { ...filter, since: new Date(at), before: new Date(Math.min(at + 1, Number(before ?? Infinity))) }
}

export async function readFailures(engine: Engine, query: FailureQuery): Promise<FailureList> {
  const { groups } = query
  const below = placeOf(query.cursor, TIMED)
  // To count the groups, it reads further than it shows.
  const stretch = await searchStretch(engine, await filterOf(engine, query), {
    below,
    ...(!groups && { limit: PAGE_SIZE }),
  })
  const page = stretch.matches.slice(0, PAGE_SIZE)
  return {
    items: await Promise.all(page.map((entry) => failureRow(engine, entry))),
    cursor: cursorAt(stretch.matches.length > PAGE_SIZE ? page.at(-1)?.sort : stretch.cursor),
    summary: groups ? await summarize(stretch) : undefined,
  }
}

export async function readFailureGroups(engine: Engine, query: FailureQuery): Promise<FailureGroups> {
  const stretch = await searchStretch(engine, await filterOf(engine, query), { below: placeOf(query.cursor, TIMED) })
  const batchId = query.cursor ? undefined : wholeBatchIn(query)
  return { ...(await summarize(stretch)), skipped: batchId ? await countKept(engine, batchId) : undefined }
}

/** The batch whose failures the query asks for, unless it asks for only some of them. */
const wholeBatchIn = ({ batch, q, queue, group }: FailureQuery) => (q || queue || group ? undefined : batch)

async function summarize({ matches, scanned, cursor }: Stretch): Promise<FailureGroups> {
  const groups = (await groupFailures(matches, 'error')).map(({ id, name, count, jobs, lastAt }) => {
    return { id, name, count, jobs, lastAt: lastAt.getTime() }
  })
  return {
    groups,
    scanned,
    matched: matches.length,
    before: matches[0] && matches[0].summary.failedAt + 1,
    cursor: cursorAt(cursor),
  }
}

async function failureRow(engine: Engine, entry: Indexed): Promise<FailureRow> {
  const { id, job, queue, tenant, error, failedAt, size, replayedAs } = entry.summary
  const readPreview = async () => {
    const record = (await recordOf(entry))?.record
    if (!record) return ''
    return record.body === undefined ? payloadPreview(record.envelope) : previewText(record.body)
  }
  const data =
    size > PREVIEWED_BYTES
      ? sizePreview(size)
      : await sharedReading(engine, `preview ${entry.sort}`, PREVIEW_KEPT_MS, readPreview)
  return { id, job, queue, tenant, error: `${error.name}: ${error.message}`, failedAt, data, replayedAs }
}

export async function retryOne(engine: Engine, query: Actions['retry']['query']): Promise<Done> {
  const id = required(query.id, 'id')
  const { replayed } = (await findRecord(engine, id))?.record ?? {}
  if (replayed && replayed.id !== query.replayedAs) {
    throw new HttpError(409, 'This job has just been replayed, so it was not retried. A retry may do its work twice.')
  }
  return doneIf(await managerOf(engine).failed.retry(id, { resume: query.resume !== undefined }))
}

export const forgetOne = async (engine: Engine, { id }: Query<'id'>): Promise<Done> =>
  doneIf(await managerOf(engine).failed.forget(required(id, 'id')))

function doneIf(wasFound: boolean): Done {
  if (wasFound) return {}
  throw new HttpError(404, 'This job has already been retried or forgotten.')
}

export const actOnAll =
  (verb: Verb) =>
  async (engine: Engine, query: FailureQuery): Promise<BulkProgress> => {
    required(query.before, 'before')
    const endsAt = engine.clock.now() + PART_MS
    const stopping = new AbortController()
    // The time is checked only after some progress, so that every part makes some.
    const onProgress = (done: number) => done > 0 && engine.clock.now() >= endsAt && stopping.abort()
    const filter = { ...(await filterOf(engine, query)), withoutReplayed: verb === 'retry' }
    const options = { signal: stopping.signal, onProgress }
    const batchId = wholeBatchIn(query)
    const done =
      verb === 'retry' && batchId
        ? await retryBatch(engine, { ...filter, batchId }, options)
        : await (verb === 'retry' ? retryFailures : forgetFailures)(engine, filter, options)
    return { done, more: stopping.signal.aborted }
  }
