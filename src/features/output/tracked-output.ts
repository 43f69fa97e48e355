import type { Attempt } from '../../delivery/attempt.ts'
import type { AttemptOutput, StoredLine } from '../../model/output.ts'
import { excludeFromTimeout, savingResult } from '../../runtime/backend-error.ts'
import { LogWriter } from './job-log.ts'
import { StreamWriter, streamOf } from './stream-writer.ts'
import { stepNameOf } from './writing.ts'

/** The log and the stream of a tracked job, during one attempt. It makes no request for a job that has neither. */
export class TrackedOutput implements AttemptOutput {
  readonly #attempt: Attempt
  /** The latest try of each step. An earlier one that has timed out may still be running. */
  readonly #tries = new Map<string | undefined, string>()
  #log: LogWriter | undefined
  #stream: StreamWriter | undefined
  #isClosed = false
  #isRetry = false

  constructor(attempt: Attempt) {
    this.#attempt = attempt
    if (attempt.context.state?.partitions?.includes(streamOf(attempt.id))) this.#stream = new StreamWriter(attempt)
  }

  /** A workflow that wakes writes nothing twice, so it has nothing to reset. */
  beginAttempt(): this {
    if (!this.#attempt.envelope.workflow) this.#stream?.begin(undefined)
    return this
  }

  /** The reset drops all that the code wrote outside its steps, so this replay writes that again. */
  beginRetry(): void {
    this.#isRetry = true
    this.#stream?.begin(undefined)
  }

  beginStep(name: string): void {
    this.#tries.set(stepNameOf(name), name)
    if (!this.#isClosed) this.#stream?.begin(stepNameOf(name))
  }

  addLine(line: StoredLine): void {
    if (this.#isClosed && line.step === undefined) return
    this.#log ??= new LogWriter(this.#attempt.context)
    // A step that outlives its attempt still stores its result, and no replay will write these lines again.
    if (this.#isClosed) this.#log.hold(line)
    else this.#log.add(line)
  }

  addToStream(data: unknown, step: string | undefined): void {
    if (this.#isClosed || this.#tries.get(stepNameOf(step)) !== step) return
    if (step === undefined && this.#attempt.isReplaying && !this.#isRetry) return
    this.#stream ??= new StreamWriter(this.#attempt)
    this.#stream.add(data, step)
  }

  async flush(): Promise<void> {
    if (!this.#log && !this.#stream) return
    // Work must not be repeated for the sake of its log lines. A stream is the job's output, and must be whole.
    const { report } = this.#attempt.connection.engine.events
    await savingResult(() =>
      excludeFromTimeout(Promise.all([this.#log?.flush().catch(report), this.#stream?.pages.flush()])),
    )
  }

  close(): Promise<void> {
    this.#isClosed = true
    return this.flush()
  }
}
