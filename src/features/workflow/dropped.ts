import { type Attempt, replayedBy } from '../../delivery/attempt.ts'
import { createJob, decrypt, readData } from '../../delivery/instantiate.ts'
import type { AnyJob, JobClass } from '../../model/job.ts'
import { RUNNING } from '../../model/running.ts'
import { isBackendError } from '../../runtime/backend-error.ts'
import type { Runner } from './runner.ts'

// An async function that has lost a race looks just like one whose `await` was forgotten. Only V8's promise hooks show
// that nobody has subscribed to the second. They slow every promise in the process, so they are on only for one replay.

const PENDING = Symbol('pending')

/**
 * Whether the workflow's code has a pending promise that it has never used, when it is about to get its last outcome.
 * The replay stops there, so that what follows that outcome runs only once. `settled` counts the outcomes of the real run.
 */
export async function dropsPromise(attempt: Attempt, runner: Runner, settled: number): Promise<boolean> {
  if (settled === 0) return false
  // A replay that takes another path proves nothing.
  const unused = await unusedPromises(attempt, runner, settled).catch((error: unknown) =>
    isBackendError(error) ? Promise.reject(error) : [],
  )
  const values = await Promise.all(unused.map((promise) => Promise.race([promise, PENDING]).catch(() => {})))
  return values.includes(PENDING)
}

async function unusedPromises(attempt: Attempt, runner: Runner, settled: number): Promise<Promise<unknown>[]> {
  const job = await buildAgain(attempt)
  const unused = new Set<Promise<unknown>>()
  const isAtLast = () => runner.settled === settled - 1 && runner.hasRequests
  const stop = process.getBuiltinModule('node:v8').promiseHooks.onInit((promise, parent) => {
    if (parent) unused.delete(parent)
    else if (replayedBy.get() === attempt) unused.add(promise)
  })
  attempt.isReplaying = true
  await runner.run(async () => job.handle(), isAtLast).finally(() => stop())
  // While a request is under way, a pending promise may belong to it and proves nothing.
  return isAtLast() && !attempt.isWaitingForBackend ? [...unused] : []
}

/** The first object may have changed its fields and its data, and the result may refer to them. */
async function buildAgain(attempt: Attempt): Promise<AnyJob> {
  const { context, connection, envelope } = attempt
  const Class = context.Class as JobClass
  const packed = await decrypt(context)
  const read = packed instanceof Error ? packed : await readData(Class, envelope.job, packed)
  if (read instanceof Error) throw read
  return Object.assign(await createJob(connection.engine, Class, read.data), { data: read.data, [RUNNING]: attempt })
}
