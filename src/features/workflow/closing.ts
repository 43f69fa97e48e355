import type { JobContext } from '../../delivery/job-context.ts'
import type { JobState } from '../../model/job-state.ts'
import { childId, runIdOf } from '../../model/run-id.ts'
import type { Connection } from '../../runtime/engine.ts'
import { sortable } from '../../store/keys.ts'
import { repairNote } from '../../store/repairs.ts'
import { deleteAll } from '../../store/scan.ts'
import { mapLimited } from '../../support/collections.ts'
import { bodyKey } from '../tracking/keys.ts'
import { isClosed } from '../tracking/state.ts'
import { readState } from '../tracking/store.ts'
import { CANCELS_AT_ONCE, cancelChild, stopMembers } from './children.ts'
import { runOf } from './entries.ts'
import { handOverFrom, inboxIdOf, inboxOf, messagesOf } from './inbox.ts'
import type { Log } from './log.ts'
import { partitionsOf } from './members.ts'
import { partitionOf } from './pages.ts'
import { withdrawTimer } from './waits.ts'

// What follows the end of a run, whether the workflow has ended or continues as new.

/** The tick's note to delete what a run has stored. */
export interface RunNote {
  kind: 'run'
  id: string
  run: number | undefined
  /** The `op` of each `callMany`. */
  fanOuts: string[]
  /** The messages that no later run needs. */
  inbox: { id: string; below: number } | undefined
  /** The number of the run whose data is no longer needed. */
  body: number | undefined
}

/** Ends what the run still waits for. */
export async function abandonPending(job: JobContext, { runNumber: run }: JobState, log: Log): Promise<void> {
  const { connection, envelope, queue } = job
  await mapLimited(log.pending, CANCELS_AT_ONCE, async ({ op, round, kind, until, children, atMost: count = 0 }) => {
    if (children && kind === 'call') await cancelChild(job, childId(log.runId, op), children)
    else if (children) await stopMembers(connection, envelope, queue, { op, round, run, children, count })
    else if (until !== undefined && kind !== 'receive') await withdrawTimer(job, { op, round, run }, until)
  })
}

/** Has the tick delete the run's items at this time. */
export async function planRunPurge(connection: Connection, state: JobState, log: Log, at: number): Promise<void> {
  const { envelope, runNumber: run, inbox } = state
  const operations = [...log.ended.map(({ entry }) => entry), ...log.pending]
  const fanOuts = [...new Set(operations.filter(({ kind }) => kind === 'callMany').map(({ op }) => op))]
  const isOver = isClosed(state)
  // A cancel may have overtaken a continuation that had stored its data.
  const body = isOver ? (run ?? 0) + 1 : state.hasStoredBody ? (run ?? 0) : undefined
  if (isOver && fanOuts.length === 0 && !mayHaveItems(state, log)) return
  const below = isOver ? handOverFrom(state) : inboxOf(state).received
  const messages = inbox && { id: inboxIdOf(state), below }
  const note: RunNote = { kind: 'run', id: envelope.id, run, fanOuts, inbox: messages, body }
  await connection.store.put([repairNote(at, log.runId, note)])
}

/** A worker that died, or was stopped, may have written an item that the log does not mention. */
function mayHaveItems(state: JobState, log: Log): boolean {
  const run = runOf(state)
  const wasClean = state.status === 'completed' && (state.attempts?.length ?? 0) <= 1 && log.pendingCount === 0
  const hasItems = run.paged || run.isWide || log.ended.some(({ entry }) => entry.stored)
  return Boolean(hasItems || state.inbox || (!wasClean && (state.run || state.attempts)))
}

export async function purgeRun(connection: Connection, { id, run, fanOuts, inbox, body }: RunNote): Promise<void> {
  const { store } = connection
  const current = (await readState(connection, id))?.state
  // The note is written before a run continues as new, which may then not have happened.
  if (current?.envelope.id === id && current.runNumber === run && !isClosed(current)) return
  const isRestarted = current?.envelope.id === id && (current.runNumber ?? 0) === body
  const runId = runIdOf(id, run)
  const partitions = [partitionOf(runId), ...fanOuts.flatMap((op) => partitionsOf(runId, op))]
  await mapLimited(partitions, 4, (partition) => deleteAll(store, partition))
  if (body !== undefined && !isRestarted)
    await store.delete((await store.get([bodyKey(id, body)])).filter((item) => item !== undefined))
  if (!inbox) return
  const isInUse =
    current && inboxIdOf(current) === inbox.id && !(current.envelope.id === id && current.runNumber === run)
  await purgeInbox(connection, inbox.id, isInUse ? inbox.below : Infinity)
}

/** The runs of one conversation are often purged together, and each would otherwise delete the same messages. */
function purgeInbox(connection: Connection, id: string, below: number): Promise<undefined> {
  return connection.combine(`purge ${id}`, below, async (bounds) => {
    const last = Math.max(...bounds)
    await deleteAll(connection.store, messagesOf(id), last < Infinity ? { below: sortable(last) } : {})
    return []
  })
}
