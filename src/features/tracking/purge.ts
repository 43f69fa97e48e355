import type { JobContext } from '../../delivery/job-context.ts'
import type { JobState } from '../../model/job-state.ts'
import type { Connection } from '../../runtime/engine.ts'
import { repairNote } from '../../store/repairs.ts'
import { scan } from '../../store/scan.ts'
import { heldRecordOf } from './held-record.ts'
import { recordExpiry } from './lifetime.ts'
import { changeOwnState, readOwnState } from './store.ts'

/** The tick's note to delete items that have no lifetime of their own. */
export interface PurgeNote {
  kind: 'purge'
  partitions: readonly string[]
  /** The job whose record must be gone first. */
  id?: string
}

/**
 * Ties a partition to the running job's record, so that it is purged when that has expired. Call it before the first
 * write there. Resolves with false if this process no longer holds the record.
 */
export async function keepWithRecord(job: JobContext, partition: string): Promise<boolean> {
  const record = heldRecordOf(job)
  if (!record?.state) return false
  if (record.state.partitions?.includes(partition)) return true
  return record.commit((state) => withPartition(state, partition))
}

/** The same for a process that may have lost the record. Resolves with false if there is none any more. */
export async function keepEvenIfLost(job: JobContext, partition: string): Promise<boolean> {
  if (await keepWithRecord(job, partition)) return true
  const state = await changeOwnState(job.connection, job.envelope.id, (it) =>
    it.partitions?.includes(partition) ? undefined : withPartition(it, partition),
  )
  if (state) await planPurge(job.connection, state)
  return state !== undefined
}

const withPartition = (state: JobState, partition: string): JobState => ({
  ...state,
  partitions: [...new Set([...(state.partitions ?? []), partition])],
})

/** Has the tick purge the partitions of a job that has ended. */
export async function planPurge(connection: Connection, state: JobState): Promise<void> {
  const { partitions, envelope } = state
  const at = recordExpiry(connection, state)
  if (!partitions || at === undefined) return
  await connection.store.put([
    repairNote<PurgeNote>(at, `purge-${envelope.id}`, { kind: 'purge', partitions, id: envelope.id }),
  ])
}

/** Resolves with false if the note must stay. That is also so if the time ran out, as it may for a very long stream. */
export async function purge(
  connection: Connection,
  { partitions, id }: PurgeNote,
  signal?: AbortSignal,
): Promise<boolean> {
  // A job that was retried since has a note for its later end, or will get one.
  const stored = id !== undefined && (await readOwnState(connection, id))
  if (stored) {
    await planPurge(connection, stored.state)
    return (recordExpiry(connection, stored.state) ?? Infinity) > connection.now()
  }
  for (const partition of partitions) {
    let pages = 0
    for await (const items of scan(connection.store, [partition])) {
      if (pages++ > 0 && signal?.aborted) return false
      await connection.store.delete(items)
    }
  }
  return true
}
