import type { Attempt } from '../../delivery/attempt.ts'
import type { JobContext } from '../../delivery/job-context.ts'
import type { StoredLimit } from '../../model/limit.ts'
import type { OutgoingJob } from '../../model/outgoing.ts'
import { excludeFromTimeout } from '../../runtime/backend-error.ts'
import { Line, type LineNote, type WaitTerms } from './line.ts'
import { Lock } from './lock.ts'
import { refillSoon } from './rate-line.ts'

// What a job does as it joins or leaves a line. If more than the joining itself fails, the tick makes up for it.

export interface Wait extends Pick<WaitTerms, 'cost' | 'overtaken'> {
  readonly line: Line
  readonly limit: StoredLimit
}

/** Stores a job in the line of the limit that held it back. */
export async function join(job: JobContext, next: OutgoingJob, { line, limit, ...terms }: Wait): Promise<void> {
  const retryForSeconds = (job.state?.ending ? undefined : job.policy?.retryForSeconds) ?? Infinity
  const retryForMs = retryForSeconds < Infinity ? retryForSeconds * 1000 : undefined
  const { woken, ...envelope } = next.envelope
  const note = await line.join({ ...next, envelope }, limit, { ...terms, retryForMs })
  const advance = async () => {
    if (limit.per !== undefined) return refillSoon(line, note)
    const lock = await Lock.open(line.connection, limit)
    await lock.register(line)
    // Another job has taken the slot that this one was woken for. It may not know that jobs wait, so the offer tells
    // it.
    if (woken?.line === line.id && limit.max > 1 && (woken.slot ?? 0) < limit.max) await lock.offer(woken)
    await lock.check()
  }
  await advance().catch(job.connection.engine.events.report)
}

/** The job was sent from a line and has not met its limit, so the next in line gets the turn. */
export const giveUpTurn = (job: JobContext): Promise<void> => leave(job, (line) => line.readNote())

/** The job has reached `handle()` without meeting the limit that it waited for, as after a deploy that removed it. */
export async function reportDroppedLimit(job: JobContext): Promise<void> {
  const dropped = { job: job.envelope.job, at: job.connection.now() }
  await excludeFromTimeout(leave(job, (line) => line.amendNote((note) => (note.dropped ? undefined : { dropped }))))
  job.carry({ woken: undefined })
}

async function leave(
  { connection, envelope: { woken } }: JobContext,
  noteOf: (line: Line) => Promise<LineNote | undefined>,
) {
  if (!woken) return
  const line = new Line(connection, woken.line)
  const pass = async (note: LineNote | undefined) =>
    note &&
    (note.limit.per === undefined ? (await Lock.open(connection, note.limit)).offer(woken) : refillSoon(line, note))
  await noteOf(line).then(pass).catch(connection.engine.events.report)
}

/**
 * Whether a job can wait in a line on its own connection. On an ordered queue it must keep its message, or the rest of
 * its group would overtake it. Tenants that have a database each have no place for a line that they share.
 */
export function canWaitInLine({ connection, context }: Attempt, { isGlobal }: StoredLimit): boolean {
  if (connection.isPrivate || (isGlobal && connection.config.perTenant)) return false
  return !connection.transport.capabilities(context.queue).ordered
}
