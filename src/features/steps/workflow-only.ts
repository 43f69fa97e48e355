import { isError, NonRetryableError, textOf } from '../../support/errors.ts'

// A Job has no members that could refuse these calls, since a subclass may have its own. So Node's errors are explained.

const MISSING_OPERATION = /^_?this\d*\.(sleep|waitFor|receive|call|callMany|continueAsNew) is not a function/
const MISSING_SIGNAL =
  /^Cannot (destructure property 'signal' .* is undefined|read properties of undefined \(reading 'signal'\))/

const messageOf = (thrown: unknown) =>
  isError(thrown) && textOf(thrown, 'name') === 'TypeError' ? textOf(thrown, 'message') : ''

/** What to throw in place of the error of an ordinary job's `handle()`. */
export function explainJobError(job: string, thrown: unknown): unknown {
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
