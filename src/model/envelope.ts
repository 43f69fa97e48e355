import type { Delivery } from '../drivers/contract.ts'
import { derivedId } from '../support/ids.ts'
import { parseExactJson } from '../support/json.ts'
import { check, is, type Rule, rule } from '../support/options.ts'
import type { Payload } from './cipher.ts'
import type { HeldLock, Woken } from './limit.ts'
import type { FinalOutcome } from './outcome.ts'
import { type Priority, priorityRule } from './priority.ts'
import type { SnsMetadata } from './sns.ts'
import { tenantRule } from './tenant.ts'
import { pack } from './values.ts'
import type { Parent, Wake } from './wake.ts'

/** A job as it is stored in a message. Every field after `dueAt` is left out when it does not apply. */
export type Envelope = Readonly<EnvelopeFields>

interface EnvelopeFields extends Payload {
  /** The format version. It is the lowest whose workers would not mishandle the job. */
  v: 1 | 2 | 3
  id: string
  job: string
  /** When it was first due, in epoch milliseconds. */
  dueAt: number

  tenant?: string | undefined
  group?: string | undefined
  /** Left out unless the job or its dispatch chose one. It is then `normal`, or that of the job that it follows. */
  priority?: Priority | undefined
  /** The length of the chain of undelayed dispatches that led to this job. `maxDepth` limits it, to stop loops. */
  depth?: number | undefined
  /** What OpenTelemetry's propagators wrote, such as `traceparent` and `baggage`. */
  trace?: Record<string, string> | undefined
  /** Set on a trigger's job if its event came from SNS. */
  sns?: SnsMetadata | undefined
  /** The job runs under a claim, so that it has one outcome however often its message is delivered. */
  once?: boolean | undefined
  /**
   * The job's unique lock. `revocable` means that the job may be cancelled or expire while its duplicates should still
   * run, so a dropped duplicate is stored as a standby.
   */
  unique?: { key: string; forMs: number; revocable?: boolean } | undefined
  /**
   * The job's debounce key. `firstId` is set on a standby that was sent again, and is the id that it was dispatched
   * with.
   */
  debounce?: { key: string; forMs: number; rank?: number; firstId?: string } | undefined
  /** Set once the job can no longer be debounced. The jobs that it superseded refer to it by this id. */
  coverId?: string | undefined
  /** The next links of its chain. */
  chain?: Link[] | undefined
  /** Where the links after those in `chain` are stored. */
  storedLinks?: { id: string; connection: string; count: number } | undefined
  onFailure?: Link | undefined
  /** In a chain's `onFailure` job: the link that failed. If that link was encrypted, so is its error. */
  failedLink?: { id: string; job: string; error: Payload } | undefined
  batch?: Member | undefined
  /** The id of the batch that this job is a callback of. */
  callbackOf?: string | undefined

  /** The job was written in the caller's transaction, and has not yet taken its unique lock or its debounce rank. */
  unadmitted?: boolean | undefined
  /** Another job held its unique lock. A batch counts it as done, and a link of a chain waits for the lock. */
  duplicate?: boolean | undefined
  /** The job has a cancel marker in the store, which must be checked before it runs. */
  ticket?: boolean | undefined

  /** Set if the job is tracked. `createdAt` is set when it is first sent. */
  tracking?:
    | {
        createdAt?: number | undefined
        tags?: string[] | undefined
        key?: string | undefined
        parent?: Parent | undefined
        /** Orders the job among those of the same millisecond, if its own id comes from a hash and cannot. */
        sortId?: string | undefined
        /** The dispatch made a record that stays until the job has ended, so a missing record has expired since. */
        recorded?: boolean | undefined
        /** Its class is tracked only because `quayside dev` tracks every job. */
        forDev?: boolean | undefined
      }
    | undefined
  /** The job is a workflow, so its record stays for as long as it is open. */
  workflow?: boolean | undefined
  /** The workflow has been given an encrypted child's error, so its own errors are encrypted too. */
  sealsErrors?: boolean | undefined
  /** On a failed job that stands for an undo which failed: the id of its workflow. */
  undoOf?: string | undefined
  /** Set if the message only wakes the workflow that has this id, and is not a job itself. */
  wake?: Wake | undefined
  /** The name by which this message can be withdrawn while it is delayed, if that is not the job's id. */
  handle?: string | undefined

  /**
   * A random token that identifies one send of a job that runs under a claim. It is kept while the message only waits.
   */
  copy?: string | undefined
  /** How often the job has been requeued under a claim. */
  round?: number | undefined
  /** The job has ended with this outcome, but it has not been finalized yet. */
  ended?: FinalOutcome | undefined
  /** How many deliveries in a row were cut short by a backend failure. */
  backendErrors?: number | undefined

  /** How many times the job has been retried manually. */
  generation?: number | undefined
  /**
   * The job comes from a manual retry, directly or through its chain or batch, so it runs even in a cancelled batch. One
   * that was `resumed` with the rest of its batch does not.
   */
  revived?: boolean | 'resumed' | undefined
  /** Attempts spent so far. */
  attempts?: number | undefined
  /** How many earlier messages carried this job. */
  hop?: number | undefined
  /** When this message is due. */
  nextAt?: number | undefined
  /** `retryFor` applies to this message. If it has passed, the job fails with the error kept here. */
  retrying?: { error?: Payload } | undefined
  /** Its `handle()` has been called, so `expiresAfter` no longer applies. */
  started?: boolean | undefined
  /** A `handleMany` call that included this job has failed, so the job now runs by itself. */
  alone?: boolean | undefined
  /** The job may have step results in the store. */
  stepped?: boolean | undefined
  /** The job failed after running further steps in answer to its error, so a retry must not simply go on. */
  actedOnError?: boolean | undefined
  /** The rate limits at which the job has booked a start time. */
  bookings?: string[] | undefined
  /** The line that sent the job. If the job does not meet that line's limit, it must give its turn to the next. */
  woken?: Woken | undefined
  /** The locks that this workflow holds, after those that its ancestors hold. */
  locks?: HeldLock[] | undefined
  /** How many times the job came back from the dead-letter queue without having run. */
  bounces?: number | undefined
  /** The job has already been delayed once, in case a deploy brings a worker that knows its name. */
  awaitedDeploy?: boolean | undefined
}

/** The parts of an envelope that never change, and may be large. */
export type Body = Pick<Envelope, 'data' | 'types' | 'sealed' | 'chain' | 'onFailure'>

/** The rest of an envelope, which changes as the job is retried or deferred. */
export type Header = Omit<Envelope, keyof Body>

export const bodyOf = ({ data, types, sealed, chain, onFailure }: Body): Body => ({
  data,
  types,
  sealed,
  chain,
  onFailure,
})

export function headerOf({ data, types, sealed, chain, onFailure, ...header }: Envelope): Header {
  return header
}

/** Whether the job's errors may quote encrypted data, and so must stay out of logs and traces. */
export const hasSecretErrors = ({ sealed, sealsErrors }: Envelope): boolean =>
  sealed !== undefined || sealsErrors === true

/** A job that is sent later, by a worker. */
export interface Link {
  queue: string
  /** Left out when it is the connection of the job before. */
  connection?: string | undefined
  envelope: Envelope
}

/** A job's position in a batch. The links of a chain take the indexes that follow. */
export interface Member {
  id: string
  shard: string
  index: number
}

export function encode(envelope: Envelope): string {
  // JSON leaves these as they are. SQS refuses the last two, and its emulators refuse surrogates as well.
  return JSON.stringify(envelope).replace(/[\ud800-\udfff\ufffe\uffff]/g, (it) => `\\u${it.charCodeAt(0).toString(16)}`)
}

export const jobNameRule = rule(
  'a string of 1 to 200 characters',
  (value) => typeof value === 'string' && value.length > 0 && value.length <= 200,
)

export class LaterFormatError extends Error {}

type Origin = Pick<Delivery, 'body' | 'messageId' | 'sentAt' | 'group'>

/** Parses a Quayside message, or a bare `{ job, data }` from any producer. Throws if it is neither. */
export function decode(origin: Origin): Envelope {
  const parsed: Record<string, unknown> = JSON.parse(origin.body.trim())
  check('A message', parsed, is.object)
  check('The "job" of a message', parsed.job, jobNameRule)
  if (parsed.v === undefined) {
    // Other languages write 64-bit ids as JSON numbers, which the first parse has rounded.
    const { data = {} } = parseExactJson(origin.body.trim()) as { data?: unknown }
    return envelopeWith(origin, parsed.job as string, data)
  }
  if (parsed.v !== 1 && parsed.v !== 2 && parsed.v !== 3)
    throw new LaterFormatError(`The message has format ${parsed.v}. Upgrade Quayside here, then retry it.`)
  if (!isEnvelope(parsed))
    throw new Error(
      `The message says that it has format ${parsed.v}, but its "${invalidFieldOf(parsed)}" is missing or invalid.`,
    )
  return parsed
}

/** Parses a body without its delivery. Returns undefined if it is unreadable. */
export function peek(body: string): Envelope | undefined {
  try {
    return decode({ body, messageId: '', sentAt: 0 })
  } catch {
    return undefined
  }
}

/** Builds an envelope for a message that has none. Its id is the same on each delivery. */
export const envelopeFor = ({ messageId, sentAt, group }: Origin, job: string): Envelope => ({
  v: 1,
  id: derivedId(sentAt, messageId),
  job,
  dueAt: sentAt,
  group,
})

/** As `envelopeFor`, with data that was read from the message. */
export function envelopeWith(origin: Origin, job: string, value: unknown): Envelope {
  const { data, types } = pack(value, 'The message')
  return { ...envelopeFor(origin, job), data, types }
}

/**
 * Identifies one "life" of a job: from its dispatch or a manual retry to its end. Each manual retry starts a new one.
 */
export const lifeOf = ({ id, generation = 0 }: Envelope): string => `${id}.${generation}`

// A field of the wrong shape would otherwise throw on every delivery, for ever.
const shape = (test: (value: Record<string, unknown>) => boolean) =>
  rule('', (value) => is.object.test(value) && test(value as Record<string, unknown>))
const matching = (pattern: RegExp) => rule('', (value) => typeof value === 'string' && pattern.test(value))
const idRule = matching(/^[a-z\d-]{1,64}$/)
const keyRule = matching(/^[!-~]{1,400}$/)
const timeRule = rule('', Number.isFinite)
const keyedRule = shape(({ key, forMs }) => keyRule.test(key) && is.count.test(forMs))
const heldLockRule = shape(
  ({ limit, slot, owner }) => keyRule.test(Object(limit).partition) && is.count.test(slot) && idRule.test(owner),
)
const linkRule = shape(({ queue, envelope }) => is.queueName.test(queue) && isEnvelope(Object(envelope)))

const FIELDS = new Map<string, Rule>(
  Object.entries({
    id: idRule,
    dueAt: timeRule,
    nextAt: timeRule,
    tenant: tenantRule,
    group: is.text,
    priority: priorityRule,
    unique: keyedRule,
    debounce: keyedRule,
    chain: rule('', (value) => Array.isArray(value) && value.every(linkRule.test)),
    onFailure: linkRule,
    batch: shape(({ id, shard, index }) => idRule.test(id) && keyRule.test(shard) && is.count.test(index)),
    callbackOf: idRule,
    coverId: idRule,
    depth: is.count,
    generation: is.count,
    attempts: is.count,
    hop: is.count,
    bounces: is.count,
    tracking: shape(
      ({ tags = [], parent = {} }) => Array.isArray(tags) && tags.every(is.text.test) && is.object.test(parent),
    ),
    wake: is.object,
    round: is.count,
    backendErrors: is.count,
    copy: idRule,
    ended: shape(
      ({ kind, error }) => kind === 'completed' || kind === 'skipped' || (kind === 'failed' && is.object.test(error)),
    ),
    storedLinks: shape(
      ({ id, connection, count }) => idRule.test(id) && is.text.test(connection) && is.count.test(count),
    ),
    bookings: rule('', Array.isArray),
    woken: shape(({ line, slot = 0 }) => matching(/^[\w-]{22}$/).test(line) && is.count.test(slot)),
    locks: rule('', (value) => Array.isArray(value) && value.every(heldLockRule.test)),
  } satisfies Partial<Record<keyof Envelope, Rule>>),
)

function invalidFieldOf(fields: Record<string, unknown>): string | undefined {
  if (fields.id === undefined) return 'id'
  if (fields.dueAt === undefined) return 'dueAt'
  for (const name in fields) if (FIELDS.get(name)?.test(fields[name]) === false) return name
  return undefined
}

const isEnvelope = (fields: object): fields is Envelope =>
  invalidFieldOf(fields as Record<string, unknown>) === undefined
