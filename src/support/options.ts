import { show, UsageError } from './errors.ts'
import { kinds } from './kinds.ts'

/** A validation rule for an option. `expected` completes the sentence "It must be …". */
export interface Rule {
  readonly expected: string
  test(value: unknown): boolean
}

export const rule = (expected: string, test: Rule['test']): Rule => ({ expected, test })

const CENTURY_SECONDS = 100 * 366 * 86_400
const isSeconds = (value: unknown) => typeof value === 'number' && value >= 0 && value <= CENTURY_SECONDS

export const is = {
  anything: rule('anything', () => true),
  boolean: rule('true or false', (value) => typeof value === 'boolean'),
  text: rule('a string that is not empty', (value) => typeof value === 'string' && value !== ''),
  textOrNumber: rule('a string or a number', (value) => ['string', 'number', 'bigint'].includes(typeof value)),
  label: rule(
    'a string of 1 to 256 characters',
    (value) => typeof value === 'string' && value !== '' && value.length <= 256,
  ),
  abortSignal: rule('an AbortSignal', (value) => value instanceof AbortSignal),
  function: rule('a function', (value) => typeof value === 'function'),
  object: rule('an object', (value) => typeof value === 'object' && value !== null),
  date: rule('a valid Date', (value) => kinds().isDate(value) && isSeconds(Math.abs(+value - Date.now()) / 1000)),
  seconds: rule('a number of seconds, from 0 to 100 years', isSeconds),
  positiveSeconds: rule('a number of seconds above 0', (value) => isSeconds(value) && value !== 0),
  count: rule('a whole number, 0 or more', (value) => Number.isSafeInteger(value) && (value as number) >= 0),
  positiveCount: rule('a whole number, 1 or more', (value) => Number.isSafeInteger(value) && (value as number) >= 1),
  queueName: rule(
    'a queue name of up to 80 letters, digits, "-" and "_", with an optional ".fifo"',
    (value) => typeof value === 'string' && /^[\w-]{1,80}(\.fifo)?$/.test(value),
  ),
} as const

/** The rules of the options that every connection takes. */
export const connectionRules = { queue: is.queueName, afterCommit: is.boolean } as const

export function check(what: string, value: unknown, { expected, test }: Rule): void {
  if (!test(value)) throw new UsageError(`${what} must be ${expected}, but it is ${show(value)}.`)
}

/** Refuses unknown options, with a suggestion, and values that break their rule. Undefined counts as not given. */
export function checkOptions(
  owner: string,
  options: object,
  rules: Readonly<Record<string, Rule>>,
  advice?: ReadonlyMap<string, string>,
): void {
  check(`The options of ${owner}`, options, is.object)
  for (const [name, value] of Object.entries(options)) {
    const optionRule = Object.hasOwn(rules, name) ? rules[name] : undefined
    if (!optionRule)
      throw new UsageError(
        `${owner} has no option "${name}". ${advice?.get(name) ?? suggest(name, Object.keys(rules))}`,
      )
    if (value !== undefined) check(`The option "${name}" of ${owner}`, value, optionRule)
  }
}

/** Returns a sentence that suggests the nearest known name, or lists the names if none is close. */
export function suggest(given: string, known: readonly string[]): string {
  if (known.length === 0) return 'There are none yet.'
  const typed = given.slice(0, 100).trim().toLowerCase()
  const nearest = known
    .map((name) => ({ name, distance: editDistance(typed, name.toLowerCase()) }))
    .reduce((best, other) => (other.distance < best.distance ? other : best))
  if (nearest.distance <= Math.max(2, typed.length / 3)) return `Did you mean "${nearest.name}"?`
  return `Choose from: ${known.slice(0, 30).join(', ')}.`
}

export function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index)
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1]
    for (let j = 0; j < to.length; j++) {
      const replace = (row[j] ?? 0) + (from[i] === to[j] ? 0 : 1)
      next.push(Math.min(replace, (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1))
    }
    row = next
  }
  return row[to.length] ?? 0
}
