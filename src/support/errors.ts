import type { InspectOptions } from 'node:util'

/** A mistake in how Quayside was called or configured. Its message names the remedy, so it needs no stack trace. */
export class UsageError extends Error {
  override name = 'UsageError'

  static {
    recogniseAcrossCopies(UsageError, 'UsageError')
  }
}

/**
 * Throw this from `handle()` to fail the job now, whatever attempts remain.
 *
 * @example
 * if (!order) throw new NonRetryableError('The order was deleted.')
 */
export class NonRetryableError extends Error {
  override name = 'NonRetryableError'

  static {
    recogniseAcrossCopies(NonRetryableError, 'NonRetryableError')
  }
}

/**
 * Makes `instanceof` accept the same class from another copy of Quayside. An app has two copies when a framework bundles
 * its routes separately, or when it loads both the ES and the CommonJS build. Subclasses keep the usual check.
 */
export function recogniseAcrossCopies(Class: { prototype: object }, name: string): void {
  const brand = Symbol.for(`quayside.${name}`)
  Object.defineProperty(Class.prototype, brand, { value: true })
  Object.defineProperty(Class, Symbol.hasInstance, {
    value(this: unknown, value: unknown) {
      return this === Class ? brand in Object(value) : Function.prototype[Symbol.hasInstance].call(this, value)
    },
  })
}

const util = () => process.getBuiltinModule('node:util')

/**
 * Returns `fallback` if `read` throws. A job may throw anything, even a revoked proxy or an object whose getters throw.
 */
export function orElse<Value>(read: () => Value, fallback: Value): Value {
  try {
    return read()
  } catch {
    return fallback
  }
}

export const fieldOf = (error: object, name: string): unknown => orElse(() => Reflect.get(error, name), undefined)

export const textOf = (error: Error, name: 'name' | 'message'): string =>
  orElse(() => describeThrown(error[name] ?? ''), `(The ${name} of this error cannot be read.)`)

/** This also recognizes the errors of another realm, such as `node:vm` or Jest's sandbox. */
export const isError = (value: unknown): value is Error =>
  orElse(() => value instanceof Error || util().types.isNativeError(value), false)

function isSafeToRead(error: Error): boolean {
  const fields = [error.name, error.message, error.stack ?? '']
  return error instanceof Error && fields.every((field) => typeof field === 'string')
}

/**
 * Returns an `Error` whose name, message and stack are strings. If the thrown value is one already, it is returned as
 * is.
 */
export function toError(thrown: unknown): Error {
  if (!isError(thrown)) return new Error(describeThrown(thrown), { cause: thrown })
  if (orElse(() => isSafeToRead(thrown), false)) return thrown
  const copy = Object.assign(new Error(textOf(thrown, 'message')), { name: textOf(thrown, 'name') })
  for (const name of ['stack', 'code', 'cause', 'errors']) {
    const value = fieldOf(thrown, name)
    if (name === 'stack' ? typeof value === 'string' : value !== undefined) Reflect.set(copy, name, value)
  }
  return copy
}

/** The text of a thrown value that is not an `Error`. */
export const describeThrown = (value: unknown): string =>
  typeof value === 'string' ? value : inspect(value, { depth: 3, maxStringLength: 2000, maxArrayLength: 10 }, 8000)

/** A short rendering of any value, for a message. */
export const show = (value: unknown): string =>
  inspect(value, { depth: 1, maxStringLength: 80, maxArrayLength: 5 }, 1000)

function inspect(value: unknown, options: InspectOptions, maxLength: number): string {
  if (typeof value === 'bigint' && BigInt.asIntN(256, value) !== value) return 'a very large BigInt'
  const text = orElse(
    () => util().inspect(value, { ...options, breakLength: Infinity, compact: true }),
    'a value that cannot be shown',
  )
  return text.length > maxLength ? `${text.slice(0, maxLength)}…` : text
}

/**
 * Returns the `catch` handler for importing an optional peer. The `catch` also tells bundlers that it may be missing.
 */
export const missingPeer =
  (name: string) =>
  (cause: NodeJS.ErrnoException): never => {
    if (!String(cause.code).endsWith('MODULE_NOT_FOUND')) throw cause
    throw new UsageError(`The package "${name}" is needed here but is not installed. Run: npm install ${name}`, {
      cause,
    })
  }

export const namedError = (name: string, message: string): Error => Object.assign(new Error(message), { name })
