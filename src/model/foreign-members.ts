import { is, type Rule, rule } from '../support/options.ts'

/** A member that other queues read from a job's class, and that is given somewhere else here. */
export interface ForeignMember {
  /** What it holds if it is meant that way. */
  readonly holds: Rule
  readonly advice: string
}

const amount = rule('', (value) => (typeof value === 'number' && value > 0) || is.text.test(value))
const limit = rule('', (value) => amount.test(value) || (Object(value).constructor === Object && is.object.test(value)))
const key = rule('', (value) => is.text.test(value) || is.function.test(value))

const table = (rows: [names: string, holds: Rule, advice: string][]): ReadonlyMap<string, ForeignMember> =>
  new Map(rows.flatMap(([names, holds, advice]) => names.split(' ').map((name) => [name, { holds, advice }])))

export const FOREIGN_STATICS = table([
  ['delay', amount, 'Give dispatch() the option "delay"'],
  ['idempotencyKey jobId', key, 'Give dispatch() the option "key"'],
  ['concurrency concurrencyLimit maxConcurrency', limit, 'Return a ConcurrencyLimit from middleware()'],
  ['rateLimit throttle limiter', limit, 'Return a RateLimited from middleware()'],
  ['withoutOverlapping', rule('', (value) => value === true), 'Return a WithoutOverlapping from middleware()'],
])

export const FOREIGN_METHODS = table([
  ['onFailure onFailed onFail onError', is.function, 'Name it failed()'],
  ['onSuccess onComplete onCompleted', is.function, 'Call it at the end of handle()'],
  ['undo compensate rollback onCancel', is.function, 'Give a Workflow\'s step the option "undo"'],
])
