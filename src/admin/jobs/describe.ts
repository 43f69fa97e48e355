import { JobContext } from '../../delivery/job-context.ts'
import { loadResults } from '../../features/steps/results.ts'
import { isClosed, MAX_ATTEMPTS } from '../../features/tracking/state.ts'
import { envelopeOf } from '../../features/tracking/store.ts'
import { handOverFrom, inboxOf, ownerOfMessages, readMessages } from '../../features/workflow/inbox.ts'
import { type TimelineOptions, timelineOf } from '../../features/workflow/timeline.ts'
import { type Owner, type Payload, unlessUnreadable } from '../../model/cipher.ts'
import type {
  AttemptRecord,
  JobRecord,
  JobStatus,
  StepRecord,
  UnreadMessage,
  WaitingFor,
} from '../../model/job-record.ts'
import type { JobState } from '../../model/job-state.ts'
import { runIdOf } from '../../model/run-id.ts'
import { HIDDEN_ERROR, readError } from '../../model/stored-error.ts'
import type { Connection } from '../../runtime/engine.ts'
import { unlessOverBudget, withinBudget } from '../../store/read-budget.ts'
import { timeOfId } from '../../support/ids.ts'
import type { FailedJob } from '../failed/failed-job.ts'
import { unpackOrRaw } from '../failed/operations.ts'

export interface DescribeOptions extends TimelineOptions {
  /** If false, an encrypted job's data, progress, result, errors and steps are left out. */
  readonly decrypt: boolean
  readonly withSteps?: boolean
  /** Default: all. */
  readonly maxUnread?: number | undefined
}

/** A delayed job is `queued` once it is due, and `waiting` while a limit holds it. Neither change costs a write. */
export function statusOf({ status, waitingFor, envelope }: JobState, now: number): JobStatus {
  if (status !== 'delayed') return status
  return waitingFor?.limit !== undefined ? 'waiting' : (envelope.nextAt ?? envelope.dueAt) > now ? 'delayed' : 'queued'
}

/** Reads a record for a list. If it is wanted, its job's data is read too, so that a budget counts both. */
export async function readForList(
  connection: Connection,
  read: () => Promise<JobState | undefined>,
  isWanted: (state: JobState) => boolean,
): Promise<JobState | undefined> {
  const [state, envelope] = await withinBudget(connection, async () => {
    const state = await read()
    return [state, state && isWanted(state) && (await wholeJobOf(connection, state))] as const
  })
  return state && envelope ? { ...state, envelope, hasStoredBody: false } : undefined
}

const wholeJobOf = (connection: Connection, state: JobState) =>
  envelopeOf(connection, state).catch(() => state.envelope)

export async function describeState(
  connection: Connection,
  state: JobState,
  options: DescribeOptions,
): Promise<JobRecord> {
  const { cipher } = connection.engine
  const { outcome, queue } = state
  const envelope = await wholeJobOf(connection, state)
  const { id, job, tenant, batch, tracking } = envelope
  const isShown = (payload: Payload) => options.decrypt || payload.sealed === undefined
  const shownValue = async (payload: Payload | undefined) =>
    payload && isShown(payload) ? openValue(connection, payload, envelope) : undefined
  const errorOf = async (payload: Payload | undefined) =>
    payload && (isShown(payload) ? readError(cipher, payload, envelope) : HIDDEN_ERROR)

  const status = statusOf(state, connection.now())
  const error = await errorOf(outcome?.kind === 'failed' ? outcome.error : undefined)
  const running = state.current && {
    attempt: (envelope.attempts ?? 0) + 1,
    ...state.current,
    outcome: 'running' as const,
  }
  const history: NonNullable<JobState['attempts']> = [...(state.attempts ?? []), ...(running ? [running] : [])].slice(
    -MAX_ATTEMPTS,
  )
  const attempts = history.map(
    async (attempt): Promise<AttemptRecord> => ({
      attempt: attempt.attempt,
      startedAt: new Date(attempt.startedAt),
      finishedAt: dateOf(attempt.finishedAt),
      outcome: attempt.outcome,
      error: (await errorOf(attempt.error)) ?? (attempt === history.at(-1) ? error : undefined),
      appVersion: attempt.appVersion,
    }),
  )
  const context = new JobContext({ connection }, queue, envelope)
  const withSteps = options.withSteps && isShown(envelope)
  return {
    ...{ id, job, connection: connection.name, queue, tenant, key: tracking?.key, tags: tracking?.tags ?? [] },
    encrypted: envelope.sealed !== undefined,
    data: await shownValue(envelope),
    status,
    waitingFor: status === 'delayed' || status === 'waiting' ? waitingFor(state, connection.now()) : undefined,
    skipped: outcome?.kind === 'skipped' && outcome.reason !== 'cancelled' ? outcome.reason : undefined,
    progress: await shownValue(state.progress),
    result: await shownValue(outcome?.kind === 'completed' && !outcome.result?.isMissing ? outcome.result : undefined),
    error,
    batchId: batch?.id,
    parentId: tracking?.parent?.id,
    createdAt: new Date(tracking?.createdAt ?? envelope.dueAt),
    finishedAt: dateOf(state.finishedAt),
    attempts: await Promise.all(attempts),
    steps: [],
    ...(withSteps && (await stepsOf(context, state, options).catch(unlessUnreadable))),
    ...(envelope.workflow && { runId: runIdOf(id, state.runNumber) }),
    ...(state.ending && { undoing: state.ending.kind === 'failed' ? 'failed' : 'cancelled' }),
    ...(envelope.workflow && options.withSteps && { unread: await unreadOf(connection, state, options) }),
  }
}

/** A job that was not tracked, or whose record has expired, as far as its failure tells. */
export function describeFailedJob(failed: FailedJob): JobRecord {
  const { id, job, connection, queue, tenant, batchId, encrypted, data, error, failedAt, appVersion } = failed
  const last: AttemptRecord = {
    attempt: failed.attempts,
    startedAt: failedAt,
    finishedAt: failedAt,
    outcome: 'failed',
    error,
    appVersion,
  }
  return {
    ...{
      id,
      job,
      connection,
      queue,
      tenant,
      key: undefined,
      tags: failed.tags ?? [],
      encrypted,
      data,
      status: 'failed',
    },
    ...{ waitingFor: undefined, skipped: undefined, progress: undefined, result: undefined, error, batchId },
    ...{
      parentId: undefined,
      createdAt: new Date(timeOfId(id) || failedAt),
      finishedAt: failedAt,
      attempts: [last],
      steps: [],
    },
  }
}

/** Resolves with undefined if no key opens it. */
async function openValue({ engine }: Connection, payload: Payload, owner: Owner): Promise<unknown> {
  const packed = await engine.cipher.open(payload, owner).catch(unlessUnreadable)
  return packed?.data === undefined ? undefined : unpackOrRaw(packed)
}

function waitingFor({ envelope, waitingFor: { limit, notifications } = {} }: JobState, now: number): WaitingFor {
  const until = envelope.nextAt ?? envelope.dueAt
  return {
    ...(until > now && { until: new Date(until) }),
    ...(limit !== undefined && { limit }),
    ...(notifications && { notifications }),
  }
}

const dateOf = (ms: number | undefined) => (ms === undefined ? undefined : new Date(ms))

async function stepsOf(job: JobContext, state: JobState, options: TimelineOptions) {
  const { steps = [], total = 0 } = (await timelineOf(job, state, options).catch(unlessOverBudget)) ?? {}
  const results = job.envelope.stepped && !state.runNumber ? await loadResults(job) : []
  const own = Array.from(results, ([name, result]): StepRecord => ({ name, kind: 'step', status: 'completed', result }))
  return { steps: [...own, ...steps], ...(total > steps.length && { omittedSteps: total - steps.length }) }
}

/** What has passed to the key's next run is left out. */
async function unreadOf(connection: Connection, state: JobState, options: DescribeOptions): Promise<UnreadMessage[]> {
  const { decrypt, maxUnread = Infinity } = options
  const passedOnFrom = isClosed(state) ? handOverFrom(state) : Infinity
  const unread: UnreadMessage[] = []
  for await (const { value, at, start, number } of readMessages(
    connection,
    state,
    inboxOf(state).received,
    Math.min(100, maxUnread),
  )) {
    if (start && number >= passedOnFrom) continue
    const isShown = decrypt || value.sealed === undefined
    const data = isShown ? await openValue(connection, value, ownerOfMessages(state.envelope)) : undefined
    if (unread.push({ data, sentAt: new Date(at) }) >= maxUnread) break
  }
  return unread
}
