import { chunkWithin, mapLimited } from '../../support/collections.ts'
import { toError } from '../../support/errors.ts'
import type { EntryFailure, Message } from '../contract.ts'
import { BatchCall, type BatchFailure, byIndex } from './batch-call.ts'
import {
  MAX_BATCH_ENTRIES,
  MAX_MESSAGE_BYTES,
  OBJECTS_IN_FLIGHT,
  OLD_MAX_MESSAGE_BYTES,
  REQUESTS_IN_FLIGHT,
} from './limits.ts'
import type { Parts } from './parts.ts'
import { canSendInline, newPointer } from './pointer.ts'
import { isFifo } from './resources.ts'

interface Entry {
  readonly index: number
  readonly message: Message
  /** What SQS carries: the message's body, or a pointer to `object`. */
  readonly body: string
  readonly bytes: number
  readonly object?: string
}

/** Entries for one queue whose batches are sent one after another. Different sequences are sent in parallel. */
interface Sequence {
  readonly queue: string
  readonly ordered: boolean
  readonly entries: Entry[]
}

const bytesOf = ({ bytes }: Entry) => bytes
const limitOf = ({ messageLimits }: Parts, queue: string) => messageLimits.get(queue) ?? MAX_MESSAGE_BYTES

/** The size limit that SQS names when it refuses a message or a batch as too large. */
function limitIn({ message }: Error): number | undefined {
  const [, bytes] = /(?:must be shorter|cannot be longer) than (\d+) bytes/.exec(message) ?? []
  return bytes === undefined ? undefined : Number(bytes)
}

/**
 * A queue may have a lower size limit than SQS itself. Asking for it would cost every sender a request and a permission,
 * so it is learned from the first refusal, and what was refused is sent again through S3.
 */
export async function send(parts: Parts, messages: readonly Message[]): Promise<EntryFailure[]> {
  const before = { ...parts, messageLimits: new Map(parts.messageLimits) }
  const failures = await sendWithinLimits(before, messages)
  const { final = [], tooLarge } = Object.groupBy(failures, ({ index, error }) => {
    const { queue } = messages[index] as Message
    const limit = limitIn(error) ?? Infinity
    if (limit >= limitOf(before, queue)) return 'final'
    parts.messageLimits.set(queue, Math.min(limit, limitOf(parts, queue)))
    return 'tooLarge'
  })
  if (!tooLarge) return failures
  const again = await send(
    parts,
    tooLarge.map(({ index }) => messages[index] as Message),
  )
  return byIndex([...final, ...again.map(({ index, error }) => ({ index: tooLarge[index]?.index as number, error }))])
}

async function sendWithinLimits(parts: Parts, messages: readonly Message[]): Promise<EntryFailure[]> {
  const entries = messages.map((message, index) => toEntry(message, index, limitOf(parts, message.queue)))
  const failures = new Map<number, BatchFailure>()
  const fail = ({ index }: Entry, thrown: unknown) => void failures.set(index, { index, error: toError(thrown) })

  const sequences: Sequence[][] = []
  for (const [queue, ofQueue] of Map.groupBy(entries, ({ message }) => message.queue)) {
    try {
      const ordered = isFifo((await parts.catalog.pair(queue)).main.name)
      const split = ordered
        ? keepGroupsTogether(ofQueue)
        : chunkWithin(ofQueue, MAX_BATCH_ENTRIES, limitOf(parts, queue), bytesOf)
      sequences.push(split.map((entries) => ({ queue, ordered, entries })))
    } catch (thrown) {
      for (const entry of ofQueue) fail(entry, thrown)
    }
  }

  const large = entries.filter(({ object, index }) => object && !failures.has(index))
  const uploaded: Entry[] = []
  await mapLimited(large, OBJECTS_IN_FLIGHT, (entry) =>
    parts.bucket.put(entry.object as string, entry.message.body).then(
      () => void uploaded.push(entry),
      (thrown) => fail(entry, thrown),
    ),
  )

  const call = new BatchCall()
  await mapLimited(sequences.flat(), REQUESTS_IN_FLIGHT, (sequence) => sendSequence(parts, call, sequence, failures))

  // A message that may have been sent keeps its S3 object. If it was not sent, the bucket's lifecycle rule deletes it.
  const refused = uploaded.filter(({ index }) => failures.has(index) && !failures.get(index)?.uncertain)
  await parts.bucket.discard(refused.map(({ object }) => object))
  return byIndex([...failures.values()])
}

function toEntry(message: Message, index: number, maxBytes: number): Entry {
  const bytes = Buffer.byteLength(message.body)
  if (canSendInline(message.body, bytes, maxBytes)) return { index, message, body: message.body, bytes }
  const { key, body } = newPointer()
  return { index, message, body, bytes: body.length, object: key }
}

/** On a FIFO queue, a message that may be refused as too large is sent alone, so that no later one overtakes it. */
function toBatches({ entries, ordered }: Sequence, maxBytes: number): Entry[][] {
  return chunkWithin(
    entries,
    MAX_BATCH_ENTRIES,
    ordered ? Math.min(maxBytes, OLD_MAX_MESSAGE_BYTES) : maxBytes,
    bytesOf,
  )
}

/** Splits entries into sequences. A group is never split, and small groups share a sequence. */
function keepGroupsTogether(entries: readonly Entry[]): Entry[][] {
  const sequences: Entry[][] = []
  for (const group of Map.groupBy(entries, ({ message }) => message.group).values()) {
    const last = sequences.at(-1)
    if (last && last.length + group.length <= MAX_BATCH_ENTRIES) last.push(...group)
    else sequences.push(group)
  }
  return sequences
}

async function sendSequence(parts: Parts, call: BatchCall, sequence: Sequence, failures: Map<number, BatchFailure>) {
  const { aws, catalog } = parts
  const request = (entries: readonly Entry[]) =>
    catalog.at(sequence, (QueueUrl) =>
      aws.sqs('SendMessageBatch', {
        QueueUrl,
        Entries: entries.map((entry) => toRequestEntry(entry, sequence.ordered)),
      }),
    )
  const brokenGroups = new Map<string | undefined, Error>()
  const canGo = ({ index, message: { group } }: Entry) => {
    const cause = brokenGroups.get(group)
    if (cause && !failures.has(index)) {
      const error = new Error(`Not sent, since an earlier message of its group failed: ${cause.message}`, { cause })
      failures.set(index, { index, error })
    }
    const failure = failures.get(index)
    if (failure && sequence.ordered && !cause) brokenGroups.set(group, failure.error)
    return !failure
  }
  for (const batch of toBatches(sequence, limitOf(parts, sequence.queue))) {
    for (const failure of await call.run(batch.filter(canGo), request, (error) => limitIn(error) !== undefined)) {
      failures.set(failure.index, failure)
      const entry = batch.find(({ index }) => index === failure.index)
      brokenGroups.set(entry?.message.group, failure.error)
    }
  }
}

function toRequestEntry({ index, body, message }: Entry, ordered: boolean) {
  return {
    Id: String(index),
    MessageBody: body,
    MessageGroupId: toSqsId(groupOf(message)),
    MessageDeduplicationId: ordered ? toSqsId(message.deduplicationId) : undefined,
    DelaySeconds: ordered || message.delayMs <= 0 ? undefined : Math.ceil(message.delayMs / 1000),
  }
}

/**
 * SQS has no priorities, but it puts a noisy group behind the others. So each of a tenant's priorities is a group of its
 * own. A message without a group is never noisy, which suits every other job but a `low` one.
 */
function groupOf({ group, priority }: Message): string | undefined {
  return priority === 'low' || (priority && group) ? `${group ?? ''}/${priority}` : group
}

/** An id that SQS would refuse, such as one with a space, is replaced by its hash. */
function toSqsId(id: string | undefined): string | undefined {
  if (id === undefined || /^[!-~]{1,128}$/.test(id)) return id
  return process.getBuiltinModule('node:crypto').hash('sha256', id)
}
