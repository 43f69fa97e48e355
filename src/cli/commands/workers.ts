import { fork } from 'node:child_process'
import { once } from 'node:events'
import type { Command } from 'commander'
import { restartWorkers } from '../../admin/pause.ts'
import { logOutput } from '../../runtime/logging.ts'
import { sleep, systemClock, toMs } from '../../support/clock.ts'
import { numbers } from '../../support/collections.ts'
import { DEFAULT_SLEEP_SECONDS, type WorkOptions, type WorkResult, workloadOf } from '../../worker/options.ts'
import { action, define } from '../command.ts'
import { limitHeapGrowth } from '../heap.ts'
import { stopSignal } from '../interaction.ts'
import { inSession, type Session } from '../session.ts'
import { blameJobsForRejections } from '../unhandled-rejections.ts'
import { amount, count, countOrCounts, list, text } from '../values.ts'

const LISTENER_VARIABLE = 'QUAYSIDE_LISTENER'

export function addWorkerCommands(program: Command): void {
  const work = define(program, 'queue:work', {
    summary: 'Run jobs until stopped',
    example: 'queue:work --queue=high,default --concurrency=20',
  })
  withWorkFlags(work).action(inSession(workHere, { isWorker: true }))

  const listen = define(program, 'queue:listen', {
    summary: 'Run each job in a new process, on fresh code',
    example: 'queue:listen --connection=database',
  })
  withWorkFlags(listen).action(action(workInChildren))

  define(program, 'queue:restart', {
    summary: 'Make every worker stop after its running jobs',
    example: 'queue:restart',
    changes: true,
  }).action(
    inSession(async (session) => {
      session.demandOwnQueues()
      await restartWorkers(session.engine)
      session.report({ restarted: true }, `The workers of ${session.target} will stop after their running jobs.`)
    }),
  )
}

const withWorkFlags = (command: Command) =>
  command
    .option(
      '--queue <names>',
      'the queues in strict order of priority (default: all that the config names, in turn)',
      text,
    )
    .option(
      '--concurrency <jobs>',
      'how many jobs run at the same time, in all or as mail=5,video=1 (default: 1)',
      countOrCounts,
    )
    .option('--once', 'run one job, if there is one')
    .option('--stop-when-empty', 'stop when no job is ready or running')
    .option('--max-jobs <jobs>', 'stop after this many jobs', count)
    .option('--max-time <seconds>', 'stop after this long', amount)
    .option('--memory <MB>', 'stop once the process uses more than this', count)
    .option('--sleep <seconds>', `how long to wait when idle (default: ${DEFAULT_SLEEP_SECONDS})`, amount)
    .option('--interval <seconds>', 'another name for --sleep', amount)
    .option('--tries <attempts>', 'the most attempts, for jobs that do not set tries', count)
    .option(
      '--backoff <seconds>',
      'the wait before a retry (or a list, one per attempt), for jobs that do not set backoff',
      (it) => list(it).map(amount),
    )
    .option('--timeout <seconds>', 'the time limit of an attempt, for jobs that do not set timeout', amount)

async function workHere({ manager, flags }: Session<WorkOptions>): Promise<void> {
  const { config, stack, format, force, ...options } = flags
  const hasListener = process.env[LISTENER_VARIABLE] !== undefined
  logOutput.announcesWorkers = !hasListener
  limitHeapGrowth()
  blameJobsForRejections()
  const result = await manager.work({ ...options, signal: stopSignal() })
  if (hasListener && process.connected) await new Promise((sent) => process.send?.(result, sent))
}

async function workInChildren(flags: WorkOptions): Promise<void> {
  const { concurrency, limits } = workloadOf(flags)
  const { maxTime, stopWhenEmpty = flags.once } = flags
  const sleepMs = toMs(flags.sleep ?? flags.interval ?? DEFAULT_SLEEP_SECONDS)
  const signal = AbortSignal.any([stopSignal(), ...(maxTime ? [AbortSignal.timeout(toMs(maxTime))] : [])])
  let jobsLeft = flags.once ? 1 : flags.maxJobs || Infinity
  let hasWorked = false

  const runChildren = async (ownFlags: readonly string[]) => {
    while (!signal.aborted && jobsLeft > 0) {
      jobsLeft--
      const { code, result } = await runChild(ownFlags, signal)
      hasWorked ||= result !== undefined
      // If the config breaks after it has worked, it is being edited, so keep trying. If it never loaded, report the
      // error.
      if (!hasWorked && code === 2) return void Object.assign(process, { exitCode: code })
      if (result?.processed) continue
      jobsLeft++
      if (result && stopWhenEmpty) return
      await sleep(systemClock, sleepMs, signal)
    }
  }
  const slots = limits
    ? [...limits].flatMap(([queue, limit]) => numbers(0, limit).map(() => [`--queue=${queue}`]))
    : numbers(0, concurrency).map(() => [])
  await Promise.all(slots.map(runChildren))
}

async function runChild(
  ownFlags: readonly string[],
  signal: AbortSignal,
): Promise<{ code: number | null; result: WorkResult | undefined }> {
  const [, program = '', , ...flags] = process.argv
  const env = { ...process.env, [LISTENER_VARIABLE]: '1' }
  const child = fork(program, ['queue:work', ...flags, ...ownFlags, '--once', '--concurrency=1'], { env })
  const stop = () => child.kill()
  let result: WorkResult | undefined
  child.on('message', (message: WorkResult) => {
    result = message
  })
  signal.addEventListener('abort', stop)
  const [code] = await once(child, 'close').finally(() => signal.removeEventListener('abort', stop))
  return { code, result }
}
