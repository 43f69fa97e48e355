import { type Attempt, replayedBy } from '../../delivery/attempt.ts'
import { isBackendError } from '../../runtime/backend-error.ts'
import { afterMicrotasks, nextTurn } from '../../support/clock.ts'
import { NonRetryableError } from '../../support/errors.ts'
import { Blame } from '../steps/blame.ts'
import { currentStep, hasTimeForStep } from '../steps/step.ts'
import { ChangingNames } from './changing-names.ts'
import { type Ended, runOf, type Started } from './entries.ts'
import { inboxOf } from './inbox.ts'
import type { Journal } from './journal.ts'
import { storeLabel } from './labels.ts'
import { isStep, type Operation, rootNameOf } from './operation.ts'
import { notAnArray, openMembers, openOutcome } from './outcomes.ts'
import { perform } from './perform.ts'
import { Rejection } from './rejection.ts'
import { type Identified, type Request, Requests } from './requests.ts'
import { type StepTry, timeoutMsOf } from './step-try.ts'

/** Why the code stopped. `waiting`: it can only wait. `moved`: it must go on in another delivery, at once. */
export type Halt = PromiseSettledResult<unknown> | { readonly status: 'waiting' | 'moved' }

const MAX_PENDING = 1000
const MAX_OPERATIONS = 50_000
/** A long replay lets other work have a turn after this many outcomes. */
const OUTCOMES_IN_A_TURN = 500

/**
 * Runs a workflow's code against its log. Outcomes are handed to the code one at a time, in the order of the log, and
 * the code gets as far as it can in between. So a race has the same winner in every run.
 */
export class Runner {
  readonly journal: Journal
  readonly requests: Requests
  readonly blame = new Blame()
  /** The code gets every outcome that it asks for, even after it has ended, and nothing new is started. */
  readonly onlyReplays: boolean
  /** How much of the log the code has seen. */
  seen = 0
  /** How many of its requests have been settled. */
  settled = 0
  readonly #attempt: Attempt
  readonly #reached: number
  readonly #names: ChangingNames
  readonly #tries = new Set<StepTry>()
  readonly #asked: Request[] = []
  #unstarted: Identified[] = []
  /** The `receive` that waits, and how the inbox stood when it last looked. */
  #receiving: { request: Identified; inbox: string } | undefined
  #ended: PromiseSettledResult<unknown> | undefined
  #failure: { error: unknown } | undefined
  #busy = 0
  #busySteps = 0
  /** The started operations that wait for something outside this process. */
  readonly #waits = new Set<Request>()
  /** How many reads of a `callMany`'s outcomes the code is waiting for. */
  #reading = 0
  #mustMove = false
  /** Time has passed since the record was last seen, in which the workflow may have been cancelled. */
  #isStale = false
  #hasChanged = false
  #wake: (() => void) | undefined

  constructor(attempt: Attempt, journal: Journal, { onlyReplays = false, reached = 0 } = {}) {
    this.#attempt = attempt
    this.journal = journal
    this.onlyReplays = onlyReplays
    this.requests = new Requests(journal.log)
    this.#names = new ChangingNames(journal)
    this.#reached = onlyReplays ? Infinity : reached
  }

  /** Whether the code waits for an operation. */
  get hasRequests(): boolean {
    return this.#asked.length + this.requests.size > 0
  }

  get isReceiving(): boolean {
    return this.#receiving !== undefined && this.requests.isWaiting(this.#receiving.request)
  }

  /** Tells the loop that it may have something to do. */
  readonly notify = (): void => {
    this.#hasChanged = true
    this.#wake?.()
    this.#wake = undefined
  }

  /** Asks for an operation's outcome. If the run is suspended, the promise never settles, so no `catch` can see that. */
  request(name: string, operation: Operation, refusal?: Error): Promise<unknown> {
    const isInsideStep = currentStep(this.#attempt) !== undefined
    const { promise, resolve, reject } = Promise.withResolvers<unknown>()
    this.#asked.push({ name, operation, isInsideStep, refusal, promise, resolve, reject })
    if (this.#wake) this.#isStale = true
    this.notify()
    return promise
  }

  /** Runs the code until it ends or can only wait, or until `isEnough` says so. It rejects if the backend fails. */
  async run(code: () => Promise<unknown>, isEnough = () => false): Promise<Halt> {
    const attempt = this.#attempt
    const { signal } = attempt
    const onAbort = () => {
      for (const running of this.#tries) running.abort(signal.reason)
      this.notify()
    }
    signal.addEventListener('abort', onAbort)
    void Promise.allSettled([replayedBy.run(attempt, code)]).then(([ended]) => {
      this.#ended = ended
      this.notify()
    })
    try {
      for (let count = 1; ; count++) {
        await (count % OUTCOMES_IN_A_TURN === 0 ? nextTurn(attempt.connection.clock) : afterMicrotasks())
        if (attempt.hasEnded) throw signal.reason
        const hasEnough = isEnough()
        // The run waits for open reads, because the code behind them would otherwise go on after it had stopped.
        if (hasEnough && this.#reading === 0) return { status: 'waiting' }
        this.#hasChanged = false
        const halt = (hasEnough || !(await this.#handOverNext())) && (await this.#goOn())
        if (halt) return halt
      }
    } finally {
      attempt.isReplaying = false
      for (const running of this.#tries) running.stopTimeout()
    }
  }

  /** Hands over the earliest outcome that has been asked for, and resolves with whether there was one. */
  async #handOverNext(): Promise<boolean> {
    const { journal } = this
    for (let asked = this.#asked.splice(0); asked.length > 0; asked = this.#asked.splice(0)) {
      for (const request of asked) {
        const rootName = rootNameOf(request.name)
        const op = journal.knownOp(request.name) ?? (await journal.opFor(request.name))
        const round = journal.log.roundOf(rootName === request.name ? op : await journal.opFor(rootName))
        const identified = Object.assign(request, { id: { op, round } })
        this.#names.noteAsked(op)
        if (this.requests.add(identified)) this.#unstarted.push(identified)
      }
    }
    journal.catchUp()
    // How long a read takes must not decide a race, so nothing is handed over in the meantime.
    if (this.#reading > 0) return false
    const isOver = !this.onlyReplays && (this.#ended || this.#failure || this.#attempt.isAborted)
    // A step that is still running may be waiting for a step inside it.
    const next = isOver ? this.requests.takeInner() : this.requests.takeEarliest()
    if (!next) return false
    const { request, entry, place } = next
    if (!isOver) this.seen = Math.max(this.seen, place + 1)
    if (!this.#hasKind(request, entry.kind)) return true
    const outcome = await openOutcome(journal, request.name, entry)
    if (place >= this.#reached) this.#attempt.isReplaying = false
    this.#waits.delete(request)
    this.settled++
    if (outcome.status === 'rejected') {
      this.blame.noteSeen(outcome.reason, rootNameOf(request.name), entry.wasActedOn ? 'other steps' : undefined)
      request.reject(outcome.reason)
    } else if (entry.kind !== 'callMany') request.resolve(outcome.value)
    else request.resolve(notAnArray({ [Symbol.asyncIterator]: () => this.#membersOf(request, entry) }))
    return true
  }

  /** With no outcome to hand over: starts what is new, or waits for a change, or resolves with why the run halts. */
  async #goOn(): Promise<Halt | undefined> {
    const attempt = this.#attempt
    await nextTurn(attempt.connection.clock)
    if (this.#hasChanged) return undefined
    if (this.#reading === 0 && (await this.#startNew())) return undefined
    const ended = this.#ended
    // The losers of a race do not keep the run open. But a workflow that has failed itself may have to undo them.
    const mayLeaveSteps = ended?.status === 'fulfilled' && !attempt.choice && !attempt.isAborted && !this.#failure
    if (this.#busy === (mayLeaveSteps ? this.#busySteps : 0)) {
      if (attempt.isAborted) return { status: 'moved' }
      if (this.#failure) throw this.#failure.error
      if (ended) return ended
      if (this.#mustMove) return { status: 'moved' }
      if (this.#reading === 0 && this.requests.size > 0) {
        // Code that awaits the queue itself, as in `await queue().findJob()`, is not waiting for its operations.
        if (attempt.isWaitingForBackend) return void (await attempt.backendCallsEnded())
        const hasMore = !this.onlyReplays && (await this.journal.takeArrivals())
        return hasMore || this.#hasChanged ? undefined : { status: 'waiting' }
      }
    }
    if (this.#hasChanged) return undefined
    const { promise, resolve } = Promise.withResolvers<void>()
    this.#wake = resolve
    await promise
    return undefined
  }

  /** Resolves with whether there was anything to start. */
  async #startNew(): Promise<boolean> {
    const attempt = this.#attempt
    const receiving = this.#receiving
    if (receiving && this.isReceiving && this.#busy === this.#busySteps && receiving.inbox !== this.#inboxNow()) {
      this.#receiving = undefined
      this.#unstarted.push(receiving.request)
    }
    if (this.#unstarted.length === 0) return false
    if (this.onlyReplays) return this.#repeatRefusals()
    let requests = this.#unstarted
    this.#unstarted = []
    if (this.#names.isInDoubt && !(await this.#hasSteadyNames(requests)))
      requests = requests.filter(({ isInsideStep }) => isInsideStep)
    const mayBeCancelled = (this.#isStale || attempt.envelope.tracking?.parent) && !this.journal.state.undoing
    this.#isStale = false
    // A cancel passes over a member that has no record yet, so one that begins with a wait must look for itself.
    const isNewMember = !this.journal.state.run && attempt.envelope.tracking?.parent?.index !== undefined
    if (mayBeCancelled && (isNewMember || requests.some(({ operation }) => isStep(operation))))
      await attempt.lookForCancel()
    for (const request of requests) if (this.requests.isWaiting(request)) this.#start(request)
    return true
  }

  /** If not, the run halts once its running steps have ended, to be replayed or to fail. The code cannot catch that. */
  async #hasSteadyNames(requests: readonly Identified[]): Promise<boolean> {
    if (this.#ended || this.#failure || this.#attempt.isAborted) return true
    try {
      if (await this.#names.mayStart(requests)) return true
      this.#mustMove = true
    } catch (error) {
      this.#failure ??= { error }
    }
    return false
  }

  /** A refusal is not in the log. A replay that is stuck at an operation which never began gets past it this way. */
  #repeatRefusals(): boolean {
    const refused = this.#unstarted.splice(0).filter((request) => {
      const pending = this.journal.log.findPending(request.id)
      return !isStep(request.operation) && (!pending || (pending.kind === 'callMany' && !pending.isSent))
    })
    for (const request of refused)
      this.#reject(request, request.refusal ?? new NonRetryableError(`"${request.name}" was refused.`))
    return refused.length > 0
  }

  #inboxNow(): string {
    const { accepted, rungAt } = inboxOf(this.journal.state)
    return `${accepted} ${rungAt}`
  }

  #start(request: Identified): void {
    const { id, operation, name, isInsideStep } = request
    const attempt = this.#attempt
    const { log } = this.journal
    const pending = log.findPending(id)
    if (attempt.isAborted || this.#failure) {
      if (isInsideStep) this.#reject(request, this.#failure?.error ?? attempt.signal.reason)
      return
    }
    // A run that has thrown starts nothing new. It does finish sending the children that it had started to send.
    if (this.#ended && !isInsideStep && (!pending?.children || this.#ended.status === 'fulfilled')) return
    if (pending && !this.#hasKind(request, pending.kind)) return
    if (!isStep(operation)) this.#waits.add(request)
    if (operation.kind === 'receive') this.#receiving = { request, inbox: this.#inboxNow() }
    else if (pending?.until !== undefined || pending?.isSent) return
    const refusal = pending ? undefined : (request.refusal ?? this.#pastLimit(name))
    if (refusal) this.#reject(request, refusal)
    else if (isStep(operation) && !isInsideStep && !hasTimeForStep(attempt, timeoutMsOf(attempt, operation)))
      this.#mustMove = true
    else void this.#perform(request, pending)
  }

  async #perform(request: Identified, pending: Started | undefined): Promise<void> {
    const { name, operation, isInsideStep } = request
    const { journal, blame } = this
    const steps = Number(isStep(operation))
    this.#busy++
    this.#busySteps += steps
    try {
      const started = pending ?? (await this.#describeStart(request))
      const context = { attempt: this.#attempt, journal, blame, tries: this.#tries, name, started, isInsideStep }
      if (!(await perform(context, operation))) this.#mustMove = true
    } catch (error) {
      if (error instanceof Rejection) this.#reject(request, error.cause)
      else {
        this.#failure ??= { error }
        if (isInsideStep) this.#reject(request, error)
      }
    } finally {
      this.#busy--
      this.#busySteps -= steps
      this.notify()
    }
  }

  async #describeStart({ id, name, operation }: Identified): Promise<Started> {
    const { connection, envelope } = this.#attempt
    const { engine } = connection
    const { state } = this.journal
    const keys = 'keys' in operation ? operation.keys : undefined
    const isNewVersion = state.run && engine.appVersion !== runOf(state).appVersion
    return {
      ...id,
      kind: operation.kind,
      startedAt: connection.now(),
      ...(await storeLabel(engine, envelope, { name, keys })),
      hasUndo: isStep(operation) && operation.undo ? true : undefined,
      appVersion: isNewVersion ? (engine.appVersion ?? '') : undefined,
    }
  }

  #pastLimit(name: string): Error | undefined {
    if (this.#waits.size > MAX_PENDING) {
      return new NonRetryableError(
        `A workflow can wait for 1,000 things at once, and "${name}" is one more. For many jobs, use callMany(). The losers of a race count too, so give them short timeouts.`,
      )
    }
    if (this.journal.log.operationCount + this.#busy < MAX_OPERATIONS || this.journal.state.undoing) return undefined
    return new NonRetryableError(
      `A run can have 50,000 operations, and "${name}" is one more. Return this.continueAsNew(data) to go on with an empty log.`,
    )
  }

  async *#membersOf({ name }: Request, entry: Ended): AsyncGenerator<PromiseSettledResult<unknown>> {
    const outcomes = openMembers(this.journal, entry)
    for (;;) {
      const { value: outcome } = await this.#read(outcomes.next())
      if (!outcome) return
      if (outcome.status === 'rejected') this.blame.noteMemberSeen(outcome.reason, name)
      yield outcome
    }
  }

  /** If the backend fails, the run stops here. Code that caught that error could take a path that no replay takes. */
  async #read<Value>(reading: Promise<Value>): Promise<Value> {
    this.#reading++
    const [read] = await Promise.allSettled([reading])
    this.notify()
    if (read.status === 'rejected' && isBackendError(read.reason) && currentStep(this.#attempt) === undefined) {
      this.#failure ??= { error: read.reason }
      return new Promise(() => {})
    }
    this.#reading--
    return reading
  }

  #hasKind(request: Identified, kind: Ended['kind']): boolean {
    if (request.operation.kind === kind) return true
    const message = `"${request.name}" was a ${kind} when this workflow began, and is now a ${request.operation.kind}. Give the new operation a new name.`
    this.#reject(request, new NonRetryableError(message))
    return false
  }

  #reject(request: Identified, error: unknown): void {
    this.requests.remove(request)
    this.#waits.delete(request)
    this.settled++
    request.reject(error)
    this.notify()
  }
}
