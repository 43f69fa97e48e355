import type { Attempt } from '../delivery/attempt.ts'
import { createJob, decrypt, readData, unpackData } from '../delivery/instantiate.ts'
import type { JobContext } from '../delivery/job-context.ts'
import { configuredLayers, runInLayers } from '../delivery/middleware.ts'
import { reportStart } from '../delivery/report.ts'
import { applyPolicy } from '../delivery/retry-policy.ts'
import { canStillExpire, isTooLate } from '../features/expiry/expiry.ts'
import { handleWithOthers, mayHaveFailedForAnother } from '../features/handle-many/group.ts'
import { explainJobError } from '../features/steps/type-errors.ts'
import { checkFields } from '../model/ignored-settings.ts'
import type { AnyJob, JobClass } from '../model/job.ts'
import { makeJob, middlewareRule } from '../model/job-class.ts'
import { COMPLETED, deferral, EXPIRED, failure, type Outcome } from '../model/outcome.ts'
import type { Policy } from '../model/policy.ts'
import type { Packed } from '../model/values.ts'
import { isBackendError } from '../runtime/backend-error.ts'
import { isTracing, traceRun } from '../runtime/tracing.ts'
import { NonRetryableError, toError } from '../support/errors.ts'
import { check } from '../support/options.ts'
import { JobAttempt } from './job-attempt.ts'
import { loadDedupe, loadLimits, loadOutput, loadTracking, loadWorkflows } from './modules.ts'

/** Runs the user's code: builds the job, runs it through its middleware, and applies its retry policy. */
export async function execute(job: JobContext, Class: JobClass, policy: Policy): Promise<Outcome> {
  const { connection } = job
  const packed = job.envelope.sealed === undefined ? job.envelope : await decrypt(job)
  if (packed instanceof Error) return failure('malformed', packed)
  const attempt = new JobAttempt(job, policy)
  if (job.envelope.tracking) attempt.output = new (await loadOutput()).TrackedOutput(attempt).beginAttempt()

  reportStart(job)
  const startedAt = connection.clock.now()
  const run = () => attempt.run(() => buildAndRun(attempt, Class, packed))
  const ended = await (isTracing() ? traceRun(job, run) : run())
  job.durationMs = connection.clock.now() - startedAt
  if (attempt.output) await attempt.output.close()
  job.poll.deadline?.noteFinished(job.durationMs)
  // An attempt that was stopped may still be running, and its object must go on seeing its signal aborted.
  job.instance = attempt.isAborted ? undefined : attempt.job
  if (ended.kind === 'completed') return ended
  const outcome = await applyPolicy(attempt, ended)
  if (outcome.kind !== 'failed' || !mayHaveFailedForAnother(attempt)) return outcome
  // One bad job must not fail the others of its `handleMany`, so each runs alone, at no cost, before it fails.
  job.carry({ alone: true, retrying: undefined })
  return deferral(0)
}

/** Calls the job's `failed()`, under the same timeout as `handle()`. Resolves with how that call failed, if it did. */
export async function callFailedHook(
  job: JobContext,
  error: Error,
): Promise<(Outcome & { kind: 'failed' }) | undefined> {
  const { Class, policy, instance } = job
  if (!Class || !policy || (instance && !instance.failed)) return undefined
  const packed = await decrypt(job)
  if (packed instanceof Error) return undefined
  const attempt = new JobAttempt(job, policy)
  if (job.envelope.tracking) attempt.output = new (await loadOutput()).TrackedOutput(attempt)
  const outcome = await attempt.run(async () => {
    if (instance) attempt.adopt(instance)
    // A job that cannot be built has no `failed()` to call, and that is most likely why it failed.
    else if (await (async () => build(attempt, Class, packed))().catch(toError)) return COMPLETED
    await callFailedInLayers(attempt, error)
    return COMPLETED
  })
  await attempt.output?.close()
  return outcome.kind === 'failed' && !attempt.choice ? outcome : undefined
}

async function buildAndRun(attempt: JobAttempt, Class: JobClass, packed: Packed): Promise<Outcome> {
  const building = build(attempt, Class, packed)
  const unfit = building instanceof Promise ? await building : building
  if (unfit) return failure('malformed', unfit)
  await (attempt.context.state?.undoing ? undoThroughMiddleware(attempt) : runThroughMiddleware(attempt))
  return attempt.reachedHandle ? COMPLETED : { kind: 'skipped', reason: 'middleware' }
}

/** Gives the attempt its job object, or returns an error if the data does not fit. Most classes need no waiting. */
function build(attempt: Attempt, Class: JobClass, packed: Packed): Error | undefined | Promise<Error | undefined> {
  const { context, connection } = attempt
  if (Class.schema || connection.engine.config.createJob) return buildWithHooks(attempt, Class, packed)
  const read = unpackData(packed)
  return read instanceof Error ? read : adopt(attempt, context.instance ?? makeJob(Class, read.data), read.data)
}

async function buildWithHooks(attempt: Attempt, Class: JobClass, packed: Packed): Promise<Error | undefined> {
  const { context, connection, envelope } = attempt
  const read = await readData(Class, envelope.job, packed)
  if (read instanceof Error) return read
  return adopt(attempt, context.instance ?? (await createJob(connection.engine, Class, read.data)), read.data)
}

function adopt(attempt: Attempt, job: AnyJob, data: unknown): undefined {
  attempt.adopt(job)
  // The data is set again, for a container, and for a constructor that takes something other than the data.
  if (job.data !== data) Object.assign(job, { data })
  checkFields(job, attempt.envelope.job)
}

function runThroughMiddleware(attempt: JobAttempt): unknown {
  const { job, connection } = attempt
  if (!connection.engine.config.middleware && !job.middleware && !attempt.isAborted) return callHandle(attempt)
  // The job's own `middleware()` is the user's code too, so it runs inside the config's middleware.
  return runInLayers(attempt, configuredLayers(attempt), async () => {
    const own = job.middleware ? await job.middleware() : []
    check(`The result of ${attempt.envelope.job}'s middleware()`, own, middlewareRule)
    await runInLayers(attempt, own, () => callHandle(attempt))
  })
}

/** A middleware may hold a workflow's undos back. If it skips them, or keeps throwing, they run without it. */
async function undoThroughMiddleware(attempt: JobAttempt): Promise<void> {
  try {
    await runThroughMiddleware(attempt)
  } catch (error) {
    const mayRetry = attempt.number < attempt.policy.tries && !(error instanceof NonRetryableError)
    if (attempt.reachedHandle || attempt.isAborted || mayRetry || isBackendError(error)) throw error
  }
  if (!attempt.reachedHandle && !(attempt.choice && 'delaySeconds' in attempt.choice)) await callHandle(attempt)
}

/** The config's middleware gives `failed()` its context, but cannot keep it from being called. */
async function callFailedInLayers(attempt: Attempt, error: Error): Promise<void> {
  const { job } = attempt
  if (!job.failed) return
  attempt.isFailedHook = true
  let calling: Promise<unknown> | undefined
  const callOnce = () => {
    calling ??= (async () => job.failed?.(error))()
    return calling
  }
  await runInLayers(attempt, configuredLayers(attempt), callOnce).finally(callOnce)
}

/** Every middleware has let the job through, but may have kept it until it had expired. */
function callHandle(attempt: JobAttempt): unknown {
  const { context } = attempt
  if (!canStillExpire(context) || context.state?.ending) return enterHandle(attempt)
  return isTooLate(context).then((isLate) => (isLate ? attempt.leave(EXPIRED) : enterHandle(attempt)))
}

function enterHandle(attempt: JobAttempt): unknown {
  attempt.reachedHandle = true
  if (!attempt.envelope.tracking) return start(attempt)
  return loadTracking().then(({ runTracked }) => runTracked(attempt, () => start(attempt)))
}

async function start(attempt: JobAttempt): Promise<unknown> {
  const { context, job, envelope } = attempt
  const Class = context.Class as JobClass
  if (envelope.unique && Class.uniqueUntilProcessing) await (await loadDedupe()).releaseLockEarly(context)
  if (canStillExpire(context)) context.carry({ started: true })
  if (envelope.bookings) context.carry({ bookings: undefined })
  if (envelope.woken) await (await loadLimits()).reportDroppedLimit(context)
  if (envelope.locks && envelope.workflow) await (await loadLimits()).releaseUnusedLocks(context)
  if (envelope.workflow) attempt.workflow = await (await loadWorkflows()).prepareRun(attempt)
  try {
    if (attempt.workflow) return await attempt.workflow.run()
    const result = await (Class.handleMany ? handleWithOthers(attempt) : job.handle())
    attempt.checkSteps()
    return result
  } catch (thrown) {
    attempt.checkThrown(thrown)
    throw explainJobError(envelope.job, job, thrown)
  }
}
