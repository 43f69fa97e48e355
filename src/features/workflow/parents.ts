import { connectionFrom } from '../../delivery/follow-up.ts'
import type { JobContext } from '../../delivery/job-context.ts'
import { sendWake, wakeFor } from '../../delivery/wake.ts'
import type { Envelope } from '../../model/envelope.ts'
import type { JobState } from '../../model/job-state.ts'
import { type FinalOutcome, missingResultError, skipError } from '../../model/outcome.ts'
import { runIdOf } from '../../model/run-id.ts'
import { flattenError, storeError } from '../../model/stored-error.ts'
import type { OperationResult, Parent } from '../../model/wake.ts'
import type { Connection } from '../../runtime/engine.ts'
import { readHeader } from '../../store/batch-header.ts'
import { isClosed } from '../tracking/state.ts'
import { readState } from '../tracking/store.ts'
import { stopMembers } from './children.ts'
import { countFailure, countMembers, type FanOut, readTally, SHARD_SIZE, storeResult } from './members.ts'
import { storeIfLarge } from './pages.ts'

// A child's side of a call.

/** The record of a child's workflow, unless that has ended, is being undone or has continued as new. */
export async function readOpenParent(home: Connection, parent: Parent): Promise<JobState | undefined> {
  const state = (await readState(home, parent.id))?.state
  const isSameRun = state?.envelope.id === parent.id && state.runNumber === parent.run
  return isSameRun && !isClosed(state) && !state.ending ? state : undefined
}

/**
 * Whether the job is a child that nobody waits for any more. A cancel is passed down by messages, which may wait behind
 * the very children that they are for. So each child also looks for itself, all the way up.
 */
export async function isAbandoned(connection: Connection, { tracking, tenant, revived }: Envelope): Promise<boolean> {
  const parent = tracking?.parent
  if (!parent || revived) return false
  const home = await connectionFrom(connection, parent.connection, tenant)
  const [state, tally] = await Promise.all([
    readOpenParent(home, parent),
    parent.maxFailures === undefined ? undefined : readTally(fanOutOf(home, parent)),
  ])
  if (!state || tally?.isStopped) return true
  return (await isInCancelledBatch(home, state.envelope)) || isAbandoned(home, state.envelope)
}

/** Nothing tells a waiting member that its batch was cancelled. A batch that is only halted lets it go on. */
async function isInCancelledBatch(home: Connection, { batch, revived }: Envelope): Promise<boolean> {
  const header = batch && revived !== true ? await readHeader(home, batch.id) : undefined
  return header?.cancelledAt !== undefined && !header.isHalted
}

const fanOutOf = (connection: Connection, { id, run, op, round, maxFailures }: Parent): FanOut => ({
  connection,
  runId: runIdOf(id, run),
  op,
  round,
  maxFailures,
})

export async function reportToParent(job: JobContext, outcome: FinalOutcome): Promise<void> {
  const { connection, envelope } = job
  const parent = envelope.tracking?.parent as Parent
  const { op, round, run, index, queue } = parent
  const home = await connectionFrom(connection, parent.connection, envelope.tenant)
  // Nothing would purge what a child stored for a workflow that has long ended.
  const mayBeLate = envelope.revived || (outcome.kind === 'skipped' && outcome.withCall)
  if (mayBeLate && !(await readOpenParent(home, parent))) return
  const workflow = { ...parent, tenant: envelope.tenant }
  const wake = (kind: 'call' | 'callMany', result: OperationResult) =>
    sendWake(home, wakeFor(home, workflow, { op, round, run, kind, result }), queue)
  const result = await resultOfChild(job, outcome)
  const fanOut = fanOutOf(home, parent)
  if (index === undefined) return wake('call', await storeIfLarge(home, fanOut.runId, result))

  // The result comes before the count, so that the parent finds every result once it is woken.
  await storeResult(fanOut, index, result)
  if (outcome.kind === 'failed' && parent.maxFailures !== undefined) {
    const { isStopped, shards } = await countFailure(fanOut, index)
    const members = { op, round, run, children: { connection: connection.name }, count: (shards ?? 0) * SHARD_SIZE }
    if (isStopped) await stopMembers(home, workflow, queue, members)
  }
  const tally = await countMembers(fanOut, [index])
  if (tally) await wake('callMany', { isStopped: tally.isStopped })
}

/** A child's end as its parent sees it. One that its middleware skipped has done its part, and has no value. */
async function resultOfChild({ connection, envelope }: JobContext, outcome: FinalOutcome): Promise<OperationResult> {
  const { cipher } = connection.engine
  const child = { id: envelope.id, job: envelope.job }
  const failWith = async (error: Error) => {
    const { stack, ...brief } = flattenError(error)
    return { child, error: await storeError(cipher, brief, envelope) }
  }
  if (outcome.kind === 'failed') return { child, error: outcome.error }
  if (outcome.kind === 'skipped')
    return outcome.reason === 'middleware' ? { child } : failWith(skipError(envelope, outcome.reason))
  if (!outcome.result?.isMissing) return { child, value: outcome.result }
  return failWith(missingResultError(String((await cipher.open(outcome.result, envelope)).data)))
}
