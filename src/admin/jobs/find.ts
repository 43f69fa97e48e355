import { storedForms } from '../../delivery/labels.ts'
import { keepTrackedMs } from '../../features/tracking/lifetime.ts'
import { readOwnState, readState, type StoredState } from '../../features/tracking/store.ts'
import type { JobClass } from '../../model/job.ts'
import { isJobClass } from '../../model/job-class.ts'
import type { JobRecord } from '../../model/job-record.ts'
import { keyedId } from '../../model/keyed-id.ts'
import { currentTenant, isVisible } from '../../runtime/context.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { UsageError } from '../../support/errors.ts'
import { normalizeId, timeOfId } from '../../support/ids.ts'
import { check, is } from '../../support/options.ts'
import { describeFailure } from '../failed/operations.ts'
import { findRecord } from '../failed/search.ts'
import { type DescribeOptions, describeFailedJob, describeState, readForList } from './describe.ts'
import { isHiddenDevRecord } from './dev-records.ts'

/** A job's id, or its class (or name) and the key that it was dispatched with. */
export type JobReference = readonly [id: string] | readonly [job: JobClass | string, key: string]

export interface Found extends StoredState {
  readonly connection: Connection
}

/** The record of a tracked job, if the current tenant may see it. */
export async function findState(engine: Engine, [first, key]: JobReference): Promise<Found | undefined> {
  const ids = key === undefined && !isJobClass(first) ? idsIn(first) : await idsForKey(engine, first, key)
  for (const connection of await engine.searchScope()) {
    for (const id of ids) {
      const stored = await (key === undefined ? readOwnState : readState)(connection, id)
      if (!stored || isHiddenDevRecord(stored.state.envelope)) continue
      if (isVisible(stored.state.envelope.tenant)) return { ...stored, connection }
    }
  }
  return undefined
}

export async function findJob(
  engine: Engine,
  reference: JobReference,
  { decrypt = true, ...options }: Partial<DescribeOptions> = {},
): Promise<JobRecord | undefined> {
  const found = await findState(engine, reference)
  if (found) return describeState(found.connection, found.state, { decrypt, withSteps: true, ...options })
  const failure = reference[1] === undefined ? await findRecord(engine, reference[0] as string) : undefined
  return failure && describeFailedJob(await describeFailure(failure, { decrypt }))
}

/** A tracked job as a row of the dashboard shows it, within the refresh's budget. */
export async function findForList(engine: Engine, id: string): Promise<JobRecord | undefined> {
  for (const connection of await engine.searchScope()) {
    const read = async () => (await readOwnState(connection, id))?.state
    const state = await readForList(connection, read, ({ envelope }) => isVisible(envelope.tenant))
    if (state) return describeState(connection, state, { decrypt: false })
  }
  return undefined
}

function idsIn(given: unknown): string[] {
  check('The id of a job', given, is.text)
  const id = normalizeId(given as string)
  return /^[a-z\d-]{1,64}$/.test(id) ? [id] : []
}

/** Any time will do, since a keyed job's record is stored under the rest of its id. */
async function idsForKey(engine: Engine, job: JobClass | string, key: string | undefined): Promise<string[]> {
  check('The key of a job', key, is.label)
  const name = isJobClass(job) ? engine.jobs.nameOf(job) : job
  check('The job to find', name, is.text)
  const Class = isJobClass(job) ? job : engine.jobs.find(name)
  const forms = Class && !Class.encrypted ? [key as string] : await storedForms(engine, key as string)
  return forms.map((form) => keyedId(0, currentTenant(), name, form))
}

/** An id tells when its job was dispatched, and so whether its record can have expired. */
export function noSuchJob(engine: Engine, id: string): Error {
  const isId = /^[\da-f]{8}-[\da-f]{4}-7/.test(normalizeId(id))
  const isOld = isId && engine.clock.now() - timeOfId(normalizeId(id)) > keepTrackedMs(engine)
  const why = isOld
    ? 'It is older than keepTracked, so its record has expired, if it had one. Raise keepTracked, or store the result yourself.'
    : `Give its class "static tracked = true", or dispatch it with a key.${isId ? '' : ' For the id of a key, use findJob(Class, key).'}`
  const tenant = currentTenant() === undefined ? '' : " Another tenant's job is not found either."
  return new UsageError(`There is no tracked job "${id}". ${why}${tenant}`)
}
