import { retryRefusalOf } from '../../../admin/failed/retry.ts'
import { findRecord } from '../../../admin/failed/search.ts'
import { findForList, findJob, findState } from '../../../admin/jobs/find.ts'
import type { AttemptRecord, JobRecord, JobStatus, StepRecord } from '../../../model/job-record.ts'
import { type StoredError, withCauses } from '../../../model/stored-error.ts'
import { currentTenant } from '../../../runtime/context.ts'
import type { Engine } from '../../../runtime/engine.ts'
import { ReadBudget, unlessOverBudget } from '../../../store/read-budget.ts'
import { HttpError } from '../../access.ts'
import type { AttemptRow, JobDetails, JobRow, Query, Reads, StepRow } from '../api.ts'
import { RECORD_UNITS, required } from './common.ts'
import { jobRow, trackingOf } from './jobs.ts'
import { errorValue, jsonValue, previewText, startOf } from './values.ts'

/** A longer timeline shows only this many of its last operations, and any earlier one that is still waiting. */
const MAX_STEPS = 200
const MAX_UNREAD = 10
const MAX_CHILDREN = 10
/** Whether a child may be retried is in its workflow's log. This is apart, so that large messages cannot use it up. */
const REFUSAL_UNITS = 25
/** How many characters of a value come with the page, and how many with each request for the rest. */
const SHOWN = { ofJob: 10_000, ofStep: 1000, piece: 500_000 }

const findRun = (engine: Engine, id: string | undefined, wantsLargeResult: (name: string) => boolean, maxUnread = 1) =>
  findJob(engine, [required(id, 'id')], { decrypt: false, maxSteps: MAX_STEPS, maxUnread, wantsLargeResult })

export async function readJob(engine: Engine, query: Query<'id'>): Promise<Reads['job']['reply']> {
  // A refresh leaves out the large results. The page asks for one when its step is opened.
  const leftOut = new Set<string>()
  const budget = new ReadBudget(RECORD_UNITS)
  const record = await budget.run(() => findRun(engine, query.id, (name) => !leftOut.add(name), MAX_UNREAD + 1))
  return { job: record && (await detailsOf(engine, record, leftOut, budget)), tracking: trackingOf(engine) }
}

export async function readValue(engine: Engine, query: Reads['value']['query']): Promise<Reads['value']['reply']> {
  const record = await findRun(engine, query.id, (name) => query.part?.endsWith(` ${JSON.stringify(name)}`) === true)
  const step = record?.steps.find((it) => partOf(it) === query.part)
  const values = step ? valuesOfStep(step) : record && valuesOf(record)
  const value = Object.values(values ?? {}).find((it) => it?.part === query.part)
  if (!value) throw new HttpError(404, 'This value is encrypted, or the job no longer has it.')
  const offset = Number(query.offset) || 0
  return { text: value.text.slice(offset, offset + SHOWN.piece), length: value.text.length }
}

const valuesOf = ({ encrypted, data, progress, result, error }: JobRecord) =>
  encrypted
    ? {}
    : {
        data: jsonValue('data', data),
        progress: jsonValue('progress', progress),
        result: jsonValue('result', result),
        error: errorValue('error', error),
      }

const partOf = ({ kind, name, startedAt }: StepRecord) => `${kind} ${startedAt?.getTime()} ${JSON.stringify(name)}`

const valuesOfStep = (step: StepRecord) => ({
  result: jsonValue(partOf(step), step.result),
  error: errorValue(partOf(step), step.error),
})

async function detailsOf(
  engine: Engine,
  record: JobRecord,
  leftOut: ReadonlySet<string>,
  budget: ReadBudget,
): Promise<JobDetails> {
  const { id, status, encrypted, batchId, parentId, waitingFor, attempts, steps, runId, undoing, unread = [] } = record
  const stored = status === 'failed' ? await findRecord(engine, id) : undefined
  const failure = stored?.record
  const ofRefusal = new ReadBudget(REFUSAL_UNITS)
  const refusal = stored && (await ofRefusal.run(() => retryRefusalOf(stored)).catch(unlessOverBudget))
  const isFailure = failure !== undefined && !ofRefusal.isExceeded
  const undoOf = failure?.envelope.undoOf
  const hasEnded = record.finishedAt !== undefined
  const isOpen = !hasEnded && !undoing
  const tracked = !failure || (await findState(engine, [id])) !== undefined
  const shownSteps = steps.filter((step, index) => step.status === 'waiting' || index >= steps.length - MAX_STEPS)
  const childIds = shownSteps.flatMap(({ childId }) => childId ?? []).slice(-MAX_CHILDREN)
  const children = await budget.run(() => rowsOf(engine, childIds))
  // A child has no page until it starts.
  const hasPage = ({ childId = '', status }: StepRecord) =>
    childIds.includes(childId) && !budget.isExceeded
      ? children.some((it) => it.id === childId)
      : status === 'completed' || status === 'failed'
  const { data, progress, result, error } = valuesOf(record)
  return {
    ...jobRow(record),
    now: engine.clock.now(),
    tracked,
    encrypted,
    finishedAt: record.finishedAt?.getTime(),
    batchId,
    parent: parentId ? { id: parentId, job: (await findState(engine, [parentId]))?.state.envelope.job } : undefined,
    reason: failure?.reason ?? record.skipped,
    // One invocation runs the jobs of many tenants.
    requestId: currentTenant() === undefined ? failure?.requestId : undefined,
    dueAt: waitingFor?.until?.getTime(),
    waitingFor: waitingFor?.limit ?? waitingFor?.notifications?.join(' or '),
    wasInterrupted: attempts.at(-1)?.outcome === 'cancelled' && !steps.some(isWait),
    replayedAs: failure?.replayed?.id,
    replayedAt: failure?.replayed?.at,
    values: {
      data: startOf(data, SHOWN.ofJob),
      progress: startOf(progress, SHOWN.ofJob),
      result: startOf(result, SHOWN.ofJob),
    },
    error: startOf(error, SHOWN.ofJob),
    attempts: attempts.map((attempt) => attemptRow(attempt, status, tracked)),
    steps: shownSteps.map((step) => ({ ...stepRow(step, leftOut), childId: hasPage(step) ? step.childId : undefined })),
    earlierSteps: (record.omittedSteps ?? 0) + steps.length - shownSteps.length,
    isPartial: budget.isExceeded || ofRefusal.isExceeded,
    children,
    unread: unread
      .slice(0, MAX_UNREAD)
      .map(({ sentAt, data }) => ({ sentAt: +sentAt, data: data === undefined ? undefined : previewText(data) })),
    hasMoreUnread: unread.length > MAX_UNREAD,
    awaitedKeys: isOpen ? [...new Set(steps.flatMap(awaitedBy))] : [],
    runId: runId === id ? undefined : runId,
    undoing,
    undoOf,
    may: {
      retry: isFailure && !refusal,
      resume: refusal?.canResume === true,
      forget: isFailure,
      replay: hasEnded && !undoOf,
      cancel: isOpen,
      send: isOpen && (unread.length > 0 || steps.some(({ kind }) => kind === 'receive')),
    },
  }
}

const awaitedBy = ({ status, keys = [] }: StepRecord) => (status === 'waiting' ? keys : [])

const isWait = ({ kind, status }: StepRecord) => kind !== 'step' && status === 'cancelled'

async function rowsOf(engine: Engine, ids: string[]): Promise<JobRow[]> {
  const found = await Promise.all(ids.map((id) => findForList(engine, id).catch(unlessOverBudget)))
  return found.filter((it) => it !== undefined).map(jobRow)
}

const errorLine = (error: StoredError | undefined) => error && `${error.name}: ${withCauses(error).slice(0, 500)}`

function attemptRow(record: AttemptRecord, status: JobStatus, isTracked: boolean): AttemptRow {
  const { attempt, startedAt, finishedAt, outcome, error, appVersion } = record
  return {
    number: attempt,
    // The failure of an untracked job does not record when its attempt started.
    startedAt: isTracked ? startedAt.getTime() : undefined,
    finishedAt: finishedAt?.getTime(),
    // A workflow's attempt stays open while it waits, although nothing is running.
    outcome: outcome === 'running' && status === 'waiting' ? 'waiting' : outcome,
    error: errorLine(error),
    appVersion,
  }
}

function stepRow(step: StepRecord, leftOut: ReadonlySet<string>): StepRow {
  const { name, kind, status, count, keys, appVersion } = step
  const { result, error } = valuesOfStep(step)
  const isLeftOut = leftOut.has(name) && status === 'completed' && kind !== 'undo' && !result
  return {
    name,
    kind,
    status,
    count,
    keys,
    startedAt: step.startedAt?.getTime(),
    finishedAt: step.finishedAt?.getTime(),
    until: step.until?.getTime(),
    appVersion,
    tries: step.tries?.map(({ startedAt, finishedAt, error }, index) => ({
      number: index + 1,
      startedAt: +startedAt,
      finishedAt: +finishedAt,
      outcome: !error ? 'completed' : error.name === 'TimeoutError' ? 'timed out' : 'failed',
      error: errorLine(error),
    })),
    result: isLeftOut ? { part: partOf(step), text: '', isJson: true } : startOf(result, SHOWN.ofStep),
    error: startOf(error, SHOWN.ofStep),
  }
}
