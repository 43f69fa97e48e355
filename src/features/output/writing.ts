import { type Attempt, currentAttempt } from '../../delivery/attempt.ts'
import type { AttemptOutput, LogLine, StoredLine } from '../../model/output.ts'
import type { Engine } from '../../runtime/engine.ts'
import { type Logger, stdoutLogger } from '../../runtime/logging.ts'
import { NonRetryableError, UsageError } from '../../support/errors.ts'
import { currentStep } from '../steps/step.ts'
import { LineBuffer, linesOf, plainFields, shortened } from './lines.ts'

/** The fields that a log line has of its own. */
const RESERVED = ['time', 'timestamp', 'level', 'message', 'event', 'id', 'job', 'queue', 'tenant', 'attempt', 'step']

/** The name of a step as users see it. All its tries have the same one. */
export const stepNameOf = (name: string | undefined) => name?.replace(/\ntry \d+$/, '').replace('\n', ' ')

/** An untracked job's lines stay in memory, and are stored only with its failure. */
function untrackedOutput({ context }: Attempt): AttemptOutput {
  const buffer = new LineBuffer()
  return {
    addLine: (line) => buffer.add(line),
    beginStep() {},
    async flush() {},
    async close() {
      context.lines = linesOf(buffer)
    },
  }
}

/** Writes a line for the running job. Outside a job, it goes only to the logger of the engine that `outside` gives. */
export function writeLine(level: LogLine['level'], text: unknown, given: unknown, outside: () => Engine): void {
  const attempt = currentAttempt.get()
  const step = attempt && currentStep(attempt)
  if (attempt?.isReplaying && step === undefined) return
  const engine = attempt?.connection.engine ?? outside()
  const message = String(text)
  const fields = plainFields(given)
  if (!attempt) {
    toLogger(engine, level, message, fields, {})
    return
  }

  logAbout(attempt, level, message, fields)
  // A call of `handleMany` runs as its first job, whose log must not hold what is said of the others.
  if (attempt.sharedCall === 'running') return
  const { connection, number } = attempt
  const line: StoredLine = { at: connection.now(), level, message, fields, attempt: number, step: stepNameOf(step) }
  attempt.output ??= untrackedOutput(attempt)
  attempt.output.addLine(shortened(line))
}

/** Writes a line to the config's logger, and not to the job's own log. An encrypted job's lines are left out. */
export function logAbout(attempt: Attempt, level: LogLine['level'], message: string, fields?: object): void {
  const { envelope, context, connection, number } = attempt
  if (envelope.sealed !== undefined || context.Class?.encrypted) return
  const { job, tenant } = envelope
  const id = attempt.sharedCall === 'running' ? undefined : envelope.id
  const step = stepNameOf(currentStep(attempt))
  toLogger(connection.engine, level, message, fields, { id, job, queue: context.queue, tenant, attempt: number, step })
}

function toLogger(
  { config, events }: Engine,
  level: keyof Logger,
  message: string,
  fields: object = {},
  own: object,
): void {
  if (config.logger === false) return
  const { free = [], taken } = Object.groupBy(Object.entries(fields), ([name]) =>
    RESERVED.includes(name) ? 'taken' : 'free',
  )
  const all = { event: 'log', ...own, ...Object.fromEntries(free), ...(taken && { fields: Object.fromEntries(taken) }) }
  try {
    ;(config.logger ?? stdoutLogger)[level](message, all)
  } catch (error) {
    events.report(error)
  }
}

/**
 * Appends to the running job's stream, which `queue().readStream()` reads. The job must be tracked. It returns at once,
 * and everything is stored before the step or the job ends.
 *
 * @example
 * for await (const token of answer) writeStream(token)
 */
export function writeStream(data: unknown): void {
  const attempt = currentAttempt.get()
  if (!attempt) throw new UsageError('writeStream() works only inside a running job. In a test, use runJob().')
  if (!attempt.output?.addToStream || attempt.envelope.tracking?.forDev) {
    throw new NonRetryableError(
      `${attempt.envelope.job} calls writeStream(), but is not tracked. Give it "static tracked = true".`,
    )
  }
  if (attempt.context.Class?.handleMany && attempt.reachedHandle && !attempt.isFailedHook) {
    throw new NonRetryableError(
      `${attempt.envelope.job} calls writeStream() in handleMany(), where it cannot tell whose stream is meant. Use handle().`,
    )
  }
  attempt.output.addToStream(data, currentStep(attempt))
}
