import { flattenError, withCauses } from '../model/stored-error.ts'
import { printable } from '../support/terminal.ts'
import type { Events, JobEvent } from './events.ts'

type Fields = Record<string, unknown>

/**
 * What the config's `logger` must provide. `console`, winston and the Powertools logger all work as they are. Pino
 * needs a wrapper, because it takes the two arguments in the other order.
 */
export interface Logger {
  info(message: string, fields: Fields): void
  warn(message: string, fields: Fields): void
  error(message: string, fields: Fields): void
}

/** What the command line changes about the default log. */
export const logOutput: { stream?: NodeJS.WriteStream; forPeople?: boolean; announcesWorkers: boolean } = {
  announcesWorkers: true,
}

const COLOURS = { info: 'green', warn: 'yellow', error: 'red' } as const

const stream = () => logOutput.stream ?? process.stdout

function line(level: keyof Logger, message: string, fields: Fields): string {
  const now = new Date()
  if (!(logOutput.forPeople ?? stream().isTTY)) {
    // Lambda's log-level filter treats a line with no `timestamp` as INFO, whatever its level.
    return JSON.stringify({ time: now, timestamp: now, level, message, ...fields })
  }
  const { styleText } = process.getBuiltinModule('node:util')
  const detail = [fields.queue, fields.tenant, fields.id].filter(Boolean).join(' ')
  const time = styleText('dim', now.toTimeString().slice(0, 8))
  return `${time} ${styleText(COLOURS[level], '●')} ${printable(message)} ${styleText('dim', printable(detail))}`
}

const writer = (level: keyof Logger) => (message: string, fields: Fields) =>
  void stream().write(`${line(level, message, fields)}\n`)

/** Writes readable lines on a terminal, and JSON anywhere else. */
export const stdoutLogger: Logger = { info: writer('info'), warn: writer('warn'), error: writer('error') }

export function logEvents(events: Events, logger: Logger): void {
  events.on('job.processed', (event) => {
    const skipped = event.skipped === 'cancelled' ? 'was cancelled' : `skipped (${event.skipped})`
    const result = event.skipped ? skipped : `completed in ${Math.round(event.duration * 1000)} ms`
    logger.info(`${event.job} ${result}`, fieldsOf('job.processed', event))
  })
  events.on('job.released', (event) => {
    if (event.waiting) return logger.info(`${event.job} is waiting`, fieldsOf('job.released', event))
    if (event.deferred && !event.delay && !event.limit)
      return logger.info(`${event.job} goes on in another delivery`, fieldsOf('job.released', event))
    const message = `${event.job} ${event.deferred ? 'deferred' : 'released'} for ${rounded(event.delay)} s`
    logger.info(event.limit ? `${message} by the limit "${event.limit}"` : message, fieldsOf('job.released', event))
  })
  events.on('job.retrying', (event) => {
    const message = `${event.job} will be retried in ${rounded(event.delay)} s${because(event)}`
    logger.warn(message, fieldsOf('job.retrying', event))
  })
  events.on('job.failed', (event) => {
    logger.error(`${event.job} failed (${event.reason})${because(event)}`, fieldsOf('job.failed', event))
  })
  events.on('batch.finished', (event) => logger.info('Batch finished', { event: 'batch.finished', ...event }))
  events.on('batch.cancelled', (event) => logger.warn('Batch cancelled', { event: 'batch.cancelled', ...event }))
  events.on('worker.started', (event) => {
    if (!logOutput.announcesWorkers) return
    logger.info(`Working on ${event.queues.join(', ')} (${event.connection})`, { event: 'worker.started', ...event })
  })
  events.on('worker.stopped', (event) => {
    if (!logOutput.announcesWorkers) return
    logger.info(`Worker stopped (${event.reason})`, { event: 'worker.stopped', ...event })
  })
  events.on('warning', ({ message }) => logger.warn(message, { event: 'warning' }))
  events.on('error', (thrown) => {
    // The cause is left out, because it may be an encrypted job's error.
    const { cause, ...error } = flattenError(thrown)
    logger.error(withCauses(error) || error.name, { event: 'error', error })
  })
}

function fieldsOf(event: string, { error, encrypted, ...rest }: JobEvent & { error?: Error }): Fields {
  return { event, ...rest, error: error && !encrypted ? flattenError(error) : undefined }
}

const because = ({ error, encrypted }: JobEvent & { error: Error }) =>
  encrypted ? '' : `: ${withCauses(flattenError(error))}`
const rounded = (seconds: number) => Math.round(seconds * 10) / 10
