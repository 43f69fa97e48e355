import type { Command } from 'commander'
import { dataOfRequest, type JobRequest, optionsOfRequest } from '../../admin/job-request.ts'
import { relayAll } from '../../admin/outbox.ts'
import { enqueueAll, enqueueOne } from '../../delivery/dispatch.ts'
import { EnvelopeBuilder } from '../../delivery/envelope-builder.ts'
import { checkDispatchOptions, type DispatchOptions } from '../../model/dispatch-options.ts'
import type { JobClass } from '../../model/job.ts'
import { makeJob } from '../../model/job-class.ts'
import type { PreparedJob } from '../../model/outgoing.ts'
import { PRIORITIES, type Priority } from '../../model/priority.ts'
import type { Engine } from '../../runtime/engine.ts'
import { sleep, toMs } from '../../support/clock.ts'
import { toError, UsageError } from '../../support/errors.ts'
import { suggest } from '../../support/options.ts'
import { inPages } from '../../support/streams.ts'
import { define } from '../command.ts'
import { exitAsFailed } from '../failure.ts'
import { stopSignal, withProgress } from '../interaction.ts'
import { type Item, parseJson, readItems } from '../json-lines.ts'
import { counted, warn } from '../output.ts'
import { inSession, type Session } from '../session.ts'
import { demandQueue } from '../target.ts'
import { amount, inputFile, positiveAmount, text, word } from '../values.ts'

type DispatchSession = Session<
  Pick<JobRequest, 'queue' | 'delay' | 'at' | 'group' | 'key'> & { file?: string; priority?: Priority; tag?: string[] }
>

const ITEMS_AT_ONCE = 1000

export function addDispatchCommands(program: Command): void {
  define(program, 'queue:dispatch [name] [json]', {
    summary: 'Dispatch a job, or one for each line of a file',
    example: `queue:dispatch SendReceipt '{"orderId":"o-1"}' --delay 60`,
    changes: true,
  })
    .option(
      '--file <path>',
      'JSON Lines or a JSON array (- for stdin): each item is job data, or {"job","data"} if no name is given',
      inputFile,
    )
    .option('--queue <name>', "the queue to send it to (default: the job's own)", text)
    .option('--delay <seconds>', 'run it after this long', amount)
    .option('--at <time>', 'run it at this time, such as 2030-01-31T09:00Z', text)
    .option('--group <name>', 'its group, on a FIFO queue', text)
    .option('--key <key>', 'dispatch it only if no job of its class has this key', text)
    .option('--priority <priority>', `${PRIORITIES.join(', ')} (default: the job's own)`, word(PRIORITIES))
    .option('--tag <tag>', 'a tag to find it by; repeat it for more', (typed, tags: string[] = []) => [
      ...tags,
      text(typed),
    ])
    .action(inSession(dispatchGiven, { needsQueue: false }))

  define(program, 'queue:relay', {
    summary: 'Move the jobs in an outbox on to their connection',
    example: 'queue:relay --watch',
    changes: true,
  })
    .option('--watch', 'keep relaying until stopped')
    .option('--sleep <seconds>', 'the wait between polls, with --watch', positiveAmount, 1)
    .action(inSession(relayOutboxes, { needsQueue: false }))
}

async function dispatchGiven(session: DispatchSession): Promise<void> {
  const [name, json] = session.args
  const { file } = session.flags
  if (file !== undefined && session.flags.key)
    throw new UsageError('A key names one job. Give each line its own "key".')
  if (file !== undefined && json === undefined) return dispatchFile(session, file)
  if (file !== undefined || name === undefined) {
    throw new UsageError("Give a job's name and its data as JSON, or give --file.")
  }
  const job = await prepareJob(session, parseJson(json ?? '{}'))
  const result = await enqueueOne(session.engine, job, {})
  const done = session.engine.configOf(job.connection).inline
    ? `Ran ${result.id} here, since "${job.connection}" has no queue.`
    : `Queued ${result.id}`
  session.report(result, result.status === 'duplicate' ? `Not queued: it is a duplicate of ${result.id}.` : done)
}

async function dispatchFile(session: DispatchSession, file: string): Promise<void> {
  const { engine, args } = session
  if (args[0] !== undefined) classNamed(engine, args[0])
  const items = await readItems(file)
  const at = ({ place }: Item, error: unknown) => `${file}, ${place}: ${toError(error).message}`
  const prepare = async (item: Item) => prepareJob(session, item.read())
  let total = 0
  for (const item of items) {
    await prepare(item).catch((cause) => {
      throw new UsageError(`${at(item, cause)}\nNo job was dispatched.`, { cause })
    })
    total++
  }

  const counts = { queued: 0, duplicate: 0, held: 0, failed: 0 }
  const fail = (item: Item, error: unknown) => {
    counts.failed++
    warn(at(item, error), 'red')
  }
  const send = async (page: readonly Item[]) => {
    const jobs = new Map<Item, PreparedJob>()
    for (const item of page) {
      try {
        jobs.set(item, await prepare(item))
      } catch (error) {
        fail(item, error)
      }
    }
    const sent = [...jobs.keys()]
    for (const [index, result] of (await enqueueAll(engine, [...jobs.values()])).entries()) {
      if (result instanceof Error) fail(sent[index] as Item, result)
      else counts[result.status]++
    }
  }
  await withProgress(total, async (onProgress) => {
    for await (const page of inPages(items, () => 1 / ITEMS_AT_ONCE)) {
      await send(page)
      onProgress(counts.queued + counts.duplicate + counts.failed)
    }
  })
  const { queued, duplicate, failed } = counts
  const others = [duplicate > 0 && counted(duplicate, 'duplicate'), failed > 0 && `${failed} failed`].filter(Boolean)
  session.report({ queued, duplicate, failed }, `${[`Queued ${counted(queued, 'job')}`, ...others].join(', ')}.`)
  if (failed > 0) exitAsFailed()
}

/** If the command names a job, the value is that job's data. Otherwise it is a whole entry, with `job` and `data`. */
async function prepareJob({ engine, args: [name], flags }: DispatchSession, value: unknown): Promise<PreparedJob> {
  const { job, data } = Object(value)
  if (name !== undefined && flags.file && data !== undefined && engine.jobs.find(job)) {
    throw new UsageError('This looks like a whole job, not its data. Leave the name out of the command.')
  }
  if (name === undefined && job === undefined) {
    throw new UsageError('This has no "job". Write {"job":"Name","data":{}}, or give the name in the command.')
  }
  const { queue, delay, at, group, key } = flags
  // The HTTP API takes neither of these, since its callers could then jump the queue, or forge the tags of an owner.
  const {
    priority = flags.priority,
    tags = flags.tag,
    ...entry
  }: JobRequest & Pick<DispatchOptions, 'priority' | 'tags'> = {
    queue,
    delay,
    at,
    group,
    key,
    ...(name === undefined ? (value as JobRequest) : { job: name, data: value }),
  }
  const options = { ...optionsOfRequest(entry), priority, tags, connection: flags.connection }
  checkDispatchOptions(entry.job, options)
  const builder = new EnvelopeBuilder(engine, options)
  const prepared = await builder.job(makeJob(classNamed(engine, entry.job), dataOfRequest(entry)))
  if (!engine.configOf(prepared.connection).inline) demandQueue(engine, prepared.connection)
  return prepared
}

function classNamed({ jobs }: Engine, typed: string): JobClass {
  const alike = () => jobs.names().filter((name) => name.toLowerCase() === typed.trim().toLowerCase())
  const Class = jobs.find(typed) ?? (alike().length === 1 ? jobs.find(alike()[0] as string) : undefined)
  if (Class) return Class
  throw new UsageError(`There is no job "${typed}" in the config. ${suggest(typed, jobs.names())}`)
}

async function relayOutboxes(session: Session<{ watch?: boolean; sleep: number }>): Promise<void> {
  const { engine, flags } = session
  const candidates = flags.connection === undefined ? Object.keys(engine.config.connections) : [flags.connection]
  const names = candidates.filter((name) => engine.configOf(name).relayTo)
  if (names.length === 0) throw new UsageError('There is no outbox here. Give a database() connection "relayTo".')
  const signal = stopSignal()
  let relayed = 0
  const relayOnce = async () => {
    relayed += await relayAll(engine, names, signal)
  }
  if (!flags.watch) await relayOnce()
  while (flags.watch && !signal.aborted) {
    await relayOnce().catch(engine.events.report)
    await sleep(engine.clock, toMs(flags.sleep), signal)
  }
  session.report({ relayed }, `Relayed ${counted(relayed, 'job')}.`)
}
