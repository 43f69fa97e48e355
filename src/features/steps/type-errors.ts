import type { AnyJob } from '../../model/job.ts'
import { isError, NonRetryableError, textOf } from '../../support/errors.ts'

// These mistakes cannot be refused beforehand, since a subclass may have such a member or parameter of its own. So the
// TypeError that each ends in is explained.

const MISSING_OPERATION = /^_?this\d*\.(sleep|waitFor|receive|call|callMany|continueAsNew) is not a function/
const MISSING_SIGNAL =
  /^Cannot (destructure property 'signal' .* is undefined|read properties of undefined \(reading 'signal'\))/
const MISSING_ARGUMENT = /^Cannot (destructure .* is undefined|read properties of undefined)/

const messageOf = (thrown: unknown) =>
  isError(thrown) && textOf(thrown, 'name') === 'TypeError' ? textOf(thrown, 'message') : ''

/** What to throw in place of the error of `handle()`. */
export function explainJobError(job: string, instance: AnyJob, thrown: unknown): unknown {
  if (instance.handle?.length > 0 && MISSING_ARGUMENT.test(messageOf(thrown)))
    return new NonRetryableError(`${job}'s handle() has a parameter, but is given none. Read this.data.`, {
      cause: thrown,
    })
  const [, operation] = MISSING_OPERATION.exec(messageOf(thrown)) ?? []
  if (!operation) return thrown
  const message = `${job} calls this.${operation}(), which only a workflow has. Extend Workflow in place of Job.`
  return new NonRetryableError(message, { cause: thrown })
}

/** What to throw in place of the error of an ordinary job's step. */
export function explainStepError(step: string, work: () => unknown, thrown: unknown): unknown {
  if (work.length === 0 || !MISSING_SIGNAL.test(messageOf(thrown))) return thrown
  const message = `The step "${step}" expects { signal }, which only a Workflow's steps are given. Use this.signal.`
  return new NonRetryableError(message, { cause: thrown })
}
