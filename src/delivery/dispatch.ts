import {
  checkDispatchOptions,
  DispatchError,
  type DispatchOptions,
  type DispatchResult,
  failuresAmong,
} from '../model/dispatch-options.ts'
import type { AnyJob } from '../model/job.ts'
import { checkJob, classOf } from '../model/job-class.ts'
import { answer, type PreparedJob, resultOf, type Send } from '../model/outgoing.ts'
import type { Engine } from '../runtime/engine.ts'
import { isRecorded } from '../runtime/recorder.ts'
import { toError, UsageError } from '../support/errors.ts'
import { check, rule } from '../support/options.ts'
import { EnvelopeBuilder } from './envelope-builder.ts'
import { asStep, needsStep } from './keyed-effect.ts'
import { openTransaction } from './transaction.ts'

type Dispatch = Send<PreparedJob>

const iterableRule = rule('an array of jobs', (value) => typeof value === 'object' && Symbol.iterator in Object(value))

export async function dispatchOne(engine: Engine, job: AnyJob, options: DispatchOptions): Promise<DispatchResult> {
  checkJob(job)
  checkDispatchOptions('dispatch()', options)
  if (needsStep(options.key)) {
    const effect = { verb: 'dispatch', Class: classOf(job), key: [options.key] }
    return asStep(engine, effect, () => dispatchOne(engine, job, options))
  }
  // This is `calls.run()` without its closure and its promise, since every plain dispatch comes this way.
  const call = engine.calls.begin()
  try {
    return await enqueueOne(engine, await new EnvelopeBuilder(engine, options).job(job), options)
  } finally {
    engine.calls.end(call)
  }
}

export async function dispatchAll(
  engine: Engine,
  jobs: Iterable<AnyJob>,
  options: DispatchOptions,
): Promise<DispatchResult[]> {
  checkDispatchOptions('dispatchMany()', options)
  if (options.key !== undefined) {
    throw new UsageError(
      'A key names one job, so dispatchMany() takes none. Call dispatch() for each job: concurrent calls share requests.',
    )
  }
  check('The first argument of dispatchMany()', jobs, iterableRule)
  const builder = new EnvelopeBuilder(engine, options)
  const entries: Pick<Send, 'result'>[] = []
  const sends: Dispatch[] = []
  for (const job of jobs) {
    try {
      const send = { job: await builder.job(job), result: undefined }
      sends.push(send)
      entries.push(send)
    } catch (error) {
      entries.push({ result: toError(error) })
    }
  }
  await holdOrSend(engine, sends, options)
  const results = entries.map(({ result }) => result)
  const failures = failuresAmong(results)
  if (failures.length === 0) return results as DispatchResult[]
  throw new DispatchError(`${failures.length} of ${results.length} jobs could not be sent; any others were.`, failures)
}

export async function enqueueOne(engine: Engine, job: PreparedJob, options: DispatchOptions): Promise<DispatchResult> {
  const send: Dispatch = { job, result: undefined }
  await holdOrSend(engine, [send], options)
  return resultOf(send)
}

/** Sends the jobs in order. With a call of `enqueueOne` for each, a plain job would overtake one that needs the store. */
export async function enqueueAll(engine: Engine, jobs: readonly PreparedJob[]): Promise<(DispatchResult | Error)[]> {
  const sends = jobs.map((job): Dispatch => ({ job, result: undefined }))
  await holdOrSend(engine, sends, {})
  return sends.map(({ result }) => result as DispatchResult | Error)
}

/** Holds the jobs that wait for a commit, and sends the others. */
function holdOrSend(engine: Engine, sends: readonly Dispatch[], { transaction }: DispatchOptions): Promise<void> {
  const open = openTransaction()
  const isWritten = transaction !== undefined
  if (!open || (isWritten && !engine.recorder)) return route(engine, sends, transaction)

  // A recorder writes nothing in the caller's transaction, so the rollback of `transaction()` stands in for that one.
  const held = sends.filter(({ job }) => (isWritten ? isRecorded(engine, job) : job.afterCommit))
  for (const send of held) send.result = answer(send, isWritten ? 'queued' : 'held')
  open.hold(async () => {
    const released = held.map(({ job }): Dispatch => ({ job }))
    await route(engine, released, transaction)
    return released.map(({ result }) => result)
  })
  return route(
    engine,
    sends.filter(({ result }) => !result),
    transaction,
  )
}

async function route(engine: Engine, sends: readonly Dispatch[], transaction: unknown): Promise<void> {
  const fake = engine.recorder
  fake?.take(sends.filter(({ job }) => isRecorded(engine, job)))
  const real = fake ? sends.filter(({ result }) => !result) : sends
  const byConnection = Map.groupBy(real, ({ job }) => job.connection)
  await Promise.all(Array.from(byConnection, ([name, own]) => sendOn(engine, name, own, transaction)))
}

async function sendOn(engine: Engine, name: string, sends: readonly Dispatch[], transaction: unknown): Promise<void> {
  try {
    engine.requireConfig()
    await engine.executor.enqueue(await engine.connection(name, sends[0]?.job.envelope.tenant), sends, transaction)
  } catch (error) {
    for (const send of sends) send.result ??= toError(error)
  }
}
