import type { DeliveryContext, JobContext } from '../../delivery/job-context.ts'
import { deferral, type FinalOutcome, type Outcome } from '../../model/outcome.ts'
import { sendStandby, wasRevoked } from './standby.ts'
import { takeLockLate, unlock } from './unique-lock.ts'

const LONGEST_LOCK_WAIT_SECONDS = 30

// A unique job holds a lock from its dispatch to its end. A dispatch that finds the lock taken is a duplicate.

/** Decides about a duplicate that was sent anyway, because a batch counts it or other work depends on it. */
export async function checkDuplicate(job: DeliveryContext): Promise<Outcome | undefined> {
  const { connection, envelope } = job
  if (envelope.batch) return { kind: 'skipped', reason: 'duplicate' }
  const mayRun = connection.config.inline || (await takeLockLate(job))
  if (!mayRun) return deferral(Math.min(LONGEST_LOCK_WAIT_SECONDS, 2 ** (envelope.hop ?? 0)))
  job.carry({ duplicate: undefined })
  return undefined
}

/** For `uniqueUntilProcessing`. */
export async function releaseLockEarly(job: JobContext): Promise<void> {
  await unlock(job.connection, job.envelope)
  job.carry({ unique: undefined })
}

export async function releaseUniqueLock({ connection, envelope }: JobContext, outcome: FinalOutcome): Promise<void> {
  await unlock(connection, envelope)
  if (envelope.unique?.revocable && wasRevoked(outcome)) await sendStandby(connection, envelope)
}
