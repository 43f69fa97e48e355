import { type Context, Hono, type MiddlewareHandler } from 'hono'
import { failureStores } from '../../../admin/failed/search.ts'
import { isIndexing, withPartialIndexes } from '../../../admin/indexes.ts'
import { withDevRecords } from '../../../admin/jobs/dev-records.ts'
import { forgetReadings, sharedReading } from '../../../admin/status/readings.ts'
import { listedTenants, withoutTenants } from '../../../admin/status/scope.ts'
import type { Engine } from '../../../runtime/engine.ts'
import { type Action, type Guarded, HttpError } from '../../access.ts'
import { readJson } from '../../body.ts'
import { recentlyUnreachable } from '../../metrics.ts'
import type { Actions, Query, Reads, Session } from '../api.ts'
import { cancelBatch, readBatches } from './batches.ts'
import { readDelayed } from './delayed.ts'
import { actOnAll, forgetOne, readFailureGroups, readFailures, retryOne } from './failures.ts'
import { readJob, readValue } from './job.ts'
import { cancelJob, notifyKey, replayJob, sendMessage } from './job-actions.ts'
import { readJobs } from './jobs.ts'
import { readOutput } from './output.ts'
import { changePause, readOverview } from './overview.ts'
import { readSchedules } from './schedules.ts'

type Handlers<Routes extends Record<keyof Routes, { query: Query; reply: unknown }>> = {
  [Name in keyof Routes]: (
    engine: Engine,
    query: Routes[Name]['query'],
    body?: unknown,
  ) => Promise<Routes[Name]['reply']>
}

const READS: Handlers<Omit<Reads, 'session'>> = {
  overview: readOverview,
  jobs: readJobs,
  job: readJob,
  value: readValue,
  output: readOutput,
  failures: readFailures,
  'failure-groups': readFailureGroups,
  batches: readBatches,
  delayed: readDelayed,
  schedules: readSchedules,
}

const ACTIONS: Handlers<Actions> = {
  pause: changePause(true),
  resume: changePause(false),
  retry: retryOne,
  forget: forgetOne,
  'retry-all': actOnAll('retry'),
  'forget-all': actOnAll('forget'),
  'cancel-batch': cancelBatch,
  cancel: cancelJob,
  replay: replayJob,
  notify: notifyKey,
  send: sendMessage,
}

/** Replies are cached for just under the refresh interval, so one tab always gets fresh data and more tabs cost nothing. */
const SHARED_MS = 1900
const MAX_BODY_BYTES = 1024 * 1024

/** The routes that the dashboard's page calls. They are not a public API, and change with the page. */
export function dashboardRoutes(engine: Engine, may: (action: Action) => MiddlewareHandler<Guarded>): Hono<Guarded> {
  const app = new Hono<Guarded>()
  const answer = async (c: Context<Guarded>, work: () => Promise<object>) => {
    checkViewer(c)
    const reply = await withoutTenants(await recentlyUnreachable(engine), () => withDevRecords(work))
    return c.json(reply, 200, { 'cache-control': 'no-store' })
  }

  app.get('/session', may('inspect'), (c) => answer(c, () => readSession(engine, c)))
  for (const [name, handler] of Object.entries(READS)) {
    app.get(`/${name}`, may('inspect'), (c) => {
      const query = queryOf(c)
      const whole = (): Promise<object> => handler(engine, query)
      // The count that a user is shown before a bulk action must not leave anything out.
      const read = name === 'failure-groups' ? whole : () => withPartialIndexes(whole)
      return answer(c, () => sharedReading(engine, JSON.stringify([name, query]), SHARED_MS, read))
    })
  }
  for (const [name, handler] of Object.entries(ACTIONS)) {
    app.post(`/${name}`, may('manage'), (c) =>
      answer(c, async () => {
        const body = await readJson(c, MAX_BODY_BYTES, '{"approved":true}')
        return handler(engine, queryOf(c), body).finally(() => forgetReadings(engine))
      }),
    )
  }
  return app
}

/** The page sends the tenant that it was loaded for. Refuse it if the user has since switched tenant in another window. */
function checkViewer(c: Context<Guarded>): void {
  const shown = c.req.query('viewer')
  if (shown === undefined && c.req.method !== 'POST') return
  if ((shown || undefined) === c.get('quaysideCaller').tenant) return
  throw new HttpError(409, 'Your login has changed to another tenant since this page was opened. Reload the page.')
}

function queryOf({ req }: Context): Query {
  const { viewer: _, tenant: __, ...query } = req.query()
  // People type or paste most parameters. A notification's key comes from the workflow, and must match exactly.
  const entries = Object.entries(query).map(([name, value]) => [
    name,
    (name === 'key' ? value : value?.trim()) || undefined,
  ])
  return Object.fromEntries(entries)
}

async function readSession(engine: Engine, c: Context<Guarded>): Promise<Session> {
  const { tenant: viewer, may } = c.get('quaysideCaller')
  return {
    viewer,
    mayManage: await may('manage'),
    tenants: viewer === undefined ? await sharedReading(engine, 'tenants', 10_000, () => listedTenants(engine)) : [],
    unreachable: await recentlyUnreachable(engine),
    isIndexing: await sharedReading(engine, 'indexing', 5000, async () =>
      isIndexing([...new Set([...(await engine.searchScope()), ...(await failureStores(engine))])]),
    ),
  }
}
