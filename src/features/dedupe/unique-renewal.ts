import type { DeliveryContext, JobContext } from '../../delivery/job-context.ts'
import { within } from '../../runtime/context.ts'
import { keepStandbys } from './standby.ts'
import { renewLock, takeLockLate } from './unique-lock.ts'

// Without `uniqueFor`, a lock lasts as long as its job. It lapses only when the job has been due and unseen for the
// envelope's `forMs`, as when its message was purged.

/** A running job renews its lock this long before the lock would lapse. */
const MARGIN_MS = 600_000

const isRenewed = ({ envelope, Class }: JobContext) => envelope.unique && Class?.uniqueFor === undefined

/** Keeps the job's lock while it runs. A short job that starts in good time costs no request. */
export async function withUniqueLock<Result>(job: DeliveryContext, run: () => Promise<Result>): Promise<Result> {
  if (!isRenewed(job)) return run()
  const { connection, envelope, policy } = job
  const forMs = envelope.unique?.forMs ?? 0
  const timeoutMs = policy && policy.timeoutSeconds < Infinity ? Math.ceil(policy.timeoutSeconds * 1000) : 0
  let leftMs = envelope.dueAt + forMs - connection.now()
  // A job that has waited may have a lock that never lapses, or may have lost it.
  if (envelope.hop || envelope.workflow || leftMs < timeoutMs + MARGIN_MS) {
    leftMs = timeoutMs + forMs
    if (!(await renewLock(connection, envelope, leftMs))) await takeLockLate(job, leftMs)
  }

  let renewing: Promise<unknown> | undefined
  const renew = () => {
    cancelTimer = connection.clock.after(MARGIN_MS / 2, renew)
    renewing = within({}, () => renewLock(connection, envelope, forMs)).catch(connection.engine.events.report)
  }
  let cancelTimer = connection.clock.after(leftMs - MARGIN_MS, renew)
  try {
    return await run()
  } finally {
    cancelTimer()
    // A renewal that landed later would cut short the lifetime that the job's next wait gives the lock.
    await renewing
  }
}

/** Keeps the job's lock, and the dispatches that were dropped in its favour, through a wait. */
export async function renewForWait(job: DeliveryContext, delayMs: number): Promise<void> {
  const { connection, envelope } = job
  const { report } = connection.engine.events
  const dueAt = connection.now() + delayMs
  if (isRenewed(job)) {
    // Nobody knows when a job in a line, or a waiting workflow, will be due.
    const ttlMs = job.line || job.isSuspended ? undefined : delayMs + (envelope.unique?.forMs ?? 0)
    // The lock has lapsed if the dispatcher could not confirm it.
    if (!(await renewLock(connection, { ...envelope, dueAt }, ttlMs))) await takeLockLate(job, ttlMs)
  }
  if (envelope.unique?.revocable || envelope.coverId) await keepStandbys(connection, envelope, dueAt).catch(report)
}

/** The store was down when the job began its wait, so its message has come early for this. */
export async function renewAfterOutage(job: JobContext): Promise<void> {
  const { connection, envelope } = job
  const { nextAt: dueAt = 0, unique } = envelope
  const leftMs = Math.ceil(dueAt - connection.now())
  if (isRenewed(job) && leftMs > 0) await renewLock(connection, { ...envelope, dueAt }, leftMs + (unique?.forMs ?? 0))
}
