import type { DispatchResult } from '../../model/dispatch-options.ts'
import type { Envelope } from '../../model/envelope.ts'
import type { JobState } from '../../model/job-state.ts'
import { type Send, wasQueued, withFields } from '../../model/outgoing.ts'
import type { Connection } from '../../runtime/engine.ts'
import { swapItem } from '../../store/records.ts'
import { mapLimited } from '../../support/collections.ts'
import { toError } from '../../support/errors.ts'
import { randomToken } from '../../support/ids.ts'
import { memoizePer } from '../../support/memoize.ts'
import { archiveKey, recordKey } from './keys.ts'
import { withFirstIndexTime } from './lifetime.ts'
import { addItems, addToIndexes, indexItems } from './listing.ts'
import { newState, reopened } from './state.ts'
import { bodyItems, changeOwnState, changeState, contentOf, envelopeOf, type StoredState, toStored } from './store.ts'

type AfterSend = (() => Promise<unknown>) | undefined

const REQUESTS_AT_ONCE = 1000

/** The version of a record that nothing has changed yet. Its message knows it, so the worker needs no read. */
export const firstVersion = (copy: string | undefined): string => `new-${copy}`

/** The dispatches with a key that are under way in this process, by the key of their record. */
const keyedDispatchesOn = memoizePer((_: Connection) => new Map<string, Promise<Send['result']>>())

/** Creates each job's record before its message is sent. A job whose key is taken becomes a duplicate. */
export async function createRecords(connection: Connection, sends: readonly Send[]): Promise<() => Promise<unknown>> {
  const now = await connection.exactNow()
  const create = (send: Send) =>
    createRecord(connection, send, now).catch((error: unknown) => {
      send.result = toError(error)
      return undefined
    })
  const afters = await mapLimited(sends, REQUESTS_AT_ONCE, (send) =>
    send.job.envelope.tracking?.key === undefined ? create(send) : oncePerKey(connection, send, create),
  )
  return () => Promise.all(afters.map((after) => after?.().catch(connection.engine.events.report)))
}

/** Dispatches of one key that overlap share the first one's requests. Each would otherwise send the job again. */
async function oncePerKey(
  connection: Connection,
  send: Send,
  create: (send: Send) => Promise<AfterSend>,
): Promise<AfterSend> {
  const { id, generation } = send.job.envelope
  if (generation) return create(send)
  const underWay = keyedDispatchesOn(connection)
  const { partition } = recordKey(id)
  const first = underWay.get(partition)
  if (first) {
    send.result = { id, status: 'duplicate' }
    return async () => {
      const result = await first
      send.result = result instanceof Error ? result : { id: result?.id ?? id, status: 'duplicate' }
    }
  }
  const { promise, resolve } = Promise.withResolvers<Send['result']>()
  underWay.set(partition, promise)
  const after = await create(send)
  return () =>
    Promise.resolve(after?.()).finally(() => {
      underWay.delete(partition)
      resolve(send.result)
    })
}

async function createRecord(connection: Connection, send: Send, now: number): Promise<AfterSend> {
  const { tracking, generation } = send.job.envelope
  const copy = randomToken(connection.clock)
  const createdAt = tracking?.createdAt ?? timeOfDispatch(send.job.envelope, send.job.delayMs, now)
  // A workflow's child gets its record when it starts, which saves a write for each of up to 100,000.
  const recorded = tracking?.parent || generation ? tracking?.recorded : true
  send.job = withFields(send.job, { copy, tracking: { ...tracking, createdAt, recorded } })
  if (generation) return async () => wasQueued(send) && reopen(connection, send.job.envelope)
  if (!recorded) return undefined

  const state = newState(send.job.envelope, send.job.queue)
  let existing = await insertRecord(connection, state, send.job.envelope)
  while (existing?.state.forgottenAt !== undefined && existing.state.envelope.id !== state.envelope.id)
    existing = await insertRecord(connection, state, send.job.envelope, existing)
  const isKeyed = tracking?.key !== undefined
  if (existing) return isKeyed ? answerAsDuplicate(connection, send, existing) : undefined
  return async () => {
    // After a failed send, a key stays taken: another dispatch may have been answered with this id, and sends it itself.
    if (!wasQueued(send) && !(isKeyed && send.result instanceof Error)) await takeBack(connection, state)
  }
}

/** A workflow hears the notifications from this time on, so it must not be later than the call of `dispatch`. */
function timeOfDispatch({ dueAt, workflow }: Envelope, delayMs: number, now: number): number {
  if (delayMs > 0) return Math.min(now, dueAt - 1)
  return workflow ? dueAt : Math.max(now, dueAt)
}

/**
 * Writes a new record with its index entries, in place of none or of one that has ended. If another record stands
 * there, it resolves with that.
 */
export async function insertRecord(
  connection: Connection,
  fresh: JobState,
  envelope: Envelope,
  replaced?: StoredState,
): Promise<StoredState | undefined> {
  const { store } = connection
  const state = withFirstIndexTime(connection, fresh)
  // A list ignores an index entry that has no record, so the two can be written together. But keys are often repeated,
  // and each repeat would leave such entries. So a keyed job's entries are written after its record.
  const isKeyed = envelope.tracking?.key !== undefined
  const body = bodyItems(connection, state, envelope)
  if (body.length > 0) await addItems(connection, state, body)
  if (replaced)
    await store.put([{ ...archiveKey(replaced.state.envelope.id), ...contentOf(connection, replaced.state, 'ended') }])
  const [swap] = await Promise.all([
    swapItem(
      connection,
      recordKey(envelope.id),
      replaced?.version,
      contentOf(connection, state, firstVersion(envelope.copy)),
    ),
    isKeyed || addToIndexes(connection, state),
  ])
  if (swap.swapped) return isKeyed ? void (await addToIndexes(connection, state)) : undefined
  const existing = toStored(swap.current)
  if (!existing) return insertRecord(connection, fresh, envelope)
  if (existing.state.envelope.id !== envelope.id) await store.delete(body)
  // A job that is sent twice, as a callback may be, now has a second set of entries under a later time. Its end would
  // expire only the first set, so the second is deleted here.
  const isSentAgain = !isKeyed && existing.state.envelope.tracking?.createdAt !== envelope.tracking?.createdAt
  if (isSentAgain && state.indexedUntil === undefined) await store.delete(indexItems(connection, state))
  return existing
}

async function takeBack(connection: Connection, state: JobState): Promise<void> {
  const { store } = connection
  const { id, copy } = state.envelope
  const { swapped } = await store.swap(recordKey(id), firstVersion(copy), undefined)
  // Where these would expire by themselves, deleting them is not worth a write.
  if (swapped && !connection.transport.expiresMessages)
    await store.delete([...indexItems(connection, state), ...bodyItems(connection, state, state.envelope)])
}

/** The first dispatcher may have died before its send. So a job whose record is untouched is sent again, and runs once. */
async function answerAsDuplicate(connection: Connection, send: Send, stored: StoredState): Promise<AfterSend> {
  const existing = stored.state
  const duplicate: DispatchResult = { id: existing.envelope.id, status: 'duplicate' }
  // `send` changes a new run's record before it queues the run. So that record may have changed and still have no
  // message.
  const isUnstarted = existing.status === 'queued' && existing.inbox && !existing.run
  if (existing.revision > 0 && !isUnstarted) {
    send.result = duplicate
    return undefined
  }
  await addToIndexes(connection, existing)
  // The `hop` keeps this message from taking the place of the first, by which a delayed job is withdrawn.
  const envelope = { ...(await envelopeOf(connection, existing)), hop: 1 }
  const delayMs = Math.max(0, Math.ceil(envelope.dueAt - connection.now()))
  send.job = { envelope: { ...envelope, copy: randomToken(connection.clock) }, queue: existing.queue, delayMs }
  return async () => {
    if (!wasQueued(send)) return
    send.result = duplicate
    // Any write raises the revision, which tells further repeats that the job has been sent.
    await changeState(connection, envelope.id, stored, (state) => (state === existing ? state : undefined))
  }
}

/** Shows a retry by hand at once. If this write is lost, the worker reopens the record when the job starts. */
function reopen(connection: Connection, envelope: Envelope): Promise<unknown> {
  const { id, generation = 0, tracking } = envelope
  return changeOwnState(connection, id, (state) => {
    const isEarlier = (state.envelope.generation ?? 0) < generation
    const isSameCall = state.envelope.tracking?.parent?.round === tracking?.parent?.round
    return isEarlier && isSameCall && state.status === 'failed' && !state.isClosed
      ? reopened(state, envelope)
      : undefined
  })
}
