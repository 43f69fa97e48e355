import type { BatchOf } from '../model/batch.ts'
import type { AnyJob } from '../model/job.ts'
import type { PreparedJob, Send } from '../model/outgoing.ts'

export interface RecordedBatch {
  id: string
  name: string | undefined
  tenant: string | undefined
  createdAt: number
  allowFailures: boolean
}

/** Takes dispatches in place of the backends. The testing fake is one. */
export interface Recorder {
  /** The names of the jobs that it takes. If it is undefined, it takes all, and no backend is opened. */
  readonly only: ReadonlySet<string> | undefined
  take(sends: readonly Send<PreparedJob>[]): void
  hasTaken(id: string): boolean
  takeBatch(batch: RecordedBatch, jobs: readonly PreparedJob[]): void
  findBatch(id: string): BatchOf<AnyJob | readonly AnyJob[]> | undefined
  /**
   * Returns whether this is the first notification for the key and the current tenant. Undefined means that some jobs
   * are real and may be waiting, so the caller must send it as well.
   */
  takeNotification(key: string, data: unknown): boolean | undefined
  hasNotification(key: string): boolean
  /** Returns undefined if the workflow may be a real one, so that the caller must send the message as well. */
  takeMessage(message: RecordedMessage): { id: string; status: 'sent' | 'duplicate' } | undefined
}

/** A call of `queue().send()` that the fake recorded. It has either `id`, or `job` and `key`. */
export interface RecordedMessage {
  id?: string
  job?: string
  key?: string | undefined
  data: unknown
  messageId: string | undefined
  start: unknown
  tenant: string | undefined
}

type Recorded = { readonly recorder: Recorder | undefined }

/** The recorder, if there is one that takes the job of this name. */
export function recorderFor({ recorder }: Recorded, job: string): Recorder | undefined {
  return recorder?.only?.has(job) === false ? undefined : recorder
}

/** A chain is recorded whole if any of its links is faked, so that a faked job never runs as a link. */
export const isRecorded = (engine: Recorded, { envelope }: PreparedJob): boolean =>
  engine.recorder !== undefined &&
  [{ envelope }, ...(envelope.chain ?? [])].some((link) => recorderFor(engine, link.envelope.job))
