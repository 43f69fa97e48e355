import type { Attempt } from '../../delivery/attempt.ts'
import type { JobContext } from '../../delivery/job-context.ts'
import type { Payload } from '../../model/cipher.ts'
import { failure } from '../../model/outcome.ts'
import { pack, unpack } from '../../model/values.ts'
import { keyOf, MESSAGE_LIFE_MS, type Partition } from '../../store/keys.ts'
import { scanWithinBudget } from '../../store/read-budget.ts'
import { fromValue, swapItem, toValue } from '../../store/records.ts'
import { deleteAll, scan } from '../../store/scan.ts'
import { digest } from '../../support/ids.ts'
import { take } from '../../support/streams.ts'
import { packResult } from './step.ts'

/** The name is inside the payload, so that it is sealed with the result and survives a change of keys. */
type FinishedStep = { name: string; result: unknown }

/** Results are kept under the job's id, so a retry by hand finds them too. */
const resultsOf = ({ envelope }: JobContext): Partition<Payload> => `steps/${envelope.id}`

const open = async ({ connection, envelope }: JobContext, payload: Payload) =>
  unpack(await connection.engine.cipher.open(payload, envelope)) as FinishedStep

export async function loadResults(job: JobContext): Promise<Map<string, unknown>> {
  const items = (await Array.fromAsync(scanWithinBudget(job.connection, resultsOf(job)))).flat()
  const steps = await Promise.all(items.map((item) => open(job, fromValue(item))))
  return new Map(steps.map(({ name, result }) => [name, result]))
}

/**
 * Resolves with the stored result. If two duplicate deliveries race, both continue with the one that was stored first.
 */
export async function saveResult(attempt: Attempt, name: string, result: unknown): Promise<unknown> {
  const { context: job, isAborted, connection, envelope } = attempt
  const { cipher, newId } = connection.engine
  const { problem, ...storable } = packResult(name, result)
  const packed = pack({ name, result: unpack(storable) }, `The result of the step "${name}"`)
  const key = keyOf(resultsOf(job), envelope.sealed ? await cipher.hmac(name) : digest(name))
  // A step that outlived its attempt may end after the job has, when nothing is left to remove its result.
  const ttlMs = isAborted ? MESSAGE_LIFE_MS : undefined
  const content = { value: toValue(await cipher.sealLike(packed, envelope)), version: newId(), ttlMs }
  const swap = await swapItem(connection, key, undefined, content)
  if (problem) {
    // The code must not take this for an error of the step's work.
    attempt.choose(failure('threw', problem))
    throw problem
  }
  return (await open(job, !swap.swapped && swap.current ? fromValue(swap.current) : packed)).result
}

/** Lets the results expire once no duplicate of the job can come any more. */
export async function expireResults(job: JobContext): Promise<void> {
  const { store, config } = job.connection
  const ttlMs = config.inline ? 1 : MESSAGE_LIFE_MS
  for await (const items of scan(store, [resultsOf(job)])) {
    await store.put(items.filter((item) => item.ttlMs === undefined).map((item) => ({ ...item, ttlMs })))
  }
}

export const deleteResults = (job: JobContext): Promise<void> => deleteAll(job.connection.store, resultsOf(job))

export const hasResults = async (job: JobContext): Promise<boolean> =>
  (await take(scan(job.connection.store, [resultsOf(job)], { limit: 1 }), 1)).length > 0
