import { sendOrParkOne } from '../delivery/send.ts'
import { CATCH_UP_JOB, type Task, type TickContext } from '../delivery/task.ts'
import type { Envelope } from '../model/envelope.ts'
import type { Connection } from '../runtime/engine.ts'
import { Lease } from '../store/lease.ts'
import { read, toValue } from '../store/records.ts'
import { sleep } from '../support/clock.ts'
import { numbers } from '../support/collections.ts'
import { type BacklogNote, backlogKey } from '../telemetry/backlog.ts'

const PAGES_AT_ONCE = 20
/** It is short, so that the next tick can wait out the lease of a process that has died. */
const LEASE_MS = 3000
const LOCKED_OUT_WAIT_MS = 20_000
/** A queue that is paused or full holds the job back. It gets another only this often, in case the first was cleared. */
const RESEND_MS = 15 * 60_000
/** Each tick renews or deletes a note, unless no release that runs knows its task. */
const NOTE_KEPT_MS = 86_400_000

export interface RunContext extends TickContext {
  /** Aborts when the process is asked to stop. `signal` then aborts too. */
  readonly stopping: AbortSignal | undefined
}

interface RunOptions extends RunContext {
  readonly connection: Connection
  /** True in a tick, and false in the job that catches up. */
  readonly isTick: boolean
}

const putNote = ({ store }: Connection, note: BacklogNote) =>
  store.put([{ ...backlogKey(note), value: toValue(note), version: 'behind', ttlMs: NOTE_KEPT_MS }])

/** Has the next tick work on a shard that its task does not list. */
export const leaveToTick = (connection: Connection, name: Pick<BacklogNote, 'task' | 'shard'>): Promise<void> =>
  putNote(connection, { ...name, cursor: undefined, dueAt: connection.now(), sentAt: 0 })

/** One process's work on one shard of a task, from where the last one stopped. */
export class ShardRun {
  readonly #task: Task
  readonly #name: { task: string; shard: string }
  readonly #options: RunOptions
  #note: BacklogNote | undefined
  #cursor: string | undefined
  #dueAt: number
  /**
   * Set if a tick began in the middle of the shard. At the end it starts again, so that the first part is not left out.
   */
  #wrapsAround = false
  #isUnfinished = false
  #isLockedOut = false
  #lease: Lease | undefined

  constructor(task: Task, shard: string, note: BacklogNote | undefined, options: RunOptions) {
    this.#task = task
    this.#name = { task: task.name, shard }
    this.#options = options
    this.#note = note
    this.#dueAt = options.connection.now()
  }

  /** Does one page. Resolves with whether there is more for this process to do. */
  async takeTurn(): Promise<boolean> {
    const { connection, signal, guard } = this.#options
    const turn = () => ({ connection, signal, guard, shard: this.#name.shard, cursor: this.#cursor })
    const needsLease = this.#isUnfinished || this.#note || (await this.#task.hasWork?.(turn()))
    if (needsLease === false) return false
    this.#isUnfinished = false
    if (needsLease && !(await this.#hold())) return false
    const rest = await this.#task.work(turn())
    this.#cursor = rest?.cursor
    this.#dueAt = rest ? (rest.dueAt ?? this.#dueAt) : connection.now()
    this.#isUnfinished = rest !== undefined || this.#wrapsAround
    if (!rest) this.#wrapsAround = false
    if (!this.#isUnfinished && this.#note) await connection.store.delete([backlogKey(this.#name)])
    return this.#isUnfinished
  }

  /** Leaves the shard. If work is left, it notes where, and sends a job to go on from there. */
  async end(): Promise<void> {
    const { connection, isTick, stopping } = this.#options
    // The job must not be lost to a tick that happens to hold the lease, since that tick sends no other.
    if (this.#isLockedOut && !isTick) return this.#sendCatchUp(LOCKED_OUT_WAIT_MS)
    const now = connection.now()
    const { sentAt = 0 } = this.#note ?? {}
    // A tick whose worker stops has not fallen behind, and the next tick goes on.
    const mustSend = this.#isUnfinished && (!isTick || (now - sentAt > RESEND_MS && !stopping?.aborted))
    const note = { ...this.#name, cursor: this.#cursor, dueAt: this.#dueAt, sentAt: mustSend ? now : sentAt }
    const mustNote = this.#isUnfinished && (mustSend || this.#note || this.#cursor !== undefined)
    try {
      if (mustNote) await putNote(connection, note)
    } finally {
      await this.#lease?.release()
    }
    if (mustSend) await this.#sendCatchUp(0)
  }

  /** Takes or renews the lease. It only avoids doing work twice, so nothing is lost if it lapses. */
  async #hold(): Promise<boolean> {
    const { connection, signal, isTick } = this.#options
    const earlier = this.#lease
    earlier?.letLapse()
    const take = () =>
      Lease.take(connection, { partition: `maintaining/${backlogKey(this.#name).sort}` }, LEASE_MS, earlier?.token)
    let lease = await take()
    if (!(lease instanceof Lease) && !earlier) {
      await sleep(connection.clock, (lease.ttlMs ?? LEASE_MS) + 10, signal)
      lease = await take()
    }
    this.#lease = lease instanceof Lease ? lease.keepAlive() : undefined
    this.#isLockedOut = !this.#lease
    if (this.#isLockedOut) return false
    if (earlier || !this.#note) return true
    // Whoever held the lease before may have gone further since the note was read.
    this.#note = await read(connection, backlogKey(this.#name))
    this.#cursor = this.#note?.cursor
    this.#dueAt = this.#note?.dueAt ?? this.#dueAt
    this.#wrapsAround = isTick && this.#cursor !== undefined
    return true
  }

  #sendCatchUp(delayMs: number): Promise<void> {
    const { connection } = this.#options
    const { engine, tenant, transport, defaultQueue: queue } = connection
    const envelope: Envelope = {
      v: 1,
      id: engine.newId(),
      job: CATCH_UP_JOB,
      dueAt: connection.now() + delayMs,
      data: this.#name,
      tenant,
      ...(transport.capabilities(queue).ordered ? { group: backlogKey(this.#name).sort } : { priority: 'high' }),
    }
    return sendOrParkOne(connection, { envelope, queue, delayMs })
  }
}

/** Gives each shard a page in turn, until all have caught up or the time is up. Each gets at least one turn. */
export async function takeTurns(runs: readonly ShardRun[], { signal, guard }: TickContext): Promise<void> {
  const waiting = [...runs]
  const serve = async () => {
    for (let run = waiting.shift(); run; run = waiting.shift()) {
      const isBehind = (await guard(run.takeTurn())) === true
      if (isBehind && !signal?.aborted) waiting.push(run)
      else await guard(run.end())
    }
  }
  await Promise.all(numbers(0, PAGES_AT_ONCE).map(serve))
}
