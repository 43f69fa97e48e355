import type { Command } from 'commander'
import { type BulkOptions, forgetFailures, retryFailures } from '../../admin/failed/retry.ts'
import { type FailureFilter, findRecord, searchFailures } from '../../admin/failed/search.ts'
import { sleep } from '../../support/clock.ts'
import { UsageError } from '../../support/errors.ts'
import { printable } from '../../support/terminal.ts'
import { define } from '../command.ts'
import { exitAsFailed } from '../failure.ts'
import { stopSignal, withProgress } from '../interaction.ts'
import { counted, warn } from '../output.ts'
import { inSession, type Session } from '../session.ts'
import { ago, amount, HOUR_MS, positiveAmount } from '../values.ts'
import { type FilterFlags, filterOf, noSuchFailure, withFilterFlags } from './failed.ts'

export type RetrySession = Session<FilterFlags & { rate?: number; dryRun?: boolean; hours?: number; resume?: boolean }>

const ACTIONS = {
  retry: { past: 'retried', onMatches: retryFailures },
  forget: { past: 'forgotten', onMatches: forgetFailures },
}

type Action = keyof typeof ACTIONS

export function addRetryCommands(program: Command): void {
  const retry = define(program, 'queue:retry <ids...>', {
    summary: 'Run failed jobs again: some by id, or "all" that match',
    example: 'queue:retry all --since 2h --error ECONNRESET --rate 50',
    changes: true,
  })
  withRetryFlags(withFilterFlags(retry)).action(inSession(retryGiven))

  define(program, 'queue:forget <ids...>', {
    summary: 'Delete failed jobs by id',
    example: 'queue:forget 0199a3c4-7b1e-7c52-9d0a-5f3e8b6a1c27',
    changes: true,
  }).action(inSession((session: RetrySession) => actOnIds(session, 'forget')))

  const flush = define(program, 'queue:flush', {
    summary: 'Delete all failed jobs that match',
    example: 'queue:flush --job SendReceipt --hours 48',
    changes: true,
  })
  withFilterFlags(flush)
    .option('--hours <hours>', 'only those older than this', amount)
    .action(
      inSession((session: RetrySession) => {
        const { hours } = session.flags
        const before = hours === undefined ? undefined : ago(hours * HOUR_MS)
        return actOnMatches(session, 'forget', { ...filterOf(session.flags), before })
      }),
    )
}

export const withRetryFlags = (command: Command): Command =>
  command
    .option('--rate <jobs>', 'the most jobs to send each second', positiveAmount)
    .option('--resume', 'go on from an error although a workflow has acted on it')
    .option('--dry-run', 'count the jobs, and change nothing')

function retryGiven(session: RetrySession): Promise<void> {
  const { args, flags } = session
  const filter = filterOf(flags)
  const isAll = args.some((arg) => arg.toLowerCase() === 'all')
  if (isAll && args.length === 1) return actOnMatches(session, 'retry', filter)
  if (!isAll && !Object.values(filter).some(Boolean)) return actOnIds(session, 'retry')
  throw new UsageError('Give either ids, or "all" with any filters.')
}

async function actOnIds(session: RetrySession, action: Action): Promise<void> {
  const { engine, manager, flags } = session
  let done = 0
  for (const id of new Set(session.args)) {
    if (flags.rate && done > 0 && !flags.dryRun) await sleep(engine.clock, 1000 / flags.rate)
    const act = () =>
      action === 'retry' ? manager.failed.retry(id, { resume: flags.resume }) : manager.failed.forget(id)
    try {
      if (await (flags.dryRun ? findRecord(engine, id) : act())) done++
      else reportRefusal(new UsageError(noSuchFailure(id, session)))
    } catch (error) {
      if (!(error instanceof UsageError)) throw error
      reportRefusal(error)
    }
  }
  reportDone(session, action, done)
}

async function actOnMatches(session: RetrySession, action: Action, filter: FailureFilter): Promise<void> {
  const { total, before } = await countMatches(session, filter)
  if (total === 0 || session.flags.dryRun) return reportDone(session, action, total)
  await session.confirm(`${action} ${counted(total, 'failed job')}`)
  await actInBulk(
    session,
    total,
    (options) => ACTIONS[action].onMatches(session.engine, { ...filter, before }, options),
    (done) => reportDone(session, action, done),
  )
}

/** Jobs that fail from `before` on are to be left out, because the user has not confirmed them. */
export async function countMatches({ engine }: RetrySession, filter: FailureFilter) {
  let total = 0
  let before: Date | undefined
  for await (const { summary } of searchFailures(engine, filter)) {
    before ??= new Date(summary.failedAt + 1)
    total++
  }
  return { total, before }
}

export async function actInBulk(
  { flags }: RetrySession,
  total: number,
  act: (options: BulkOptions) => Promise<number>,
  report: (done: number) => void,
): Promise<void> {
  const signal = stopSignal({ quiet: true })
  const options = { rate: flags.rate, resume: flags.resume, signal, onRefused: reportRefusal }
  report(await withProgress(total, (onProgress) => act({ ...options, onProgress })))
  if (signal.aborted) throw new Error('Stopped early. Run the same command to continue.')
}

/** One job that cannot be acted on does not stop the others. */
function reportRefusal({ message }: Error): void {
  warn(printable(message), 'red')
  exitAsFailed()
}

function reportDone(session: RetrySession, action: Action, count: number): void {
  const { past } = ACTIONS[action]
  const jobs = counted(count, 'failed job')
  if (session.flags.dryRun) session.report({ [past]: 0, matched: count }, `${jobs} would be ${past}.`)
  else session.report({ [past]: count }, `${jobs} ${past}.`)
}
