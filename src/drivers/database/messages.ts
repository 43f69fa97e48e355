import type { Delivery, Message, Settlement } from '../contract.ts'
import { type ClaimedRow, PLAIN, RANKS, rankOf, readyLane, SET_WAITING, WAITING } from './lanes.ts'
import { type Dialect, type Integer, type Statement, step, type Work } from './sql.ts'

// A row is ready once `available_at` has passed. Reserving moves that time to the end of the reservation, so one index
// finds both due messages and expired reservations without scanning any other row.

export const HELD = 'id = :id AND receipt = :receipt'

/** Makes 52 random bits. It avoids the clock's `random`, which two processes may have given the same seed. */
export const newToken = (): number => Math.floor(Math.random() * 2 ** 52)

const PRIORITIES: Record<number, Message['priority']> = { [RANKS.high]: 'high', [RANKS.low]: 'low' }

export function toDelivery(queue: string, row: ClaimedRow, token: number): Delivery {
  return {
    queue,
    body: row.body,
    // Ids may be reused after a table is emptied, so the send's random nonce is part of the message id.
    messageId: `${row.nonce}-${row.id}`,
    receipt: `${row.id}.${token}`,
    receiveCount: Number(row.receive_count),
    sentAt: Number(row.sent_at),
    group: row.group_name || undefined,
    priority: PRIORITIES[Number(row.priority)],
  }
}

export function parseReceipt({ receipt }: Delivery): { id: number; receipt: number } {
  const dot = receipt.indexOf('.')
  return { id: Number(receipt.slice(0, dot)) || 0, receipt: Number(receipt.slice(dot + 1)) || 0 }
}

const PLAIN_VALUES = {
  nonce: ':nonce',
  available_at: ':now + :delay',
  sent_at: ':now + :delay',
  queue: ':queue',
  group_name: "''",
  handle: "NULLIF(:handle, '')",
  body: ':body',
}
const VALUES = { ...PLAIN_VALUES, group_name: ':group', priority: ':rank', lane: ':lane' }

const isPlain = ({ group, priority }: Message) => !group && !priority

function laneOf(message: Message): string {
  if (isPlain(message)) return PLAIN
  return message.delayMs > 0 ? WAITING : readyLane(rankOf(message), message.group ?? '')
}

export function insertMessages(dialect: Dialect, table: string, messages: readonly Message[]): Statement[] {
  const nonce = newToken()
  const plainRow = ({ queue, body, delayMs, handle = '' }: Message) => ({ nonce, delay: delayMs, queue, handle, body })
  if (messages.every(isPlain)) return dialect.insert({ table, values: PLAIN_VALUES }, messages.map(plainRow))
  const rows = messages.map((message) =>
    Object.assign(plainRow(message), { group: message.group ?? '', rank: rankOf(message), lane: laneOf(message) }),
  )
  return dialect.insert({ table, values: VALUES }, rows)
}

/** Deletes the messages that are acknowledged or replaced, and releases those that are kept. */
export function finishDeliveries(dialect: Dialect, table: string, settlements: readonly Settlement[]): Statement[] {
  const gone = []
  const kept = []
  for (const settlement of settlements) {
    if (settlement.action === 'keep') kept.push({ ...parseReceipt(settlement.delivery), delay: settlement.delayMs })
    else gone.push(parseReceipt(settlement.delivery))
  }
  return [
    ...(dialect.deleteHeld?.(table, gone) ?? dialect.keyed({ table, where: HELD }, gone)),
    ...dialect.keyed({ table, where: HELD, set: `receipt = NULL, available_at = :now + :delay, ${SET_WAITING}` }, kept),
  ]
}

/** Locks the deliveries that are to be replaced, and returns the new messages of those whose receipt is still valid. */
export function* replacements(dialect: Dialect, table: string, settlements: readonly Settlement[]): Work<Message[]> {
  const replacing = settlements.filter((settlement) => settlement.action === 'replace')
  const { rows } = yield* step<{ id: Integer; receipt: Integer }>(
    dialect.keyed(
      { table, select: 'id, receipt', where: HELD, lock: true },
      replacing.map(({ delivery }) => parseReceipt(delivery)),
    ),
  )
  const held = new Set(rows.map(({ id, receipt }) => `${id}.${receipt}`))
  return replacing.filter(({ delivery }) => held.delete(delivery.receipt)).map(({ message }) => message)
}
