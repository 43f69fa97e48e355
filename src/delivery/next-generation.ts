import type { OutgoingJob } from '../model/outgoing.ts'

/** The job for a retry by hand, with no attempts spent. It runs under a claim, since the retry may be sent twice. */
export function nextGeneration({ envelope, queue }: Omit<OutgoingJob, 'delayMs'>, now: number): OutgoingJob {
  const { attempts, hop, nextAt, retrying, bounces, awaitedDeploy, depth, round, backendErrors, ...lasting } = envelope
  const generation = (envelope.generation ?? 0) + 1
  // What stood between the job and its first run does not apply again, and it runs even if its batch or call is over.
  const reset = {
    debounce: undefined,
    duplicate: undefined,
    coverId: undefined,
    ticket: undefined,
    bookings: undefined,
    woken: undefined,
    alone: undefined,
    actedOnError: undefined,
  }
  const revived = envelope.batch || envelope.tracking?.parent ? true : envelope.revived
  return { envelope: { ...lasting, ...reset, dueAt: now, generation, once: true, revived }, queue, delayMs: 0 }
}
