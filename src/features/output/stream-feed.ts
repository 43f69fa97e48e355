import { type Owner, UnreadableError } from '../../model/cipher.ts'
import { fromPacked, type StreamEvent } from '../../model/output.ts'
import type { Packed } from '../../model/values.ts'
import type { Connection } from '../../runtime/engine.ts'
import { UsageError } from '../../support/errors.ts'
import { type Numbered, pagesAfter } from '../../telemetry/channels/pages.ts'
import type { Feed, FeedPage } from '../../telemetry/channels/polls.ts'
import { hasEnded } from '../tracking/state.ts'
import { readOwnState } from '../tracking/store.ts'
import type { OutputPage } from './page-writer.ts'
import { type StreamPage, streamOf } from './stream-writer.ts'

/** An event whose data is still packed. */
export type StreamEntry = Pick<StreamEvent, 'step' | 'runId' | 'reset'> & Packed

const POLL_MS = 200
/** A quiet stream's reader looks at the record, to see whether the job has ended, once in this many polls. */
const POLLS_PER_CHECK = 5

export function streamFeed(connection: Connection, job: Owner, isKnownOver = false): Feed<StreamEntry> {
  const log = { connection, partition: streamOf(job.id) }
  let quietPolls = 0
  const isOver = async () => {
    const stored = await readOwnState(connection, job.id)
    return !stored || hasEnded(stored.state)
  }
  return {
    connection,
    name: log.partition,
    pollMs: POLL_MS,
    async pagesAfter(number) {
      let pages = await pagesAfter(log, number)
      if (pages.length === 0 && quietPolls++ % POLLS_PER_CHECK === 0 && (isKnownOver || (await isOver()))) {
        // The last pages are written before the record ends, but perhaps after the read above.
        pages = await pagesAfter(log, number)
        if (pages.length === 0) return [{ number, entries: [], isLast: true }]
      }
      if (pages.length > 0) quietPolls = 0
      return Promise.all(pages.map((page) => openPage(connection, job, page)))
    },
  }
}

export async function openPage(
  { engine }: Connection,
  job: Owner,
  page: Numbered<OutputPage>,
): Promise<FeedPage<StreamEntry>> {
  // A poll tries again after any error but the user's, and no retry brings a missing key.
  const packed = await engine.cipher.open(page, job).catch((cause: unknown) => {
    throw cause instanceof UnreadableError ? new UsageError(cause.message, { cause }) : cause
  })
  const { runId, steps, entries } = fromPacked<StreamPage>(packed)
  return {
    number: page.number,
    entries: entries.map(([step, value]) => ({
      step: steps[step] ?? undefined,
      ...(runId && { runId }),
      ...(value === 'reset' ? { reset: true } : value),
    })),
  }
}
