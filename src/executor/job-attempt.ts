import { Attempt } from '../delivery/attempt.ts'
import type { Adder } from '../features/batch/adding.ts'
import { loadBookkeeping } from '../features/batch/batch.ts'
import type { BatchEntries } from '../features/batch/entries.ts'
import { batchOf } from '../features/batch/member.ts'
import { logAbout } from '../features/output/writing.ts'
import { currentStep, errorForChoice } from '../features/steps/step.ts'
import { Steps } from '../features/steps/steps.ts'
import type { Operation } from '../features/workflow/operation.ts'
import type { WorkflowRun } from '../features/workflow/run.ts'
import type { BatchAddOptions } from '../model/batch.ts'
import { CANCELLED_WITH_CALL, type Outcome } from '../model/outcome.ts'
import { NonRetryableError } from '../support/errors.ts'
import { loadTracking, loadWorkflows } from './modules.ts'

const outsideHandle = (what: string) =>
  new NonRetryableError(`${what} was used outside handle(). A workflow's operations work only there.`)

/** An attempt, with the methods that features give to the running job. */
export class JobAttempt extends Attempt {
  /** Set while the code of a workflow runs. */
  workflow: WorkflowRun | undefined
  #steps: Steps | undefined
  #adder: Adder | undefined

  /** Inside a workflow's step, it also aborts when that step times out. */
  override get signal(): AbortSignal {
    return this.workflow?.signalOfStep() ?? super.signal
  }

  step(name: string, work: () => unknown): Promise<unknown> {
    this.#steps ??= new Steps(this)
    return this.#steps.begin(name, work)
  }

  /** Throws if `handle()` has returned without waiting for a step. */
  checkSteps(): void {
    const warning = this.#steps?.checkAwaited()
    if (warning) logAbout(this, 'warn', warning)
  }

  /** Keeps the job from being retried if it has run steps in answer to what it throws. */
  checkThrown(thrown: unknown): void {
    this.#steps?.checkThrown(thrown)
  }

  override choose(outcome: Outcome): void {
    const step = currentStep(this)
    if (step === undefined || outcome.kind === 'failed') super.choose(outcome)
    if (step !== undefined) throw errorForChoice(step, outcome)
  }

  batch(): Promise<unknown> {
    return batchOf(this)
  }

  async addToBatch(entries: BatchEntries, options: BatchAddOptions): Promise<void> {
    const { Adder } = await loadBookkeeping()
    this.#adder ??= new Adder(this)
    await this.#adder.add(entries, options)
  }

  operate(name: string, describe: () => Operation): Promise<unknown> {
    return this.workflow ? this.workflow.operate(name, describe) : Promise.reject(outsideHandle(`"${name}"`))
  }

  effect<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    return this.workflow ? (this.workflow.effect(name, work) as Promise<Result>) : work()
  }

  continueAsNew(data: unknown): object {
    if (this.workflow) return this.workflow.continueAsNew(data)
    throw outsideHandle('continueAsNew()')
  }

  async lookForCancel(): Promise<void> {
    const { context, connection, envelope } = this
    const record = (await loadTracking()).heldRecordOf(context)
    const [isAbandoned] = await Promise.all([
      envelope.tracking?.parent && (await loadWorkflows()).isAbandoned(connection, envelope),
      record?.refresh(),
    ])
    if (isAbandoned) await record?.cancel(CANCELLED_WITH_CALL)
  }
}
