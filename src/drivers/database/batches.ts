import { chunkWithin } from '../../support/collections.ts'
import { toError, UsageError } from '../../support/errors.ts'
import type { EntryFailure } from '../contract.ts'

const MAX_ENTRIES = 5000
// At three bytes a character, this still fits the smallest packet limit in common use, 4 MiB.
const MAX_CHARACTERS = 1_000_000

/** Splits entries into batches that each fit one request. */
export const batches = <Entry>(entries: readonly Entry[], lengthOf: (entry: Entry) => number): Entry[][] =>
  chunkWithin(entries, MAX_ENTRIES, MAX_CHARACTERS, lengthOf)

/** Writes batches in order, and lists the entries of those that failed. */
export async function writeBatches<Entry>(
  all: readonly Entry[][],
  write: (batch: Entry[]) => Promise<void>,
): Promise<EntryFailure[]> {
  const failures: EntryFailure[] = []
  let outage: Error | undefined
  let start = 0
  for (const batch of all) {
    const error = outage ?? (await write(batch).then(() => undefined, toError))
    if (error) for (const offset of batch.keys()) failures.push({ index: start + offset, error })
    // Unless this batch's content caused the error, the server is down and every later batch would time out too.
    if (error && !(error instanceof UsageError)) outage = error
    start += batch.length
  }
  return failures
}
