import type { Envelope } from '../model/envelope.ts'
import type { AnyJob, JobClass } from '../model/job.ts'
import { classOf, lineageOf, makeJob, sourceOf } from '../model/job-class.ts'
import { unpack } from '../model/values.ts'
import type { Engine } from '../runtime/engine.ts'
import { toError, UsageError } from '../support/errors.ts'
import { readData } from './instantiate.ts'

const FIRST_PARAMETER = /\bconstructor\s*\(\s*([^\s,)=]+)/

// Constructing a job may have side effects, so each class is built again only for its first job.
const passed = new WeakSet<JobClass>()

/** Most classes have no constructor of their own, and their first dispatch then waits for nothing, as later ones do. */
export function needsConstructorCheck(Class: JobClass): boolean {
  if (passed.has(Class)) return false
  if (lineageOf(Class).some((it) => it.length > 0 || FIRST_PARAMETER.test(sourceOf(it)))) return true
  passed.add(Class)
  return false
}

/**
 * A worker calls the constructor with the job's data, which may not be what the dispatcher called it with. This refuses
 * a job that would not come out the same.
 */
export async function checkConstructor(engine: Engine, job: AnyJob, envelope: Envelope): Promise<void> {
  const Class = classOf(job)
  if (engine.config.createJob) return
  const read = await readData(Class, envelope.job, envelope).catch(toError)
  if (read instanceof Error) return
  const problem = problemOf(job, read.data, unpack(envelope))
  if (problem) {
    throw new UsageError(
      `A worker builds ${envelope.job} by calling its constructor with the job's data, and ${problem} ` +
        'Let the constructor take the data and read this.data, with a static method for other arguments, or set createJob in the config.',
    )
  }
  passed.add(Class)
}

/** A schema may change the data on purpose, so the fields are compared only where it does not. */
function problemOf(job: AnyJob, data: unknown, sent: unknown): string | undefined {
  try {
    const rebuilt = makeJob(classOf(job), data)
    const field = isEqual(data, sent) && (wrongField(job, rebuilt, data) ?? wrongPrivateField(rebuilt, data))
    return field ? `that gives its field ${field} another value.` : undefined
  } catch (error) {
    return `that throws: ${toError(error).message}`
  }
}

/** A field may differ for its own reasons, as a timestamp does. This finds one that differs because of an argument. */
function wrongField(job: AnyJob, rebuilt: AnyJob, data: unknown): string | undefined {
  const parts = [data, ...(typeof data === 'object' && data ? Object.values(data) : [])]
  return Object.entries(rebuilt).find(([key, value]: [string, unknown]) => {
    const original: unknown = Reflect.get(job, key)
    if (key === 'data' || original === undefined || isEqual(original, value)) return false
    const isLost = (value === undefined || Number.isNaN(value)) && Object(original) !== original
    const isGarbled = value === data || (typeof value === 'string' && value.includes('[object Object]'))
    return isLost || isGarbled || parts.some((part) => isEqual(part, original))
  })?.[0]
}

/** A private field cannot be read, but the source shows whether it keeps an argument that is not the data. */
function wrongPrivateField(rebuilt: AnyJob, data: unknown): string | undefined {
  if (isEqual(rebuilt.data, data)) return undefined
  return lineageOf(classOf(rebuilt))
    .map(sourceOf)
    .flatMap((source) => {
      const parameter = FIRST_PARAMETER.exec(source)?.[1]
      return [...source.matchAll(/this\.(#[\w$]+)\s*=\s*([\w$]+)/g)].filter(([, , value]) => value === parameter)
    })[0]?.[1]
}

const isEqual = (a: unknown, b: unknown) => process.getBuiltinModule('node:util').isDeepStrictEqual(a, b)
