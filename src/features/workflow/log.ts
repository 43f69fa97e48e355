import type { JobState } from '../../model/job-state.ts'
import { runIdOf } from '../../model/run-id.ts'
import type { OperationId } from '../../model/wake.ts'
import type { Connection } from '../../runtime/engine.ts'
import { type Ended, type LogEntry, type Pending, type Run, runOf } from './entries.ts'
import { readPages } from './pages.ts'

/** An outcome, and its place in the log. */
export interface Logged {
  readonly entry: Ended
  readonly place: number
}

export const keyOfOperation = ({ op, round = 0 }: OperationId): string => (round === 0 ? op : `${op}\n${round}`)

/** What the entries of one run say: which operations have ended, which still wait, and which round each is in. */
export class Log {
  readonly runId: string
  readonly entries: LogEntry[] = []
  /** Called with each outcome that is added from now on. */
  onEnded: ((logged: Logged) => void) | undefined
  readonly #ended = new Map<string, Logged>()
  readonly #pending = new Map<string, Pending>()
  readonly #rounds = new Map<string, number>()

  private constructor(runId: string) {
    this.runId = runId
  }

  static async read(connection: Connection, state: JobState): Promise<Log> {
    const log = new Log(runIdOf(state.envelope.id, state.runNumber))
    const run = runOf(state)
    for (const [op, round] of run.rounds ?? []) log.#rounds.set(op, round)
    for (const entry of await readPages(connection, log.runId, run.paged)) log.#add(entry)
    log.catchUp(run)
    for (const operation of run.pending ?? []) log.notePending(operation)
    return log
  }

  /** The outcomes, in the order of the log. */
  get ended(): Logged[] {
    return [...this.#ended.values()]
  }

  /** The operations that wait for something outside this process. */
  get pending(): Pending[] {
    return [...this.#pending.values()]
  }

  get pendingCount(): number {
    return this.#pending.size
  }

  get operationCount(): number {
    return this.#ended.size + this.#pending.size
  }

  find(id: OperationId): Logged | undefined {
    return this.#ended.get(keyOfOperation(id))
  }

  findPending(id: OperationId): Pending | undefined {
    return this.#pending.get(keyOfOperation(id))
  }

  /** Undefined in the first round, which keeps it out of the record. */
  roundOf(op: string): number | undefined {
    return this.#rounds.get(op)
  }

  /** Takes in the entries that the record has gained, from this process or from wake-ups. */
  catchUp({ paged = 0, tail = [] }: Run): void {
    for (let place = this.entries.length; place < paged + tail.length; place++)
      this.#add(tail[place - paged] as LogEntry)
  }

  notePending(change: OperationId & Partial<Pending>): void {
    const key = keyOfOperation(change)
    const ended = this.#ended.get(key)
    if (ended) this.#ended.set(key, { ...ended, entry: withStart(ended.entry, change) })
    else this.#pending.set(key, { ...this.#pending.get(key), ...change } as Pending)
  }

  #add(entry: LogEntry): void {
    const place = this.entries.push(entry) - 1
    const key = keyOfOperation(entry)
    if (entry.is === 'voided') this.#rounds.set(entry.op, Math.max(entry.round ?? 0, this.roundOf(entry.op) ?? 0))
    else if (entry.is === 'pending') this.notePending(withoutMark(entry))
    else if (!this.#ended.has(key)) {
      const pending = this.#pending.get(key)
      const logged = { entry: pending ? withStart(entry, pending) : entry, place }
      this.#pending.delete(key)
      this.#ended.set(key, logged)
      this.onEnded?.(logged)
    }
  }
}

const withoutMark = ({ is, ...rest }: LogEntry & { is: 'pending' }) => rest

/** A wake-up knows only when an operation ended, and not how it began. */
function withStart(entry: Ended, { children, atMost, isSent, ...start }: Partial<Pending>): Ended {
  const { startedAt = entry.startedAt } = start
  return { ...start, ...entry, startedAt, tookMs: Math.max(0, entry.startedAt + entry.tookMs - startedAt) }
}
