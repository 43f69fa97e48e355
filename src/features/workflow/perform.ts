import type { Attempt } from '../../delivery/attempt.ts'
import { flattenError, storeError } from '../../model/stored-error.ts'
import { isBackendError } from '../../runtime/backend-error.ts'
import { toMs } from '../../support/clock.ts'
import { NonRetryableError, toError } from '../../support/errors.ts'
import type { Blame } from '../steps/blame.ts'
import { packResult } from '../steps/step.ts'
import { performCall, performCallMany } from './calls.ts'
import type { Started } from './entries.ts'
import type { Journal } from './journal.ts'
import type { Operation, StepOperation } from './operation.ts'
import { performReceive } from './receiving.ts'
import { Rejection } from './rejection.ts'
import { StepTry } from './step-try.ts'
import { beginWait } from './waits.ts'

/** One operation that is being started, or started again after a crash. */
export interface OperationContext {
  readonly attempt: Attempt
  readonly journal: Journal
  readonly blame: Blame
  /** The steps that are running. */
  readonly tries: Set<StepTry>
  readonly name: string
  readonly started: Started
  readonly isInsideStep: boolean
}

/** Does what an operation needs, up to its outcome or its wait. Resolves with false if it must go on in another worker. */
export async function perform(context: OperationContext, operation: Operation): Promise<boolean> {
  const { attempt, journal, name, started } = context
  if (operation.kind === 'callMany') return performCallMany(attempt, journal, name, started, operation)
  if (operation.kind === 'call') await performCall(journal, started, operation.job)
  else if ('work' in operation) await performStep(context, operation)
  else {
    const { until: time } = operation
    const until = started.until ?? (typeof time === 'number' ? started.startedAt + toMs(time) : +time)
    if (operation.kind === 'receive') await performReceive(journal, { ...started, until })
    else await beginWait(journal, { ...started, until }, operation.kind === 'waitFor' ? operation : undefined)
  }
  return true
}

async function performStep(context: OperationContext, step: StepOperation): Promise<void> {
  const { attempt, journal, blame, name, started, isInsideStep } = context
  const { cipher } = attempt.connection.engine
  // A cancel must know that it has to wait for this step.
  if (step.undo && journal.state.undos === undefined)
    await journal.commit((state) => ({ ...state, undos: state.undos ?? 0 }))
  const [ended] = await Promise.allSettled([runTry(context, step)])
  if (ended.status === 'fulfilled') {
    if (ended.value === undefined || step.kind === 'undo') return journal.finish(started, {})
    const { problem, ...packed } = packResult(name, ended.value)
    await journal.finish(started, { value: await cipher.sealLike(packed, attempt.envelope) })
    // This stops the whole run. Code that caught it would take it for an error of the step's work.
    if (problem) throw problem
    return
  }
  const thrown: unknown = ended.reason
  // Neither the queue's own trouble nor an abort is an outcome of the step.
  if (isBackendError(thrown) || (attempt.isAborted && !isInsideStep)) throw thrown
  // Only the outer step's error is stored, so that its next try runs this step again.
  if (isInsideStep) {
    blame.noteSeen(thrown, name, blame.sourceOf(thrown)?.next)
    throw new Rejection(thrown)
  }
  const wasActedOn = blame.sourceOf(thrown)?.next !== undefined || undefined
  const error = await storeError(cipher, flattenError(toError(thrown)), attempt.envelope)
  await journal.finish(started, { error, isFinal: thrown instanceof NonRetryableError || undefined, wasActedOn })
}

async function runTry({ attempt, tries, name }: OperationContext, step: StepOperation): Promise<unknown> {
  if (attempt.isAborted) throw attempt.signal.reason
  const running = new StepTry(attempt, name, step)
  tries.add(running)
  return running.run().finally(() => tries.delete(running))
}
