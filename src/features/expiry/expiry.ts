import type { JobContext } from '../../delivery/job-context.ts'
import type { Envelope } from '../../model/envelope.ts'
import type { JobClass } from '../../model/job.ts'
import { toMs } from '../../support/clock.ts'
import { hasResults } from '../steps/results.ts'

/** Resolves with whether the job has not started within `expiresAfter` of its due time. Waiting behind a limit is no start. */
export async function isTooLate(job: JobContext): Promise<boolean> {
  const { Class, connection, envelope, state } = job
  if (!hasExpired(Class, envelope, await connection.exactNow())) return false
  // A worker that died in the job could not mark its message, but what it had stored shows that the job has started.
  // An attempt that was recorded after the expiry was cut off before the job's code.
  const wasInTime = state?.attempts?.some(({ startedAt }) => !hasExpired(Class, envelope, startedAt))
  const hasStarted = state?.run ?? (wasInTime || (envelope.stepped && (await hasResults(job))))
  if (hasStarted) job.carry({ started: true })
  return !hasStarted
}

export const expires = (Class: JobClass | undefined): boolean => Class?.expiresAfter !== undefined

export const canStillExpire = ({ Class, envelope }: JobContext): boolean => !envelope.started && expires(Class)

export function hasExpired(Class: JobClass | undefined, envelope: Envelope, now: number): boolean {
  // The job may have run before its class had this setting, and its message then lacks `started`.
  if (envelope.started || envelope.attempts) return false
  return now > envelope.dueAt + toMs(Class?.expiresAfter ?? Infinity)
}
