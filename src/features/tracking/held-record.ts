import type { Attempt } from '../../delivery/attempt.ts'
import { claimLifeMs } from '../../delivery/claim.ts'
import type { DeliveryContext, JobContext } from '../../delivery/job-context.ts'
import { mayBeRetriedByHand } from '../../delivery/job-context.ts'
import type { Payload } from '../../model/cipher.ts'
import { type Claim, type Conflict, DROP } from '../../model/claim.ts'
import type { Header } from '../../model/envelope.ts'
import type { JobState } from '../../model/job-state.ts'
import { CANCELLED, deferral, type FinalOutcome, type Outcome } from '../../model/outcome.ts'
import { flattenError, storeError, withCauses } from '../../model/stored-error.ts'
import { savingResult } from '../../runtime/backend-error.ts'
import { currentContext, within } from '../../runtime/context.ts'
import { isMetered } from '../../store/scan.ts'
import { repeat } from '../../support/clock.ts'
import { namedError } from '../../support/errors.ts'
import { randomToken } from '../../support/ids.ts'
import { inTurns } from '../../support/sharing.ts'
import { conflictWith } from './conflicts.ts'
import { RunningEntry } from './listing.ts'
import { ended, endedFromOutside, endingWith, withEndedAttempt, withHeader } from './state.ts'
import { changeState, readArchived, readState, type StoredState } from './store.ts'

export type Edit = (state: JobState) => JobState

/** At most how often a running job looks at its record for a cancel, and writes its progress. */
const HEARTBEAT_MS = 1000
/** Where reads are billed, the pause between two looks grows to a quarter of the time that the job has run. */
const LONGEST_PAUSE_MS = 5000
const MAX_ATTEMPT_MESSAGE = 500

const cancelledError = () => namedError('CancelledError', 'The job was cancelled.')

/** The record that a delivery holds. */
export const heldRecordOf = ({ claim }: JobContext): HeldRecord | undefined =>
  claim instanceof HeldRecord ? claim : undefined

/** A tracked job's record while this process runs the job. Each write checks the lease's token, and renews the lease. */
export class HeldRecord implements Claim {
  /** Called when the record has changed. */
  onChange: (() => void) | undefined
  /** Called each second. It resolves with true if the job waits for a change, which it should then see soon. */
  onHeartbeat: (() => Promise<boolean>) | undefined
  /** Changes the state that ends the run. `outcome` is undefined if the job has ended. */
  onRelease: (state: JobState, outcome: Outcome | undefined) => JobState = (state) => state
  readonly #job: DeliveryContext
  readonly #token: string
  readonly #stopHeartbeat: () => void
  readonly #runningEntry: RunningEntry
  #stored: StoredState | undefined
  #attempt: Attempt | undefined
  readonly #inTurn = inTurns()
  #unsavedProgress: Payload | undefined
  #progressAt = -Infinity
  #isReleased = false
  #beats = 0
  #beatsSinceLook = 0

  constructor(job: DeliveryContext, stored: StoredState, token: string) {
    this.#job = job
    this.#stored = stored
    this.#token = token
    this.#runningEntry = new RunningEntry(job.connection)
    const { clock, engine } = job.connection
    const context = currentContext()
    this.#stopHeartbeat = repeat(clock, HEARTBEAT_MS, () =>
      within(context, () => this.#beat()).catch(engine.events.report),
    )
  }

  /** Undefined once the record has been cancelled or taken over. */
  get state(): JobState | undefined {
    const state = this.#stored?.state
    return state?.lease?.token === this.#token ? state : undefined
  }

  /** Stops this attempt if the record is lost. */
  guard(attempt: Attempt): void {
    this.#attempt = attempt
    this.#stopIfLost()
  }

  /** Resolves with whether the record was still held. */
  commit(edit: Edit): Promise<boolean> {
    return this.#inTurn(async () => {
      const until = this.#job.connection.now() + claimLifeMs(this.#job)
      await this.#write((state) => ({ ...edit(state), lease: { token: this.#token, until } }))
      return this.state !== undefined
    })
  }

  /** Looks for a cancel now. */
  async refresh(): Promise<void> {
    this.#learn(await readState(this.#job.connection, this.#job.envelope.id))
  }

  /** Ends the job from within, as a cancel from outside would. */
  async cancel(outcome: FinalOutcome): Promise<void> {
    const { connection, envelope } = this.#job
    await this.#inTurn(() => this.#write((state) => endedFromOutside(state, outcome, connection.now(), envelope.copy)))
  }

  /** The first report is written at once. Those that follow within a second wait for the next write. */
  async reportProgress(progress: Payload): Promise<void> {
    this.#unsavedProgress = progress
    if (this.#job.connection.clock.now() - this.#progressAt >= HEARTBEAT_MS) await this.#saveProgress()
  }

  async end(outcome: FinalOutcome): Promise<Conflict | undefined> {
    const job = this.#job
    // `once` makes the record outlast every duplicate message, whatever `keepTracked` is.
    const envelope = job.Class?.runOnce ? { ...job.envelope, once: true as const } : job.envelope
    const state = await this.#release((held) => {
      const last = withHeader(this.onRelease(held, undefined), envelope)
      if (held.ending ? !held.undoing : held.undos && outcome.kind !== 'completed') return this.#toUndo(last, outcome)
      const final = held.ending ?? outcome
      const isClosed =
        final.kind === 'failed' && envelope.workflow && (held.undoing !== undefined || !mayBeRetriedByHand(job, final))
      // A job that was skipped before its code ran made no attempt.
      const current = final.kind === 'skipped' && !this.#attempt ? undefined : held.current
      return ended({ ...last, current, isClosed: isClosed || undefined }, final, job.connection.now(), envelope.copy)
    })
    return state?.outcome === outcome ? undefined : this.#conflict(state)
  }

  /** The steps are undone in a delivery of their own, so that it works alike after a throw, a timeout or a crash. */
  #toUndo(state: JobState, outcome: FinalOutcome): JobState {
    const { round = 0, hop = 0 } = state.envelope
    const copy = randomToken(this.#job.connection.clock)
    const next = { round: round + 1, hop: hop + 1, copy, nextAt: undefined, backendErrors: undefined }
    return {
      ...endingWith(state, outcome),
      status: 'delayed',
      lease: undefined,
      envelope: { ...state.envelope, ...next },
    }
  }

  async requeue(next: Header, outcome: Outcome): Promise<Conflict | undefined> {
    const job = this.#job
    const error = outcome.kind === 'retry' && outcome.error ? await this.#briefly(outcome.error) : undefined
    const state = await this.#release((held) => {
      const now = job.connection.now()
      const how = !error
        ? 'released'
        : outcome.kind === 'retry' && outcome.error?.name === 'TimeoutError'
          ? 'timed out'
          : 'failed'
      const spent = outcome.kind === 'retry' ? withEndedAttempt(held, { outcome: how, finishedAt: now, error }) : held
      // A job that a limit held back has not begun its attempt.
      const current = this.#attempt || held.run ? spent.current : undefined
      const waitingFor = job.heldBy === undefined ? undefined : { limit: job.heldBy }
      // A cancel that came during the run must not wait for a backoff before it undoes the steps.
      const header = held.ending && !held.undoing ? { ...next, nextAt: undefined } : next
      return this.onRelease(
        { ...withHeader(spent, header), status: 'delayed', lease: undefined, current, waitingFor },
        outcome,
      )
    })
    if (!state || state.envelope.copy !== next.copy) return this.#conflict(state)
    if (state.status === 'waiting') return DROP
    return state.envelope.nextAt === next.nextAt ? undefined : this.#conflict(state)
  }

  letLapse(): void {
    this.#isReleased = true
    this.#stopHeartbeat()
  }

  async #conflict(standing: JobState | undefined): Promise<Conflict> {
    const job = this.#job
    const { id } = job.envelope
    job.state = standing?.envelope.id === id ? standing : (await readArchived(job.connection, id))?.state
    return job.state ? conflictWith(job.state, job) : DROP
  }

  /** Twenty attempts must fit in a small item, so each keeps only the gist of its error. */
  #briefly(error: Error): Promise<Payload> {
    const whole = flattenError(error, 0)
    const brief = { name: whole.name, message: withCauses(whole).slice(0, MAX_ATTEMPT_MESSAGE) }
    return storeError(this.#job.connection.engine.cipher, brief, this.#job.envelope)
  }

  /** The lease is renewed until this write has landed, however long the backend makes it wait. */
  async #release(edit: Edit): Promise<JobState | undefined> {
    this.#isReleased = true
    await savingResult(() => this.#inTurn(() => this.#write(edit)))
    await this.#runningEntry.remove()
    return this.#stored?.state
  }

  async #write(edit: Edit): Promise<void> {
    const { connection, envelope } = this.#job
    const progress = this.#unsavedProgress
    const stored = await changeState(connection, envelope.id, this.#stored, (state) =>
      state?.lease?.token === this.#token ? edit({ ...state, progress: progress ?? state.progress }) : undefined,
    )
    if (this.#unsavedProgress === progress) this.#unsavedProgress = undefined
    this.#learn(stored)
  }

  #saveProgress(): Promise<unknown> {
    this.#progressAt = this.#job.connection.clock.now()
    return this.commit((state) => state)
  }

  async #beat(): Promise<void> {
    const { connection } = this.#job
    const lease = this.state?.lease
    if (!lease || this.#isReleased) return
    const isWaiting = await this.onHeartbeat?.()
    const pauseMs = Math.min(LONGEST_PAUSE_MS, (++this.#beats * HEARTBEAT_MS) / 4)
    const isLookDue = ++this.#beatsSinceLook * HEARTBEAT_MS >= pauseMs || isWaiting || !isMetered(connection)
    if (this.#unsavedProgress) await this.#saveProgress()
    else if (lease.until - connection.now() <= (2 * claimLifeMs(this.#job)) / 3) await this.commit((state) => state)
    else if (isLookDue) await this.refresh()
    const { state } = this
    if (state && !this.#isReleased && this.#runningEntry.isDue)
      await this.#inTurn(() => this.#runningEntry.write(state))
  }

  #learn(stored: StoredState | undefined): void {
    const known = this.#stored?.state
    this.#beatsSinceLook = 0
    if (stored && known && stored.state.envelope.id === known.envelope.id && stored.state.revision <= known.revision)
      return
    this.#stored = stored
    this.#job.state = stored?.state
    if (!this.#isReleased) this.#stopIfLost()
    this.onChange?.()
  }

  #stopIfLost(): void {
    const attempt = this.#attempt
    const { state } = this
    // A workflow with undos is only told to stop. It stores the results of its running steps first.
    if (state?.ending && !state.undoing) attempt?.abort(cancelledError())
    if (state) return
    const { status, envelope } = this.#stored?.state ?? {}
    // A later job can have the key only if this one has ended, which nothing but a cancel does to a running job.
    if (status === 'cancelled' || envelope?.id !== this.#job.envelope.id)
      attempt?.interrupt(CANCELLED, cancelledError())
    else attempt?.interrupt(deferral(0), namedError('InterruptedError', 'Another worker has taken the job over.'))
  }
}
