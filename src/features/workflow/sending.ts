import type { JobState } from '../../model/job-state.ts'
import { withoutKeyTime } from '../../model/keyed-id.ts'
import type { PreparedJob } from '../../model/outgoing.ts'
import type { Packed } from '../../model/values.ts'
import type { Connection } from '../../runtime/engine.ts'
import { keyOf, MESSAGE_LIFE_MS, type TypedItem } from '../../store/keys.ts'
import { fromValue, getItem, read, swapItem, toValue } from '../../store/records.ts'
import { namedError } from '../../support/errors.ts'
import { digest, randomToken } from '../../support/ids.ts'
import { hasEnded, isClosed } from '../tracking/state.ts'
import { changeState, readOwnState, readState, type StoredState } from '../tracking/store.ts'
import { inboxIdOf, inboxOf, messageKey, ownerOfMessages, type StoredMessage, withInbox } from './inbox.ts'
import { insertRun, queueRun, wakeForMessage } from './runs-of-key.ts'

/** What `queue().send()` resolves with. */
export interface SendResult {
  /** The id of the workflow that has the message. */
  id: string
  /** `started`: the message began a run. `duplicate`: its `messageId` was sent before. `held`: it waits for a commit. */
  status: 'sent' | 'started' | 'duplicate' | 'held'
}

export interface Sending {
  readonly home: Connection
  /** The workflow's id. With `byKey`, that of any run of its key. */
  readonly id: string
  readonly byKey: boolean
  /** The record as it has just been read. */
  readonly known: StoredState | undefined
  readonly packed: Packed
  readonly isSealed: boolean
  readonly messageId: string | undefined
  readonly start?: { readonly packed: Packed; prepare(after: string | undefined): Promise<PreparedJob> } | undefined
}

/** Where a message stands, or will. For a `messageId` this is stored first, so that a repeat looks there. */
interface Place {
  readonly inbox: string
  readonly number: number
}

type Placed = Place & { readonly message: StoredMessage }

type Accepted = { state: JobState; isNew: boolean; run?: PreparedJob | undefined }

const endedError = (why: string): Error => namedError('EndedError', `The message was not sent: ${why}`)

export const noSuchRun = (): Error =>
  endedError('there is no such workflow. To begin one, send by class and key with the option "start".')

/** Adds a message to an inbox. Call `wake` next, which tells the workflow or queues its new run. */
export async function sendMessage(sending: Sending): Promise<{ result: SendResult; wake(): Promise<void> }> {
  const { state, isNew, run } = await addMessage(sending)
  const { id } = state.envelope
  const hasStarted = run?.envelope.id === id
  // Another sender's wake-up may have started the new run already. If it now waits for a message, it would drop a
  // second start, and needs a wake-up instead.
  const mustQueue = hasStarted && state.status !== 'waiting'
  return {
    result: { id, status: !isNew ? 'duplicate' : hasStarted ? 'started' : 'sent' },
    wake: () => (mustQueue ? queueRun(sending.home, run) : wakeForMessage(sending.home, state)),
  }
}

/** Each pass reads the record afresh. A pass is repeated if another sender, or the workflow's end, got in its way. */
async function addMessage(sending: Sending): Promise<Accepted> {
  const { home, id, byKey, start } = sending
  let run: PreparedJob | undefined
  let own: Placed | undefined
  for (let stored = sending.known; ; stored = await (byKey ? readState : readOwnState)(home, id)) {
    const marker = await readMarker(sending)
    const earlier = own ?? (marker && (await placedAt(sending, fromValue(marker))))
    const holder = earlier && (await holderOf(home, earlier, stored?.state))
    if (holder) return { state: holder, isNew: earlier === own, run }

    if (start && (!stored || isClosed(stored.state))) {
      const next = await start.prepare(stored?.state.envelope.id)
      if (await insertRun(home, next, stored)) run = next
      continue
    }
    const placed = stored && earlier && isFor(earlier, stored.state) ? earlier : undefined
    if (!stored || !takesMessages(stored.state, sending, placed)) throw await refusal(home, stored?.state, own)
    if (!placed) own = await place(sending, stored.state, marker)
    const message = placed ?? own
    const state = message && (await accept(stored, sending, message))
    if (state) return { state, isNew: message === own, run }
  }
}

/** A message that has its number already stays for the retry of a workflow that has just failed. */
function takesMessages(state: JobState, { start }: Sending, placed: Placed | undefined): boolean {
  if (isClosed(state) || (state.ending && !start)) return false
  return !hasEnded(state) || placed !== undefined
}

const isFor = ({ inbox, message }: Placed, state: JobState) =>
  inbox === inboxIdOf(state) && (message.start !== undefined || message.to === state.envelope.id)

/** The workflow that has accepted a message. Another sender may have done that, by accepting a later one. */
async function holderOf(
  home: Connection,
  placed: Placed,
  current: JobState | undefined,
): Promise<JobState | undefined> {
  const state = current && isFor(placed, current) ? current : (await readOwnState(home, placed.message.to))?.state
  return state && inboxOf(state).accepted > placed.number ? state : undefined
}

/** Writes the message under the first free number. Resolves with undefined if a repeat of its id got in the way. */
async function place(sending: Sending, state: JobState, marker: TypedItem<Place> | undefined) {
  const { home } = sending
  const inbox = inboxIdOf(state)
  const message = await toMessage(sending, state)
  const content = { value: toValue(message), version: home.engine.newId() }
  const marked = marker && fromValue(marker)
  const { accepted } = inboxOf(state)
  let version = marker?.version
  // An earlier sender of this id may still write at the marked number, so the marker moves on only once that is taken.
  for (let number = marked?.inbox === inbox ? Math.max(marked.number, accepted) : accepted; ; number++) {
    if (message.idHash) {
      const next = { value: toValue({ inbox, number }), version: randomToken(home.clock), ttlMs: MESSAGE_LIFE_MS }
      if (!(await swapItem(home, markerKey(sending, message.idHash), version, next)).swapped) return undefined
      version = next.version
    }
    const swap = await swapItem(home, messageKey(inbox, number), undefined, content)
    if (swap.swapped) return { inbox, number, message }
    const other = swap.current && fromValue(swap.current)
    if (message.idHash && other?.idHash === message.idHash && isFor({ inbox, number, message: other }, state))
      return undefined
  }
}

/** Resolves with the record if the message is now accepted. */
async function accept(known: StoredState, sending: Sending, placed: Placed): Promise<JobState | undefined> {
  const { id } = known.state.envelope
  const accepted = placed.number + 1
  const stored = await changeState(sending.home, id, known, (state) => {
    if (state?.envelope.id !== id || inboxOf(state).accepted >= accepted) return undefined
    if (!takesMessages(state, sending, placed)) return undefined
    // What comes with `start` while the workflow is being undone is for the next run.
    const acceptedAtEnd = state.ending ? (state.inbox?.acceptedAtEnd ?? 0) : undefined
    return withInbox(state, { accepted, acceptedAtEnd })
  })
  return stored?.state.envelope.id === id && inboxOf(stored.state).accepted >= accepted ? stored.state : undefined
}

async function toMessage(
  { home, packed, start, messageId, isSealed }: Sending,
  state: JobState,
): Promise<StoredMessage> {
  const { envelope } = state
  const mustSeal = isSealed || state.isSealed || envelope.sealed !== undefined
  const store = async ({ data, types }: Packed) =>
    mustSeal ? home.engine.cipher.seal({ data, types }, ownerOfMessages(envelope)) : { data, types }
  return {
    value: await store(packed),
    at: await home.exactNow(),
    to: envelope.id,
    start: start && (await store(start.packed)),
    idHash: messageId === undefined ? undefined : digest(messageId),
  }
}

const markerKey = ({ id }: Sending, idHash: string) => keyOf<Place>(`inbox/${withoutKeyTime(id)}/ids`, idHash)

const readMarker = async (sending: Sending) =>
  sending.messageId === undefined ? undefined : getItem(sending.home, markerKey(sending, digest(sending.messageId)))

async function placedAt({ home, messageId = '' }: Sending, place: Place): Promise<Placed | undefined> {
  const message = await read(home, messageKey(place.inbox, place.number))
  return message?.idHash === digest(messageId) ? { ...place, message } : undefined
}

async function refusal(home: Connection, state: JobState | undefined, own: Placed | undefined): Promise<Error> {
  // The workflow ended as the message was written, so nothing may be left to purge it.
  if (own && !own.message.start) {
    const content = { value: toValue(own.message), version: 'refused', ttlMs: MESSAGE_LIFE_MS }
    await home.store.put([{ ...messageKey(own.inbox, own.number), ...content }])
  }
  if (!state) return noSuchRun()
  const name = `${state.envelope.job} ${state.envelope.id}`
  if (hasEnded(state) && !isClosed(state)) return endedError(`${name} has failed. Retry it, or forget it.`)
  return endedError(`${name} has ended. To begin a new run, send by class and key with the option "start".`)
}
