import type { Delivery } from '../drivers/contract.ts'
import type { BatchHeader } from '../model/batch-state.ts'
import type { Claim } from '../model/claim.ts'
import type { Envelope, Header } from '../model/envelope.ts'
import { bodyOf } from '../model/envelope.ts'
import type { AnyJob, JobClass } from '../model/job.ts'
import type { JobState } from '../model/job-state.ts'
import type { HeldLock } from '../model/limit.ts'
import { type FinalOutcome, isKeptWithBatch, type StoredResult } from '../model/outcome.ts'
import type { OutgoingJob } from '../model/outgoing.ts'
import type { StoredLine } from '../model/output.ts'
import { type Policy, type PolicyDefaults, policyOf } from '../model/policy.ts'
import type { Connection } from '../runtime/engine.ts'
import type { Deadline } from './deadline.ts'

/** What the deliveries of one Lambda event, or of one poll, have in common. Features cache reads for as long. */
export interface PollContext {
  readonly connection: Connection
  readonly defaults?: PolicyDefaults | undefined
  /** On Lambda: when the invocation must have stopped running jobs. */
  readonly deadline?: Deadline | undefined
  readonly requestId?: string | undefined
  /** Aborts when the worker is asked to stop. */
  readonly signal?: AbortSignal | undefined
  /** Whether the reservation lapsed while this worker held it, so that settling the message may change nothing. */
  hasLostReservation?(delivery: Delivery): boolean
  /** The headers of batches, as this poll first read them. */
  batchHeaders?: Map<string, Promise<BatchHeader | undefined>> | undefined
  /** Classes to use before the registered ones. */
  readonly classes?: ReadonlyMap<string, JobClass> | undefined
}

/** Deliveries that run at the same time and share one of the worker's slots. */
export interface JobGroup {
  readonly deliveries: readonly Delivery[]
  /** This delivery will not join the group's call, or has joined it already. */
  leave(delivery: Delivery): void
}

/** A job that is in this process's hands: a worker has received it, or an operator is cancelling or clearing it. */
export class JobContext {
  readonly poll: PollContext
  readonly connection: Connection
  readonly queue: string
  /** Undefined if this process does not know the job's name. */
  readonly Class: JobClass | undefined
  /** The message as it came, and why it is not a job. The envelope is then a stand-in. */
  malformed: { readonly body: string; readonly error: Error } | undefined
  /** The object that last ran, if its `failed()` may be called on it too. */
  instance: AnyJob | undefined
  /** The key of the limit that held the job back, for the log and for the job's record. */
  heldBy: string | undefined
  /** The job is a workflow that has begun to wait, which its log line should say. */
  isSuspended = false
  /** The job is the child of a workflow that no longer waits for it. */
  isAbandoned = false
  /** What `handle()` returned, if a feature keeps that. */
  result: StoredResult | undefined
  /** What an untracked job logged in the attempt that has just ended. */
  lines: StoredLine[] | undefined
  durationMs = 0
  /** A tracked job's record, as this process last saw it. */
  state: JobState | undefined
  /** The sole right to run the job, if it needs that and has it. */
  claim: Claim | undefined
  /** The line of the limit that held the job back. The job joins it when it is requeued. */
  line: { readonly id: string; join(next: OutgoingJob): Promise<void> } | undefined
  /** Those of the workflow's own `locks` that its middleware has asked for in this delivery. */
  locksInUse: HeldLock[] | undefined
  /** The work of a workflow's steps that has not ended, if it holds locks. A timeout or a cancel cannot stop that work. */
  runningSteps: Set<Promise<unknown>> | undefined
  /** The jobs that share a call of `handleMany` with this one. */
  group: JobGroup | undefined
  /** The job as its next message or its failed record would carry it. */
  envelope: Envelope

  constructor(poll: PollContext, queue: string, envelope: Envelope) {
    this.poll = poll
    this.connection = poll.connection
    this.queue = queue
    const { jobs } = poll.connection.engine
    this.Class = poll.classes?.get(envelope.job) ?? jobs.find(envelope.job) ?? jobs.findBuiltIn(envelope.job)
    this.envelope = envelope
  }

  /** Envelopes are immutable. This is how the executor or a feature changes what travels on with the job. */
  carry(fields: Partial<Envelope>): void {
    this.envelope = { ...this.envelope, ...fields }
  }

  replaceHeader(header: Header): void {
    this.envelope = { ...header, ...bodyOf(this.envelope) }
  }

  /** Undefined if this process does not know the job's name. */
  get policy(): Policy | undefined {
    return this.Class && policyOf(this.Class, this.poll.defaults)
  }
}

/** One delivery on its way from the transport to its settlement. */
export class DeliveryContext extends JobContext {
  readonly delivery: Delivery
  /** Set if the job may have killed a worker before: the most jobs that run in this process with it, itself included. */
  maxRunning: number | undefined

  constructor(poll: PollContext, delivery: Delivery, envelope: Envelope) {
    super(poll, delivery.queue, envelope)
    this.delivery = delivery
  }
}

/** Whether the job is kept, as a failed job or with its batch, so that what it has stored must be kept too. */
export const mayBeRetriedByHand = ({ connection }: JobContext, outcome: FinalOutcome): boolean =>
  isKeptWithBatch(outcome) ||
  (outcome.kind === 'failed' && connection.engine.config.failed !== false && !connection.config.inline)
