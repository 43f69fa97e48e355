import type { Attempt } from '../../delivery/attempt.ts'
import type { JobState } from '../../model/job-state.ts'
import { CANCELLED, deferral, failure, type Outcome } from '../../model/outcome.ts'
import { flattenError, readError, reviveError } from '../../model/stored-error.ts'
import { fieldOf, NonRetryableError, toError } from '../../support/errors.ts'
import { logAbout } from '../output/writing.ts'
import { loadResults } from '../steps/results.ts'
import { currentStep } from '../steps/step.ts'
import { type HeldRecord, heldRecordOf } from '../tracking/held-record.ts'
import { abandonPending } from './closing.ts'
import { Continuation, prepareContinuation } from './continuing.ts'
import { runOf, withEntries, withRun } from './entries.ts'
import { hasNews, withInbox } from './inbox.ts'
import { Journal } from './journal.ts'
import type { Operation } from './operation.ts'
import { Operations } from './operations.ts'
import { type Halt, Runner } from './runner.ts'
import { currentTry } from './step-try.ts'
import { reportFailedUndos, undoSteps } from './undoing.ts'

type LastWrite = (state: JobState, outcome: Outcome | undefined) => JobState

const MAX_SHOWN_KEYS = 20

export async function prepareRun(attempt: Attempt): Promise<WorkflowRun> {
  const { context, envelope } = attempt
  const record = heldRecordOf(context)
  if (!record)
    throw new NonRetryableError(`${envelope.job} is a workflow, but its message is not that of a tracked job.`)
  const { state } = record
  if (!state) throw attempt.signal.reason
  const journal = await Journal.open(context, record, state)
  if (!state.undoing) await journal.voidUnseenFailures()
  // The class may have been an ordinary job when this one was dispatched, and have stored steps as such.
  const earlierSteps = envelope.stepped && !state.runNumber ? await loadResults(context) : new Map()
  return new WorkflowRun(attempt, record, journal, earlierSteps)
}

/** What one delivery does with a workflow: it runs the code, or undoes the steps, and decides the record's last write. */
export class WorkflowRun {
  readonly #attempt: Attempt
  readonly #journal: Journal
  readonly #earlierSteps: ReadonlyMap<string, unknown>
  #runner: Runner
  #operations: Operations
  #continuation: Continuation | undefined
  #lastWrite: LastWrite = (state) => state

  constructor(attempt: Attempt, record: HeldRecord, journal: Journal, earlierSteps: ReadonlyMap<string, unknown>) {
    this.#attempt = attempt
    this.#journal = journal
    this.#earlierSteps = earlierSteps
    this.#runner = new Runner(attempt, journal, { onlyReplays: journal.state.undoing !== undefined })
    this.#operations = new Operations(attempt, this.#runner)
    record.onChange = () => this.#runner.notify()
    record.onHeartbeat = async () => journal.log.pendingCount > 0 && !(await journal.takeArrivals())
    record.onRelease = (state, outcome) =>
      this.#lastWrite({ ...journal.amend(state), actedOnError: undefined }, outcome)
  }

  operate(name: string, describe: () => Operation): Promise<unknown> {
    // While the steps are undone, the workflow's own code goes no further.
    const isUndoing = this.#journal.state.undoing && !this.#runner.onlyReplays
    if (isUndoing && currentStep(this.#attempt) === undefined) return new Promise(() => {})
    return this.#operations.begin(name, () => {
      const operation = describe()
      const isDone = operation.kind === 'step' && this.#earlierSteps.has(name)
      return isDone ? { ...operation, work: () => this.#earlierSteps.get(name) } : operation
    })
  }

  continueAsNew(data: unknown): Continuation {
    this.#continuation = new Continuation(this.#attempt.context, data)
    return this.#continuation
  }

  signalOfStep(): AbortSignal | undefined {
    return currentTry(this.#attempt)?.signal
  }

  /** Resolves with what `handle()` returned, or with nothing if the workflow goes on in another delivery. */
  async run(): Promise<unknown> {
    const attempt = this.#attempt
    const { state } = this.#journal
    const handle = async () => attempt.job.handle()
    attempt.isReplaying = state.run !== undefined && (!state.runNumber || this.#journal.log.operationCount > 0)
    if (state.undoing) return this.#undo(handle)
    const halt = await this.#runner.run(handle)
    if (halt.status === 'rejected') return this.#fail(halt.reason)
    if (halt.status !== 'fulfilled') return this.#pause(halt)
    try {
      if (!attempt.choice) this.#checkReturn(halt.value)
    } catch (error) {
      return this.#fail(error)
    }
    return this.#finish(halt.value)
  }

  #checkReturn(value: unknown): void {
    const { job } = this.#attempt.envelope
    const warning = this.#operations.unawaited.check(job)
    if (warning) logAbout(this.#attempt, 'warn', warning)
    if (this.#continuation && this.#continuation !== value)
      throw new NonRetryableError(
        `${job} called continueAsNew(), but did not return it. Write: return this.continueAsNew(data)`,
      )
  }

  async #finish(value: unknown): Promise<unknown> {
    const attempt = this.#attempt
    const journal = this.#journal
    const { requests } = this.#runner
    // A `receive` that took a message as it lost a race gives it back.
    const unseen = requests.ready.find(({ entry }) => entry.message !== undefined)?.entry.message
    const giveBack = (state: JobState) => (unseen === undefined ? state : withInbox(state, { received: unseen }))
    if (requests.waiting.some(({ operation }) => operation.kind === 'step'))
      attempt.abort(new Error('The workflow has finished without this step.'))
    if (!(value instanceof Continuation) || attempt.choice) {
      await journal.flush({ isLast: true })
      this.#lastWrite = (state, outcome) => (outcome || attempt.choice ? state : giveBack(state))
      return value instanceof Continuation ? undefined : value
    }
    const toNextRun = await prepareContinuation(journal, value, giveBack(journal.state))
    // A cancel that came meanwhile needs the log, to undo its steps.
    this.#lastWrite = (state) => (state.ending ? state : toNextRun(giveBack(state)))
    attempt.leave(deferral(0))
    return undefined
  }

  /** Suspends the workflow, or sends it round again. It does so beneath the middleware, which then returns as usual. */
  async #pause({ status }: Halt): Promise<undefined> {
    const attempt = this.#attempt
    const journal = this.#journal
    await journal.flush()
    if (status === 'moved') return void attempt.leave(deferral(0))
    const { log } = journal
    const { requests, isReceiving } = this.#runner
    // The record's last write may be refused and decided again, so this must leave the log as it is.
    const hasOutcomes = (state: JobState) =>
      requests.ready.length > 0 || (runOf(state).tail ?? []).some((entry) => !entry.is && !log.find(entry))
    const soonest = log.pending.reduce((first, { until = Infinity }) => Math.min(first, until), Infinity)
    const suspension = deferral(soonest === Infinity ? 0 : Math.max(0, soonest - attempt.connection.now()) / 1000)
    const keys = requests.waiting.flatMap(({ operation }) => ('keys' in operation ? operation.keys : []))
    const notifications =
      keys.length > 0 && attempt.envelope.sealed === undefined ? keys.slice(0, MAX_SHOWN_KEYS) : undefined
    this.#lastWrite = (held, outcome) => {
      if (outcome !== suspension) return held
      const state = held.inbox ? withInbox(held, { isReceiving: isReceiving || undefined }) : held
      // What arrived meanwhile only changed the record, so the workflow must send itself round again.
      if (hasOutcomes(state) || hasNews(state) || (state.ending && !state.undoing))
        return { ...state, envelope: { ...state.envelope, nextAt: undefined } }
      return { ...state, status: 'waiting', waitingFor: notifications && { notifications } }
    }
    attempt.context.isSuspended = true
    return void attempt.leave(suspension)
  }

  /** Voids the operation whose error the code threw, so that a retry runs it again. */
  async #fail(thrown: unknown): Promise<never> {
    const attempt = this.#attempt
    const journal = this.#journal
    const { blame, requests, seen } = this.#runner
    const source = blame.sourceOf(thrown)
    if (!source) throw thrown
    const voiding = journal.voiding(await journal.opFor(source.name))
    const actedOnError = source.next !== undefined
    this.#lastWrite = (state, outcome) => {
      // To find the undos, a replay must take the same path, and so must get the same error.
      if (outcome?.kind === 'deferred' || state.ending || (!outcome && state.undos)) return state
      return { ...withRun(withEntries(state, [voiding]), { seen: requests.size > 0 ? seen : undefined }), actedOnError }
    }
    const error = toError(thrown)
    const { policy, number } = attempt
    if (actedOnError) {
      const wouldRetry = number < policy.tries && !(error instanceof NonRetryableError)
      attempt.choose(failure('threw', wouldRetry ? notRetried(error, source.next) : error))
    } else if (fieldOf(error, 'name') === 'TimeoutError' && policy.failOnTimeout)
      attempt.choose(failure('timed out', error))
    throw thrown
  }

  /** Replays the log without starting anything, which finds the undos, and then runs those as steps. */
  async #undo(handle: () => Promise<unknown>): Promise<undefined> {
    const attempt = this.#attempt
    const journal = this.#journal
    const { state, log } = journal
    if (!log.ended.some(({ entry }) => entry.kind === 'undo')) await abandonPending(attempt.context, state, log)
    const { undoable } = this.#operations
    if (state.undos) await this.#runner.run(handle, () => undoable.length >= (state.undos ?? 0))
    // The replayed code may have called `fail()` or `release()` again.
    attempt.choice = undefined
    this.#runner = new Runner(attempt, journal)
    this.#operations = new Operations(attempt, this.#runner)
    const halt = await this.#runner.run(() => undoSteps(attempt, this.#operations, undoable))
    if (halt.status === 'rejected') throw halt.reason
    if (halt.status !== 'fulfilled') return this.#pause(halt)
    if (state.undoing !== 'done') await reportFailedUndos(journal, undoable, halt.value as Map<string, unknown>)
    await journal.commit((last) => ({ ...last, undoing: 'done' }))
    const { ending = CANCELLED } = state
    if (ending.kind !== 'failed') return void attempt.leave(ending)
    const error = reviveError(await readError(attempt.connection.engine.cipher, ending.error, attempt.envelope))
    return void attempt.leave(failure(ending.reason, error))
  }
}

function notRetried(error: Error, next: string | undefined): Error {
  const stored = flattenError(error)
  const why = `It was not retried, because the workflow ran "${next}" after it saw this error. Use replay to start afresh, or retry with resume to go on anyway.`
  return reviveError({ ...stored, message: `${stored.message} (${why})` })
}
