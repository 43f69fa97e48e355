import { currentAttempt } from '../delivery/attempt.ts'
import { textOf, toError } from '../support/errors.ts'

/**
 * Node ends the process when a promise that nobody awaits rejects, which would take every other job with it. So the job
 * that made the promise is blamed instead. Any other rejection, and any that the user's code listens for, is left alone.
 */
export function blameJobsForRejections(): void {
  process.on('unhandledRejection', (thrown) => {
    if (process.listenerCount('unhandledRejection') > 1) return
    const attempt = currentAttempt.get()
    if (!attempt) throw thrown
    const { job, id, sealed, sealsErrors } = attempt.envelope
    const cause = toError(thrown)
    const what = `${job} did not await a promise, which rejected`
    if (!attempt.hasEnded) return attempt.failWith(new Error(`${what}. Await all the job's work.`, { cause }))
    const isSecret = sealed !== undefined || sealsErrors || attempt.context.Class?.encrypted
    const detail = isSecret ? '' : ` The error was: ${textOf(cause, 'message')}`
    attempt.connection.engine.events.report(
      new Error(`${what} after the attempt of ${id} had ended. Await all the job's work.${detail}`, { cause }),
    )
  })
}
