import type { Command } from 'commander'
import { cancelJob } from '../../admin/cancel.ts'
import { delayedJobs } from '../../admin/delayed/delayed.ts'
import { take } from '../../support/streams.ts'
import { define } from '../command.ts'
import { tableText, warn } from '../output.ts'
import { inSession, type Session } from '../session.ts'
import { positiveCount, text } from '../values.ts'

export function addDelayedCommands(program: Command): void {
  define(program, 'queue:delayed', {
    summary: 'List delayed jobs (on SQS, only those that wait in the table)',
    example: 'queue:delayed --queue mail',
  })
    .option('--queue <name>', 'only jobs on this queue', text)
    .option('--limit <rows>', 'the most rows to show', positiveCount, 50)
    .action(inSession(showDelayed))

  define(program, 'queue:cancel <id>', {
    summary: 'Cancel a tracked job, or a delayed job that has not started',
    example: 'queue:cancel 0199a3c4-7b1e-7c52-9d0a-5f3e8b6a1c27',
    changes: true,
  }).action(inSession(cancel))
}

async function showDelayed(session: Session<{ queue?: string; limit: number }>): Promise<void> {
  const { queue, limit } = session.flags
  const found = await take(delayedJobs(session.engine, queue), limit + 1)
  const jobs = found.slice(0, limit)
  session.report(jobs, () =>
    jobs.length === 0
      ? 'No delayed jobs.'
      : tableText(jobs, {
          ID: ({ id }) => id,
          Due: ({ dueAt }) => dueAt,
          Job: ({ job }) => job,
          Queue: ({ queue }) => queue,
          Tenant: ({ tenant }) => tenant,
          Attempt: ({ attempt }) => attempt,
        }),
  )
  if (found.length > limit) warn('There are more. Raise --limit.', 'dim')
}

async function cancel(session: Session): Promise<void> {
  const [id = ''] = session.args
  const outcome = await cancelJob(session.engine, [id])
  if (outcome === 'cancelled') return session.report({ cancelled: true }, 'Cancelled.')
  if (outcome === 'ended') throw new Error(`The job "${id}" has ended already, or is being undone.`)
  throw new Error(
    `There is no job "${id}" to cancel on ${session.target}. It may have finished already. An untracked job can be cancelled only while it is delayed, has never started and is not in a batch.`,
  )
}
