import type { Owner, Payload } from '../../model/cipher.ts'
import type { Inbox, JobState } from '../../model/job-state.ts'
import { withoutKeyTime } from '../../model/keyed-id.ts'
import type { Connection } from '../../runtime/engine.ts'
import { keyOf, type Partition, sortable, timeIn } from '../../store/keys.ts'
import { scanWithinBudget } from '../../store/read-budget.ts'
import { fromValue } from '../../store/records.ts'

// A sender writes its message under the first free number, and then raises `accepted` in the workflow's record. The
// numbers give the order, and the record decides whether a message came before the workflow's end.

export interface StoredMessage {
  readonly value: Payload
  readonly at: number
  /** The workflow that it was sent to. A later one of the same key passes it over, unless it has `start`. */
  readonly to: string
  /** The data for a new run, if this one does not take the message. */
  readonly start?: Payload | undefined
  /** The hash of its `messageId`. */
  readonly idHash?: string | undefined
}

export type NumberedMessage = StoredMessage & { readonly number: number }

export const inboxOf = (state: JobState): Inbox => state.inbox ?? { accepted: 0, received: 0 }

export const inboxIdOf = (state: JobState): string => state.inbox?.id ?? state.envelope.id

export const messagesOf = (inboxId: string): Partition<StoredMessage> => `inbox/${inboxId}`

export const messageKey = (inboxId: string, number: number) => keyOf(messagesOf(inboxId), sortable(number))

/** A message may pass to a later run of its key, so it is sealed for the key. */
export const ownerOfMessages = ({ id, job, tenant }: Owner): Owner => ({ id: withoutKeyTime(id), job, tenant })

export const withInbox = (state: JobState, change: Partial<Inbox>): JobState => ({
  ...state,
  inbox: { ...inboxOf(state), ...change },
})

/** Whether a workflow that has suspended in a `receive` has a reason to go on. */
export function hasNews({ inbox }: JobState): boolean {
  if (!inbox?.isReceiving) return false
  return inbox.accepted > inbox.received || (inbox.rungAt ?? -1) >= (inbox.alarmAt ?? 0)
}

/**
 * For a workflow that has ended: from where the next run of its key takes the messages that have `start`. One that never
 * received anything passes none on, or its key would start runs for ever.
 */
export function handOverFrom(state: JobState): number {
  const { received, accepted, acceptedAtEnd = accepted, first = 0 } = inboxOf(state)
  return state.status === 'completed' && received > first ? received : acceptedAtEnd
}

/** The accepted messages for this workflow from the number `from` on, oldest first. */
export async function* readMessages(
  connection: Connection,
  state: JobState,
  from: number,
  limit = 1,
): AsyncGenerator<NumberedMessage, undefined> {
  const { accepted } = inboxOf(state)
  if (from >= accepted) return
  const range = { above: from > 0 ? sortable(from - 1) : undefined, below: sortable(accepted), limit }
  for await (const items of scanWithinBudget(connection, messagesOf(inboxIdOf(state)), range)) {
    for (const item of items) {
      const message = fromValue(item)
      if (message.start || message.to === state.envelope.id) yield { ...message, number: timeIn(item.sort) }
    }
  }
}
