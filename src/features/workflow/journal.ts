import type { JobContext } from '../../delivery/job-context.ts'
import type { JobState } from '../../model/job-state.ts'
import type { OperationId, OperationResult } from '../../model/wake.ts'
import { savingResult } from '../../runtime/backend-error.ts'
import { fromValue } from '../../store/records.ts'
import { inTurns } from '../../support/sharing.ts'
import type { Edit, HeldRecord } from '../tracking/held-record.ts'
import { readArrivals } from './arrivals.ts'
import {
  type Ended,
  hasFailed,
  type LogEntry,
  type Pending,
  runOf,
  type Started,
  withEntries,
  withOutcome,
  withPending,
  withRun,
} from './entries.ts'
import { withInbox } from './inbox.ts'
import { readLabel } from './labels.ts'
import { keyOfOperation, Log } from './log.ts'
import { rootNameOf } from './operation.ts'
import { needsPage, storeIfLarge, withContent, withPagesUpTo, writePages } from './pages.ts'

/** More changes than this go into several writes, so that the record stays small however many steps end at once. */
const EDITS_AT_ONCE = 200

/** Writes a workflow's log while this process runs it. */
export class Journal {
  readonly job: JobContext
  readonly log: Log
  /** The timer of a `receive` that has been sent. It is stored with the next write. */
  alarmAt: number | undefined
  readonly #record: HeldRecord
  /** For an encrypted workflow, the `op` that each name was stored under. */
  readonly #ops = new Map<string, string>()
  readonly #contents = new Map<string, Promise<OperationResult>>()
  /** Waits that have started. They are stored with the record's next write, so that they need none of their own. */
  readonly #unsaved = new Map<string, { whole: Pending; change: OperationId & Partial<Pending> }>()
  #state: JobState
  #pagedUpTo: number
  readonly #inTurn = inTurns()
  #nextWrite: { edits: Edit[]; done: Promise<void> } | undefined

  private constructor(job: JobContext, record: HeldRecord, state: JobState, log: Log) {
    this.job = job
    this.log = log
    this.#record = record
    this.#state = state
    this.#pagedUpTo = runOf(state).paged ?? 0
  }

  static async open(job: JobContext, record: HeldRecord, state: JobState): Promise<Journal> {
    const journal = new Journal(job, record, state, await Log.read(job.connection, state))
    const { log } = journal
    const ended = log.ended.map(({ entry }) => entry)
    // The replay needs these one by one, but they are read together.
    for (const entry of ended) if (entry.stored) journal.contentOf(entry).catch(() => {})
    if (job.envelope.sealed === undefined) return journal
    for (const started of [...ended, ...log.pending])
      if (started.label) journal.#ops.set(await journal.nameOf(started), started.op)
    return journal
  }

  /** The record as this process last held it. */
  get state(): JobState {
    this.#state = this.#record.state ?? this.#state
    return this.#state
  }

  catchUp(): void {
    this.log.catchUp(runOf(this.state))
  }

  /** The `op` of a name, if that needs no hashing. */
  knownOp(name: string): string | undefined {
    return this.job.envelope.sealed === undefined ? name : this.#ops.get(name)
  }

  async opFor(name: string): Promise<string> {
    const { connection } = this.job
    return this.knownOp(name) ?? (await connection.engine.cipher.hmac(`${this.log.runId} ${name}`)).slice(0, 22)
  }

  async nameOf(started: Started): Promise<string> {
    return (await readLabel(this.job.connection.engine, this.job.envelope, started)).name
  }

  contentOf(entry: Ended): Promise<OperationResult> {
    const key = keyOfOperation(entry)
    const content = this.#contents.get(key) ?? withContent(this.job.connection, this.log.runId, entry, true)
    if (entry.stored) this.#contents.set(key, content)
    return content
  }

  /** Stores an outcome, together with any other change. The workflow's code sees it only afterwards, through the log. */
  finish(started: Started, result: OperationResult, also: Edit = (state) => state): Promise<void> {
    const { connection } = this.job
    const now = connection.now()
    return savingResult(async () => {
      const brief = await storeIfLarge(connection, this.log.runId, result)
      if (brief !== result) this.#contents.set(keyOfOperation(started), Promise.resolve(result))
      await this.commit((state) => (this.log.find(started) ? state : also(withOutcome(state, started, brief, now))))
    })
  }

  /** Notes an operation that waits, or how far its sending has come. */
  noteWaiting(started: Pending, progress?: Partial<Pending>): void {
    const key = keyOfOperation(started)
    const whole = { ...started, ...progress }
    const isStored = progress && this.log.findPending(started) && !this.#unsaved.has(key)
    this.#unsaved.set(key, { whole, change: isStored ? { op: whole.op, round: whole.round, ...progress } : whole })
    this.log.notePending(whole)
  }

  /** Moves outcomes that have arrived as items into the log. Resolves with whether there were any. */
  async takeArrivals(): Promise<boolean> {
    if (!runOf(this.state).isWide) return false
    const { connection } = this.job
    const items = await readArrivals(connection, this.log.runId, EDITS_AT_ONCE)
    if (items.length === 0) return false
    const entries = items.map(fromValue)
    await this.commit((state) =>
      withEntries(
        state,
        entries.filter((entry) => !this.log.find(entry)),
      ),
    )
    for (const entry of entries) if (entry.stored) this.contentOf(entry).catch(() => {})
    await connection.store.delete(items)
    return true
  }

  /**
   * Operations that run side by side often fail together, and the code throws at the first of them. A retry runs all
   * of them again, instead of failing once for each.
   */
  async voidUnseenFailures(): Promise<void> {
    const { seen } = runOf(this.state)
    if (seen === undefined) return
    while (await this.takeArrivals());
    const ops = new Set<string>()
    for (const { entry, place } of this.log.ended) {
      if (place < seen || !hasFailed(entry)) continue
      const op = await this.opFor(rootNameOf(await this.nameOf(entry)))
      if (entry.round === this.log.roundOf(op)) ops.add(op)
    }
    const voided = Array.from(ops, (op) => this.voiding(op))
    await this.commit((state) =>
      runOf(state).seen === undefined ? state : withRun(withEntries(state, voided), { seen: undefined }),
    )
  }

  /** The entry that starts a new round of an operation, so that it runs again. */
  voiding(op: string): LogEntry {
    return { is: 'voided', op, round: (this.log.roundOf(op) ?? 0) + 1 }
  }

  /** Call this before the delivery's last write, so that the record is small after it. `isLast` is for the run's end. */
  async flush({ isLast = false } = {}): Promise<void> {
    if (this.#unsaved.size > 1 && runOf(this.amend(this.state)).isWide) await this.commit()
    await this.#inTurn(() => this.#writePages(!isLast))
  }

  /** What every write of the record does besides its own change. */
  amend(state: JobState): JobState {
    const unsaved = [...this.#unsaved.values()].filter(({ whole }) => !this.log.find(whole))
    const next = withPending(withPagesUpTo(state, this.#pagedUpTo), unsaved)
    const appVersion = state.run ? runOf(state).appVersion : this.job.connection.engine.appVersion
    const { alarmAt } = this
    const amended = withRun(next, { appVersion, reached: this.log.entries.length || undefined, threwAfter: undefined })
    return alarmAt === undefined ? amended : withInbox(amended, { alarmAt })
  }

  /** Changes that wait for the same write share it. */
  commit(edit: Edit = (state) => state): Promise<void> {
    if (!this.#nextWrite || this.#nextWrite.edits.length >= EDITS_AT_ONCE) {
      const edits: Edit[] = []
      this.#nextWrite = { edits, done: this.#inTurn(() => this.#write(edits)) }
    }
    this.#nextWrite.edits.push(edit)
    return this.#nextWrite.done
  }

  async #write(edits: Edit[]): Promise<void> {
    await this.#writePages(true)
    if (this.#nextWrite?.edits === edits) this.#nextWrite = undefined
    const saved = [...this.#unsaved]
    const isHeld = await this.#record.commit((state) => edits.reduce((next, edit) => edit(next), this.amend(state)))
    if (!isHeld) throw new Error('The workflow was cancelled, or another worker has taken it over.')
    for (const [key, wait] of saved) if (this.#unsaved.get(key) === wait) this.#unsaved.delete(key)
    this.catchUp()
  }

  async #writePages(willGrow: boolean): Promise<void> {
    const { job, log } = this
    this.catchUp()
    const entries = log.entries.slice(this.#pagedUpTo)
    if (entries.length === 0 || !needsPage(job.connection, this.amend(this.state), willGrow)) return
    await writePages(job.connection, log.runId, this.#pagedUpTo, entries)
    this.#pagedUpTo += entries.length
  }
}
