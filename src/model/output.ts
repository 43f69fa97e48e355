import type { Packed } from './values.ts'

/** One line of a job's log, as `queue().logs()` gives it. */
export interface LogLine {
  at: Date
  level: 'info' | 'warn' | 'error'
  message: string
  /** The fields that were logged, as JSON has them. */
  fields: Record<string, unknown> | undefined
  attempt: number
  /** The step that the line was written in. */
  step: string | undefined
}

export type StoredLine = Omit<LogLine, 'at'> & { at: number }

/** Log lines and pages are plain JSON already, apart from fields that are undefined. */
export const asPacked = (value: object): Packed => ({ data: value as Packed['data'] })

export const fromPacked = <Value>({ data }: Packed): Value => data as Value

/** One part of a job's stream, as `queue().readStream()` yields it. */
export interface StreamEvent<Data = unknown> {
  /** Pass it as `after` to resume from here. */
  id: string
  /** The step that wrote it. */
  step: string | undefined
  /** Set once a workflow has continued as new, since each of its runs may use the same names for its steps. */
  runId?: string
  /** What was given to `writeStream()`. A reset has none. */
  data?: Data
  /** The step, or else the attempt, runs again. Drop the earlier events with the same `step` and `runId`. */
  reset?: true
}

/** The options of `queue().readStream()`. */
export interface ReadStreamOptions {
  /** The id of the last event that was seen. Default: read from the start. */
  after?: string | undefined
  /** Ends the stream, without an error, when it aborts. */
  signal?: AbortSignal | undefined
}

/** Where one attempt's log lines and stream go. */
export interface AttemptOutput {
  addLine(line: StoredLine): void
  /** Only a tracked job has a stream. `step` is the name of the step's try. */
  addToStream?(data: unknown, step: string | undefined): void
  beginStep(name: string): void
  /** A workflow that has thrown runs again. */
  beginRetry?(): void
  /** Resolves once all that was added so far is stored. */
  flush(): Promise<void>
  /** Flushes, and ignores whatever is added afterwards. */
  close(): Promise<void>
}
