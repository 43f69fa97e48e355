import type { Attempt } from '../../delivery/attempt.ts'
import type { JobState } from '../../model/job-state.ts'
import { CANCELLED, deferral, failure, type Outcome } from '../../model/outcome.ts'
import { readError, reviveError } from '../../model/stored-error.ts'
import { fieldOf, NonRetryableError, toError } from '../../support/errors.ts'
import { logAbout } from '../output/writing.ts'
import { failWithoutRetry } from '../steps/blame.ts'
import { loadResults } from '../steps/results.ts'
import { currentStep } from '../steps/step.ts'
import { type HeldRecord, heldRecordOf } from '../tracking/held-record.ts'
import { abandonPending } from './closing.ts'
import { Continuation, prepareContinuation } from './continuing.ts'
import { dropsPromise } from './dropped.ts'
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
  return new WorkflowRun(attempt, record, journal, { earlierSteps, threwAfter: runOf(state).threwAfter })
}

/** What earlier deliveries have left, beside the log. */
interface Past {
  readonly earlierSteps: ReadonlyMap<string, unknown>
  readonly threwAfter: number | undefined
}

/** What one delivery does with a workflow: it runs the code, or undoes the steps, and decides the record's last write. */
export class WorkflowRun {
  readonly #attempt: Attempt
  readonly #journal: Journal
  readonly #past: Past
  #runner: Runner
  #operations: Operations
  #continuation: Continuation | undefined
  #lastWrite: LastWrite = (state) => state

  constructor(attempt: Attempt, record: HeldRecord, journal: Journal, past: Past) {
    this.#attempt = attempt
    this.#journal = journal
    this.#past = past
    const reached = past.threwAfter === undefined ? runOf(journal.state).reached : past.threwAfter - 1
    this.#runner = new Runner(attempt, journal, { onlyReplays: journal.state.undoing !== undefined, reached })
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
      const isDone = operation.kind === 'step' && this.#past.earlierSteps.has(name)
      return isDone ? { ...operation, work: () => this.#past.earlierSteps.get(name) } : operation
    })
  }

  /** Runs an effect that the code has outside its steps as a step of its own. */
  effect(name: string, work: () => unknown): Promise<unknown> {
    return this.operate(this.#operations.numbered(name), () => ({ kind: 'step', work }))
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
    if (this.#past.threwAfter === 0) attempt.isReplaying = false
    if (this.#past.threwAfter !== undefined) attempt.output?.beginRetry?.()
    const halt = await this.#runner.run(handle)
    if (halt.status === 'rejected') return this.#fail(halt.reason)
    if (halt.status !== 'fulfilled') return this.#pause(halt)
    try {
      if (!attempt.choice) await this.#checkReturn(halt.value)
    } catch (error) {
      return this.#fail(error)
    }
    return this.#finish(halt.value)
  }

  async #checkReturn(value: unknown): Promise<void> {
    const { job } = this.#attempt.envelope
    const { unawaited } = this.#operations
    const warning = unawaited.check(job)
    if (unawaited.isInDoubt && (await this.#dropsPromise())) throw unawaited.errorForDoubted(job)
    if (warning) logAbout(this.#attempt, 'warn', warning)
    if (this.#continuation && this.#continuation !== value)
      throw new NonRetryableError(
        `${job} called continueAsNew(), but did not return it. Write: return this.continueAsNew(data)`,
      )
  }

  /** Replays the code on the side, and then puts back what its real run has left. */
  async #dropsPromise(): Promise<boolean> {
    const attempt = this.#attempt
    const [runner, operations, continuation] = [this.#runner, this.#operations, this.#continuation]
    this.#runner = new Runner(attempt, this.#journal, { onlyReplays: true })
    this.#operations = new Operations(attempt, this.#runner)
    try {
      return await dropsPromise(attempt, this.#runner, runner.settled)
    } finally {
      this.#runner = runner
      this.#operations = operations
      this.#continuation = continuation
      attempt.choice = undefined
    }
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
    this.#lastWrite = (state) => withRun(state, { threwAfter: seen })
    if (!source) throw thrown
    const voiding = journal.voiding(await journal.opFor(source.name))
    const actedOnError = source.next !== undefined
    this.#lastWrite = (state, outcome) => {
      // To find the undos, a replay must take the same path, and so must get the same error.
      if (outcome?.kind === 'deferred' || state.ending || (!outcome && state.undos)) return state
      const run = { seen: requests.size > 0 ? seen : undefined, threwAfter: seen }
      return { ...withRun(withEntries(state, [voiding]), run), actedOnError }
    }
    const error = toError(thrown)
    if (source.next !== undefined) failWithoutRetry(attempt, error, source.next)
    else if (fieldOf(error, 'name') === 'TimeoutError' && attempt.policy.failOnTimeout)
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
