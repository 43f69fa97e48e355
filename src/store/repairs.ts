import type { Content, Key } from '../drivers/contract.ts'
import { shardedIndex } from './keys.ts'
import { toValue } from './records.ts'

/**
 * A repair note for the tick. It is written before work that takes several writes and deleted afterwards, so a note
 * that remains means that the process died midway. `kind` names the feature that finishes the work.
 */
export interface Repair {
  readonly kind: string
}

export const repairs = shardedIndex<Repair>('repairs')

/** How long a live process has to finish its work before the tick looks at its note. */
export const REPAIR_GRACE_MS = 60_000

const repairKey = (startedAt: number, id: string): Key => repairs.key(startedAt + REPAIR_GRACE_MS, id)

export const repairNote = <Note extends Repair>(startedAt: number, id: string, repair: Note): Key & Content => ({
  ...repairKey(startedAt, id),
  value: toValue(repair),
  version: id,
})
