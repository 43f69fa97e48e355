import type { StoredFailure } from '../../features/failed/records.ts'
import { unlessUnreadable } from '../../model/cipher.ts'
import { HIDDEN_ERROR, readError } from '../../model/stored-error.ts'
import { type Packed, unpack } from '../../model/values.ts'
import type { Engine } from '../../runtime/engine.ts'
import { check, checkOptions, is, type Rule } from '../../support/options.ts'
import { take } from '../../support/streams.ts'
import { cursorAt, placeOf, TIMED } from '../cursors.ts'
import type { FailedJob, FailedListOptions } from './failed-job.ts'
import { forgetRecords, type RetryOptions, retryRecords } from './retry.ts'
import { findRecord, recordOf, searchFailures } from './search.ts'

const LIST_RULES = {
  queue: is.queueName,
  job: is.text,
  error: is.text,
  group: is.text,
  since: is.date,
  before: is.date,
  batchId: is.text,
  limit: is.positiveCount,
  cursor: is.text,
} satisfies Record<keyof FailedListOptions, Rule>

export async function listFailed(
  engine: Engine,
  options: FailedListOptions,
): Promise<{ items: FailedJob[]; cursor: string | undefined }> {
  checkOptions('failed.list()', options, LIST_RULES)
  const { limit = 50, cursor, ...filter } = options
  const entries = await take(searchFailures(engine, filter, { below: placeOf(cursor, TIMED) }), limit + 1)
  const page = entries.slice(0, limit)
  const records = (await Promise.all(page.map(recordOf))).filter((stored) => stored !== undefined)
  const items = await Promise.all(records.map((stored) => describeFailure(stored, { decrypt: true })))
  return { items, cursor: entries.length > limit ? cursorAt(page.at(-1)?.sort) : undefined }
}

export async function findFailed(engine: Engine, id: string): Promise<FailedJob | undefined> {
  const stored = await findStored(engine, id)
  return stored && describeFailure(stored, { decrypt: true })
}

export async function retryFailed(engine: Engine, id: string, options: RetryOptions): Promise<boolean> {
  checkOptions('failed.retry()', options, { resume: is.boolean })
  const onRefused = (error: Error) => {
    throw error
  }
  const stored = await findStored(engine, id)
  if (stored) await retryRecords([stored], { ...options, onRefused })
  return stored !== undefined
}

export async function forgetFailed(engine: Engine, id: string): Promise<boolean> {
  const stored = await findStored(engine, id)
  if (stored) await forgetRecords([stored])
  return stored !== undefined
}

function findStored(engine: Engine, id: string): Promise<StoredFailure | undefined> {
  check('The id of a failed job', id, is.text)
  return findRecord(engine, id)
}

/** Without `decrypt`, an encrypted job's data and error are left out. */
export async function describeFailure(
  { storage, record }: StoredFailure,
  { decrypt }: { decrypt: boolean },
): Promise<FailedJob> {
  const { cipher } = storage.engine
  const { connection, queue, envelope, body, reason, attempts, failedAt, requestId } = record
  const { id, job, tenant, batch } = envelope
  const encrypted = envelope.sealed !== undefined || record.error.sealed !== undefined
  const isShown = decrypt || envelope.sealed === undefined
  const packed = isShown ? await cipher.open(envelope, envelope).catch(unlessUnreadable) : undefined
  const data = body ?? (packed && unpackOrRaw(packed))
  const error =
    decrypt || record.error.sealed === undefined ? await readError(cipher, record.error, envelope) : HIDDEN_ERROR
  const about = { id, job, connection, queue, tenant, batchId: batch?.id }
  return {
    ...about,
    data,
    encrypted,
    error,
    reason,
    attempts,
    failedAt: new Date(failedAt),
    requestId,
    appVersion: record.appVersion,
    tags: envelope.tracking?.tags,
    replayedAs: record.replayed?.id,
  }
}

/** Falls back to the raw JSON, because data that cannot be unpacked may be the reason why the job failed. */
export function unpackOrRaw(packed: Packed): unknown {
  try {
    return unpack(packed)
  } catch {
    return packed.data
  }
}
