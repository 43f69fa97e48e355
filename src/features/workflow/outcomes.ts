import type { OperationResult } from '../../model/wake.ts'
import { NonRetryableError, namedError } from '../../support/errors.ts'
import { type Ended, hasFailed } from './entries.ts'
import type { Journal } from './journal.ts'
import { openResult } from './labels.ts'
import { readResults } from './members.ts'
import { withContent } from './pages.ts'

// An outcome as the workflow's code sees it. The first run sees it through the store too, so replays see the same.

type Settled = PromiseSettledResult<unknown>

export async function openOutcome(journal: Journal, name: string, entry: Ended): Promise<Settled> {
  if (entry.isStopped) return { status: 'rejected', reason: await tooManyFailures(journal, name, entry) }
  const settled = await open(journal, entry.stored ? await journal.contentOf(entry) : entry)
  const isMessage = entry.message !== undefined && settled.status === 'fulfilled'
  return isMessage ? { ...settled, value: { data: settled.value } } : settled
}

/** The outcomes of a `callMany`'s members. Only one large result is in memory at a time. */
export async function* openMembers(journal: Journal, { op, round }: Ended): AsyncGenerator<Settled, undefined> {
  const { connection } = journal.job
  const { runId } = journal.log
  for await (const result of readResults({ connection, runId, op, round }))
    yield open(journal, await withContent(connection, runId, result))
}

function open({ job }: Journal, result: OperationResult): Promise<Settled> {
  // The code may throw this error on, or quote it in one of its own.
  if (result.error?.sealed !== undefined && job.envelope.sealed === undefined) job.carry({ sealsErrors: true })
  return openResult(job.connection.engine, job.envelope, result)
}

async function tooManyFailures(journal: Journal, name: string, { op, round }: Ended): Promise<Error> {
  const { connection } = journal.job
  const { runId } = journal.log
  const error = namedError('TooManyFailuresError', `Too many jobs of "${name}" failed, so the rest were cancelled.`)
  for await (const result of readResults({ connection, runId, op, round })) {
    if (!hasFailed(result)) continue
    const { reason } = (await open(journal, await withContent(connection, runId, result))) as PromiseRejectedResult
    if (reason.name !== 'CancelledError') return Object.assign(error, { cause: reason })
  }
  return error
}

const refuseAsArray = {
  get() {
    throw new NonRetryableError(
      'The outcomes of callMany() are not an array. Use for await, or await Array.fromAsync(outcomes).',
    )
  },
}
const ARRAY_MEMBERS = Object.fromEntries(
  ['0', 'length', 'map', 'filter', 'forEach', 'every', 'some', 'reduce'].map((name) => [name, refuseAsArray]),
)

/** Without this, `outcomes.length` would be undefined, and a loop over it would see no failure. */
export const notAnArray = (outcomes: object): object => Object.defineProperties(outcomes, ARRAY_MEMBERS)
