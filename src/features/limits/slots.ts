import type { Content } from '../../drivers/contract.ts'
import type { StoredLimit } from '../../model/limit.ts'
import type { Connection } from '../../runtime/engine.ts'
import { keyOf, type TypedItem } from '../../store/keys.ts'
import { asWanted, Lease } from '../../store/lease.ts'
import { changeItem, fromValue, getItem, toValue } from '../../store/records.ts'
import { numbers } from '../../support/collections.ts'

// A lock has `max` slots. Each is free, or leased by a job, or reserved for a job that has been woken.

/** Who has a slot. A reservation has none of these. */
export interface Holder {
  /** The id of the job. */
  readonly job?: string
  readonly name?: string
  /** Set for a workflow that holds the slot through its waits: where its record is, and which of its lives this is. */
  readonly workflow?: { connection: string; tenant: string | undefined; generation: number } | undefined
  /** The workflow has ended. The slot stays taken while a descendant or a step of its own is in the inner lock. */
  readonly hasEnded?: boolean | undefined
}

export interface Slot {
  readonly index: number
  readonly lease: Lease
}

export interface SlotRequest {
  readonly holder: Holder
  readonly ttlMs: number
  /** The slot to try first, and the reservation that the job has there. */
  readonly first: number
  readonly reservation: string | undefined
  /** Whether the job may take an open reservation. */
  readonly mayOvertake: boolean
  /** Whether it joins the line if it is refused. If so, a slot that it overlooks will be offered to it. */
  readonly willJoin: boolean
}

const OPEN = 'open/'
/** If a woken job takes longer than this to arrive, another may be woken for its slot. */
export const RESERVATION_MS = 5000
/** How many slots are read after the first choice was taken. Each further read takes this many times more. */
const SAMPLE = 8

const LONGEST_LEASE_MS = 90_000
/** How long a slot outlasts the job's timeout, since a job that timed out may still be running. */
const OVERRUN_MS = 30_000
/** A lock's partition has its kind, its tenant, its class and its key. */
const PARTS_OF_LOCK = 4

export const leaseMsFor = (timeoutMs: number): number => Math.min(LONGEST_LEASE_MS, timeoutMs + OVERRUN_MS)

export const slotKey = ({ partition }: { partition: string }, index: number) => keyOf<Holder>(`${partition}/${index}`)

/** The lock at which a workflow's descendants take turns. `outer` is the lock that it holds, or a slot of that. */
export const innerOf = <Outer extends { partition: string }>(outer: Outer, owner: string): Outer => ({
  ...outer,
  partition: `${outer.partition.split('/', PARTS_OF_LOCK).join('/')}/${owner}`,
  max: 1,
})

/** Exists while every slot is taken and its holder knows of the line, so that further jobs need not read them all. */
export const fullFlagKey = ({ partition, max }: StoredLimit) => keyOf<object>(`${partition}/full.${max}`)

export const readSlots = (backend: Connection, limit: StoredLimit): Promise<(TypedItem<Holder> | undefined)[]> =>
  backend.store.get(numbers(0, limit.max).map((index) => slotKey(limit, index)))

/**
 * Reserves a slot for a job that has been woken, so that no second job is woken for it. A new job may still take an open
 * reservation, which keeps the lock in use while the woken job waits in a long queue. None may take a firm one.
 */
export const newReservation = ({ engine }: Connection, { isFirm = false } = {}): Content => ({
  value: toValue({}),
  version: (isFirm ? '' : OPEN) + engine.newId(),
  ttlMs: RESERVATION_MS,
})

export const isOpenReservation = (version = ''): boolean => version.startsWith(OPEN)

/** Tells a slot's holder that jobs are waiting. Resolves with false if the slot has been freed instead. */
export async function markWanted(backend: Connection, seen: TypedItem<Holder>): Promise<boolean> {
  const mark = (item: TypedItem<Holder> | undefined) => (item && fromValue(item).job && asWanted(item)) || 'leave'
  return (await changeItem(backend, keyOf<Holder>(seen.partition), seen, mark)) !== undefined
}

/**
 * Resolves with a slot, or with the items of those that it found taken. The first slot is tried without reading it, so a
 * lock that is not full costs no reads.
 */
export async function takeSlot(
  backend: Connection,
  limit: StoredLimit,
  request: SlotRequest,
): Promise<Slot | TypedItem<Holder>[]> {
  const { holder, ttlMs, first, reservation, mayOvertake, willJoin } = request
  const { max } = limit
  // Whoever takes a slot over from another must assume that jobs are waiting.
  const take = (index: number, from?: string): Promise<Lease | TypedItem<Holder>> =>
    Lease.take(backend, slotKey(limit, index), ttlMs, from, { holder, isWanted: from !== undefined })
  const mayTakeOver = (item: TypedItem<Holder>) =>
    isOpenReservation(item.version) ? mayOvertake : holder.workflow && fromValue(item).job === holder.job

  const taken: TypedItem<Holder>[] = []
  for (let start = 0, size = 1; start < max; start += size, size *= SAMPLE) {
    if (start > 0 && willJoin && (await getItem(backend, fullFlagKey(limit)))) break
    const indexes = numbers(start, Math.min(max, start + size)).map((offset) => (first + offset) % max)
    const seen = start === 0 ? [] : await readShared(backend, limit, indexes)
    for (const [position, index] of indexes.entries()) {
      let found = seen[position] ?? (await take(index, start === 0 ? reservation : undefined))
      if (!(found instanceof Lease) && mayTakeOver(found)) found = await take(index, found.version)
      if (found instanceof Lease) return { index, lease: found }
      taken.push(found)
    }
  }
  return taken
}

/** Jobs that arrive together at a full lock would each read all of its slots, so they share their reads. */
function readShared(backend: Connection, limit: StoredLimit, indexes: number[]) {
  return backend.combine(`read ${limit.partition}`, indexes, async (lists) => {
    const all = [...new Set(lists.flat())]
    const items: (TypedItem<Holder> | undefined)[] = await backend.store.get(all.map((index) => slotKey(limit, index)))
    const byIndex = new Map(all.map((index, position) => [index, items[position]]))
    return lists.map((list) => list.map((index) => byIndex.get(index)))
  })
}
