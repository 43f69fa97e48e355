import { readOwnState } from '../../features/tracking/store.ts'
import type { Owner } from '../../model/cipher.ts'
import type { JobState } from '../../model/job-state.ts'
import { type FinalOutcome, missingResultError, skipError } from '../../model/outcome.ts'
import { readError, reviveError } from '../../model/stored-error.ts'
import { unpack } from '../../model/values.ts'
import { within } from '../../runtime/context.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { sleep, toMs } from '../../support/clock.ts'
import { namedError } from '../../support/errors.ts'
import { memoizePer } from '../../support/memoize.ts'
import { check, checkOptions, is, rule } from '../../support/options.ts'
import { findJob, findState, noSuchJob } from './find.ts'

export interface ResultOptions {
  /** Seconds to wait. Default: no limit. */
  timeout?: number | undefined
  signal?: AbortSignal | undefined
}

type Listener = (state: JobState | undefined) => void

const POLL_MS = 200
const idRule = rule('the id that dispatch() resolves with, or that findJob(Class, key) finds', is.text.test)

/** Those who wait, by the job's id. One loop reads all their records together. */
const listenersOn = memoizePer((_: Connection) => ({ byId: new Map<string, Set<Listener>>(), isPolling: false }))

/** Resolves with what the job's `handle()` returned, once it has. */
export async function resultOfJob(engine: Engine, id: string, options: ResultOptions): Promise<unknown> {
  check('The first argument of result()', id, idRule)
  checkOptions('result()', options, { timeout: is.seconds, signal: is.abortSignal })
  options.signal?.throwIfAborted()
  const found = await findState(engine, [id])
  if (!found) {
    const { error } = (await findJob(engine, [id])) ?? {}
    if (error) throw reviveError(error)
    throw noSuchJob(engine, id)
  }
  const { connection, state } = found
  const outcome = state.outcome ?? (await waitForEnd(connection, state.envelope, options))
  return returnedValue(connection, outcome, state.envelope)
}

async function returnedValue({ engine: { cipher } }: Connection, outcome: FinalOutcome, job: Owner): Promise<unknown> {
  if (outcome.kind === 'failed') throw reviveError(await readError(cipher, outcome.error, job))
  if (outcome.kind === 'skipped') throw skipError(job, outcome.reason)
  if (!outcome.result) return undefined
  const value = unpack(await cipher.open(outcome.result, job))
  if (outcome.result.isMissing) throw missingResultError(String(value))
  return value
}

function waitForEnd(
  connection: Connection,
  { id, job }: Owner,
  { timeout, signal }: ResultOptions,
): Promise<FinalOutcome> {
  const { clock, engine } = connection
  const { promise, resolve, reject } = Promise.withResolvers<FinalOutcome>()
  const listener: Listener = (state) => {
    if (state?.envelope.id !== id) reject(new Error(`The record of ${job} ${id} has expired. Raise keepTracked.`))
    else if (state.outcome) resolve(state.outcome)
  }
  const onAbort = () => reject(signal?.reason)
  const onClose = () => reject(new Error(`The manager was closed before ${job} ${id} had ended.`))
  const onTimeout = () =>
    reject(namedError('TimeoutError', `${job} ${id} did not end within ${timeout} s. It goes on.`))
  const cancelTimer = timeout === undefined ? undefined : clock.after(toMs(timeout), onTimeout)
  if (signal?.aborted) onAbort()
  signal?.addEventListener('abort', onAbort)
  engine.closers.add(onClose)

  const { byId } = listenersOn(connection)
  const listeners = (byId.get(id) ?? new Set()).add(listener)
  byId.set(id, listeners)
  void within({}, () => poll(connection))
  return promise.finally(() => {
    cancelTimer?.()
    signal?.removeEventListener('abort', onAbort)
    engine.closers.delete(onClose)
    listeners.delete(listener)
    if (listeners.size === 0) byId.delete(id)
  })
}

async function poll(connection: Connection): Promise<void> {
  const waiting = listenersOn(connection)
  if (waiting.isPolling) return
  waiting.isPolling = true
  const tell = async ([id, listeners]: [string, Set<Listener>]) => {
    const stored = await readOwnState(connection, id)
    for (const listener of listeners) listener(stored?.state)
  }
  while (waiting.byId.size > 0) {
    await sleep(connection.clock, POLL_MS)
    await Promise.all(Array.from(waiting.byId, tell)).catch(connection.engine.events.report)
  }
  waiting.isPolling = false
}
