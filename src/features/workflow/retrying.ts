import { connectionFrom } from '../../delivery/follow-up.ts'
import type { JobContext } from '../../delivery/job-context.ts'
import type { Envelope } from '../../model/envelope.ts'
import type { JobState } from '../../model/job-state.ts'
import type { Parent } from '../../model/wake.ts'
import type { Connection } from '../../runtime/engine.ts'
import { isClosed } from '../tracking/state.ts'
import { changeOwnState, readOwnState } from '../tracking/store.ts'
import { hasFailed, runOf } from './entries.ts'
import { Log } from './log.ts'
import { rootNameOf } from './operation.ts'
import { isAbandoned, readOpenParent } from './parents.ts'

/** Why a retry by hand could repeat or skip work, and whether the option `resume` allows it anyway. */
export interface RetryRefusal {
  readonly message: string
  readonly canResume: boolean
}

const RESUME = 'or retry it with resume (--resume) to go on anyway.'

export async function checkRetry(connection: Connection, envelope: Envelope): Promise<RetryRefusal | undefined> {
  const { id, job, undoOf, workflow, tracking, tenant } = envelope
  const refuse = (why: string, canResume: boolean) => ({ message: `${job} ${id} was not retried: ${why}`, canResume })
  if (undoOf) return refuse(`it stands for an undo of ${undoOf}. Undo that step yourself, and forget this job.`, false)
  if (envelope.actedOnError)
    return refuse(`it ran other steps after it saw its error. Dispatch it again to run it afresh, ${RESUME}`, true)
  if (workflow) {
    const state = (await readOwnState(connection, id))?.state
    if (!state || (state.status === 'failed' && isClosed(state)))
      return refuse('its steps have been undone. Use replay to run it afresh.', false)
    if (state.status === 'failed' && (await hasActedOnError(connection, state)))
      return refuse(`it ran other operations after it saw its error. Use replay to run it afresh, ${RESUME}`, true)
  }
  const parent = tracking?.parent
  if (!parent || (await wantsAgain(connection, parent, tenant))) return undefined
  const why = `its workflow ${parent.id}, or one above that, has been given its error and may have acted on it. Retry or replay the workflow, ${RESUME}`
  return refuse(why, true)
}

/** Whether the workflow has failed without acting on this child's error, so that its retry calls the child again. */
async function wantsAgain(from: Connection, parent: Parent, tenant: string | undefined): Promise<boolean> {
  const home = await connectionFrom(from, parent.connection, tenant)
  const state = await readOpenParent(home, parent)
  if (!state || (state.status === 'failed' && (await hasActedOnError(home, state)))) return false
  const log = await Log.read(home, state)
  const { seen = Infinity } = runOf(state)
  const isUnseen = seen < Infinity && (log.find(parent)?.place ?? Infinity) >= seen
  if (!isUnseen && (log.roundOf(parent.op) ?? 0) <= (parent.round ?? 0)) return false
  // The workflow may be a child too, and the one above it may have acted on its failure.
  const above = state.envelope.tracking?.parent
  if (!above) return true
  return state.status === 'failed' ? wantsAgain(home, above, tenant) : !(await isAbandoned(home, state.envelope))
}

/** Before its parent's retry can reopen a child that failed under format 2, its record must say whether that is safe. */
export async function noteOldFailure({ connection, envelope: { id } }: JobContext): Promise<void> {
  const state = (await readOwnState(connection, id))?.state
  if (state?.status !== 'failed' || state.actedOnError || !(await hasActedOnError(connection, state))) return
  await changeOwnState(connection, id, (now) => (now.status === 'failed' ? { ...now, actedOnError: true } : undefined))
}

/** A record of format 2 does not say, but its log shows what began after the error that a retry would run again. */
async function hasActedOnError(connection: Connection, state: JobState): Promise<boolean> {
  if (state.actedOnError !== undefined || !runOf(state).rounds) return state.actedOnError === true
  const log = await Log.read(connection, state)
  const entries = log.ended.map(({ entry }) => entry)
  const isVoided = ({ op, round = 0 }: (typeof entries)[0]) => round < (log.roundOf(rootNameOf(op)) ?? 0)
  const place = entries.findLastIndex((entry) => hasFailed(entry) && isVoided(entry))
  const fatal = entries[place]
  return (
    fatal !== undefined && entries.slice(place + 1).some(({ startedAt }) => startedAt >= fatal.startedAt + fatal.tookMs)
  )
}
