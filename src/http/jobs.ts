import type { Handler } from 'hono'
import { dataOfRequest, type JobRequest, optionsOfRequest } from '../admin/job-request.ts'
import { enqueueAll } from '../delivery/dispatch.ts'
import { EnvelopeBuilder } from '../delivery/envelope-builder.ts'
import type { JobClass } from '../model/job.ts'
import { makeJob } from '../model/job-class.ts'
import type { PreparedJob } from '../model/outgoing.ts'
import type { Engine } from '../runtime/engine.ts'
import { show, UsageError } from '../support/errors.ts'
import { check, is, suggest } from '../support/options.ts'
import { HttpError } from './access.ts'
import { readJson } from './body.ts'

const MAX_ENTRIES = 10_000
const EXAMPLE = '{"job":"Name","data":{}}'
const UNSENT = { status: 'failed', error: 'The job could not be dispatched. The cause is in the log of the server.' }

/** `POST /jobs`. Every entry is checked before any is sent, so a refused request has changed nothing. */
export function acceptJobs(engine: Engine, dispatchable: readonly string[], maxBodyBytes: number): Handler {
  const classes = new Map(dispatchable.map((name) => [name, registered(engine, name)]))
  return async (c) => {
    const body = await readJson(c, maxBodyBytes, EXAMPLE)
    if (body === undefined) throw new HttpError(400, `The body must be JSON, as in ${EXAMPLE}.`)
    const jobs = await prepareAll(engine, classes, body)
    const errors = new Map<string, Error>()
    const unsent = (error: Error) => {
      errors.set(error.message, error)
      return UNSENT
    }
    const results = (await enqueueAll(engine, jobs)).map((it) => (it instanceof Error ? unsent(it) : it))
    for (const error of errors.values()) engine.events.report(error)
    const status = errors.size === 0 ? 202 : results.every((result) => result === UNSENT) ? 503 : 207
    return c.json(Array.isArray(body) ? results : results[0], status)
  }
}

function registered({ jobs }: Engine, name: string): JobClass {
  check('Each name in dispatchable', name, is.text)
  const Class = jobs.find(name)
  if (Class) return Class
  throw new UsageError(`"${name}" is listed as dispatchable, but no job has that name. ${suggest(name, jobs.names())}`)
}

async function prepareAll(
  engine: Engine,
  classes: ReadonlyMap<string, JobClass>,
  body: unknown,
): Promise<PreparedJob[]> {
  const entries: JobRequest[] = Array.isArray(body) ? body : [body]
  if (entries.length > MAX_ENTRIES)
    throw new HttpError(413, `A request takes up to ${MAX_ENTRIES} jobs. Split it into several.`)
  const plain = new EnvelopeBuilder(engine, {})
  const jobs: PreparedJob[] = []
  try {
    for (const entry of entries) {
      const options = optionsOfRequest(entry)
      const Class = classes.get(entry.job)
      if (!Class) throw new HttpError(403, `${show(entry.job)} is not listed as dispatchable.`)
      const builder = options ? new EnvelopeBuilder(engine, options) : plain
      jobs.push(await builder.job(makeJob(Class, dataOfRequest(entry))))
    }
  } catch (error) {
    if (!(error instanceof UsageError || error instanceof HttpError)) throw error
    const place = Array.isArray(body) ? `No job was dispatched. At index ${jobs.length}: ` : ''
    throw new HttpError(error instanceof HttpError ? error.status : 400, place + error.message)
  }
  return jobs
}
