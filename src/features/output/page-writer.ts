import type { JobContext } from '../../delivery/job-context.ts'
import type { Payload } from '../../model/cipher.ts'
import { asPacked } from '../../model/output.ts'
import { retryPolicy } from '../../runtime/backend-error.ts'
import { type Context, within } from '../../runtime/context.ts'
import type { Partition } from '../../store/keys.ts'
import { toValue } from '../../store/records.ts'
import { lazy } from '../../support/collections.ts'
import { toError } from '../../support/errors.ts'
import { randomToken } from '../../support/ids.ts'
import { type AppendLog, lastPage, writePage } from '../../telemetry/channels/pages.ts'
import { keepEvenIfLost, keepWithRecord } from '../tracking/purge.ts'

/** A page of a log or a stream. Its payload is sealed for an encrypted job. */
export interface OutputPage extends Payload {
  /** How many entries have been added up to the end of this page, counting those that were dropped. */
  readonly total: number
}

export interface NewPage {
  readonly data: object
  /** How many entries it adds. */
  readonly count: number
}

export interface PageSource {
  /** The least time from one write to the next, unless a flush asks for it. */
  readonly pauseMs: number
  /** Hands over all that has been added since the last call. If it throws, it must have handed over nothing. */
  take(): NewPage[] | Promise<NewPage[]>
  /** Asked after this writer has found another's page at the end. False stops it for good. */
  mayFollow?(): Promise<boolean>
  afterWrite?(total: number, count: number): void | Promise<void>
}

/** Appends one attempt's pages in the background, one write at a time. */
export class PageWriter {
  readonly log: AppendLog<OutputPage>
  readonly #job: JobContext
  readonly #source: PageSource
  /** The writes are retried as the job's own are, but the job does not wait for them, so its timeout goes on. */
  readonly #context: Context = { retryPolicy: retryPolicy.get() }
  readonly #isKept: () => Promise<boolean>
  /** A page keeps its version until it is written, so that a write whose reply was lost is not repeated. */
  #unwritten: (NewPage & { version: string })[] = []
  #last: { number: number; total: number } | undefined
  #writing: Promise<unknown> = Promise.resolve()
  #cancelTimer: (() => void) | undefined
  #isScheduled = false
  #hasNews = false
  #wroteAt: number
  #isStopped = false

  constructor(job: JobContext, partition: Partition<OutputPage>, source: PageSource, isFirstAtOnce: boolean) {
    this.log = { connection: job.connection, partition }
    this.#job = job
    this.#source = source
    this.#wroteAt = isFirstAtOnce ? -Infinity : job.connection.clock.now()
    // A log takes the lines of a worker that has stalled, since its step's result may be the one that stands.
    const keep = source.mayFollow ? keepWithRecord : keepEvenIfLost
    this.#isKept = lazy(async () => job.state?.partitions?.includes(partition) || keep(job, partition))
  }

  /** Says that the source has something new. */
  wake(): void {
    const { clock, engine } = this.#job.connection
    // The record must list the partition while this process still holds it, which a cancel would end.
    if (!this.#hasNews) within(this.#context, this.#isKept).catch(engine.events.report)
    this.#hasNews = true
    if (this.#isScheduled) return
    this.#isScheduled = true
    const { pauseMs } = this.#source
    const waitMs = Math.min(pauseMs, Math.max(0, this.#wroteAt + pauseMs - clock.now()))
    this.#cancelTimer = clock.after(waitMs, async () => {
      this.#cancelTimer = undefined
      const error = await within(this.#context, () => this.flush()).catch(toError)
      this.#isScheduled = false
      // What could not be written stays, for the next entry or the next flush to try again.
      if (error) engine.events.report(error)
      else if (this.#hasNews) this.wake()
    })
  }

  /** Resolves once all that the source has now is stored. */
  flush(): Promise<void> {
    if (this.#cancelTimer) this.#isScheduled = false
    this.#cancelTimer?.()
    this.#cancelTimer = undefined
    const done = this.#writing.then(() => this.#writeAll())
    this.#writing = done.catch(() => {})
    return done
  }

  async #writeAll(): Promise<void> {
    const { clock } = this.#job.connection
    await this.#writeUnwritten()
    if (!this.#hasNews) return
    this.#isStopped ||= !(await this.#isKept())
    this.#hasNews = false
    if (this.#isStopped) return
    this.#wroteAt = clock.now()
    try {
      this.#unwritten = (await this.#source.take()).map((page) => ({ ...page, version: randomToken(clock) }))
    } catch (error) {
      this.#hasNews = true
      throw error
    }
    await this.#writeUnwritten()
  }

  async #writeUnwritten(): Promise<void> {
    const { connection, envelope } = this.#job
    for (let page = this.#unwritten[0]; page && !this.#isStopped; page = this.#unwritten[0]) {
      this.#last ??= await this.#findEnd()
      if (this.#isStopped) return
      const next = { number: this.#last.number + 1, total: this.#last.total + page.count }
      const payload = await connection.engine.cipher.sealLike(asPacked(page.data), envelope)
      const value = toValue({ ...payload, total: next.total } satisfies OutputPage)
      const isWritten = await writePage(this.log, next.number, { value, version: page.version })
      this.#last = isWritten ? next : undefined
      if (!isWritten) continue
      this.#unwritten.shift()
      await this.#source.afterWrite?.(next.total, page.count)
    }
  }

  async #findEnd(): Promise<{ number: number; total: number }> {
    const { number = 0, total = 0 } = (await lastPage(this.log)) ?? {}
    if (number > 0 && (await this.#source.mayFollow?.()) === false) this.#isStopped = true
    return { number, total }
  }
}
