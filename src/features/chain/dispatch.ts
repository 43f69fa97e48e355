import { enqueueOne } from '../../delivery/dispatch.ts'
import { checkSize, EnvelopeBuilder, type Fallback } from '../../delivery/envelope-builder.ts'
import { toFollowUp } from '../../delivery/follow-up.ts'
import { asStep, needsStep } from '../../delivery/keyed-effect.ts'
import {
  checkDispatchOptions,
  DISPATCH_RULES,
  type DispatchOptions,
  type DispatchResult,
} from '../../model/dispatch-options.ts'
import type { Link } from '../../model/envelope.ts'
import type { AnyJob, JobClass } from '../../model/job.ts'
import { classOf, isJobClass, makeJob } from '../../model/job-class.ts'
import { type PreparedJob, withFields } from '../../model/outgoing.ts'
import { priorityOf } from '../../model/priority.ts'
import { MAX_BYTES, tooLarge } from '../../model/values.ts'
import type { Engine } from '../../runtime/engine.ts'
import { UsageError } from '../../support/errors.ts'
import { check, is, rule } from '../../support/options.ts'

/** A class gets only `{ chainId }`, so it must not need other fields, unless its schema may fill them in. */
type FailureClass<Data> = JobClass & ({ schema: object } | ((new (data: Data) => unknown) & NeedsNoMore<Data>))

type NeedsNoMore<Data> = [Extract<Data, object>] extends [never]
  ? unknown
  : Partial<Omit<Data, 'chainId'>> extends Omit<Data, 'chainId'>
    ? unknown
    : { 'needs more data than { chainId }, so pass a job instead': true }

/** The options of `chain()`. `Data` is the data type of the `onFailure` class, and is inferred. */
export interface ChainOptions<Data = never> extends DispatchOptions {
  /**
   * A job to run once if a link fails permanently. A class is constructed with `{ chainId }`, the id of the first link.
   */
  onFailure?: AnyJob | FailureClass<Data> | undefined
}

const MAX_LINKS = 10_000

export async function dispatchChain(
  engine: Engine,
  jobs: readonly AnyJob[],
  options: ChainOptions,
): Promise<DispatchResult> {
  check('The first argument of chain()', jobs, rule('an array of jobs', Array.isArray))
  checkDispatchOptions('chain()', options, { ...DISPATCH_RULES, onFailure: is.anything })
  if (needsStep(options.key)) {
    const effect = { verb: 'chain', Class: jobs[0] && classOf(jobs[0]), key: [options.key] }
    return asStep(engine, effect, () => dispatchChain(engine, jobs, options))
  }
  const builder = new EnvelopeBuilder(engine, options)
  const head = await prepareChain(builder, jobs)
  const { onFailure } = options
  return enqueueOne(engine, onFailure === undefined ? head : await withFailureJob(builder, head, onFailure), options)
}

/** Resolves with the first job, whose envelope carries the others. */
export async function prepareChain(
  builder: EnvelopeBuilder,
  jobs: readonly unknown[],
  fallback?: Fallback,
  idFor?: () => string,
): Promise<PreparedJob> {
  if (!Array.isArray(jobs) || jobs.length === 0 || jobs.length > MAX_LINKS) {
    throw new UsageError(`A chain must be an array of 1 to ${MAX_LINKS} jobs.`)
  }
  const head = await builder.job(jobs[0], fallback, idFor?.())
  const links: Link[] = []
  let { size, afterCommit, connection } = head
  for (const job of jobs.slice(1)) {
    const link = await builder.job(job, fallback, idFor?.())
    links.push(toFollowUp(builder.engine, connection, withPriorityOf(head, link)))
    afterCommit ||= link.afterCommit
    size += link.size
    if (size > MAX_BYTES) throw tooLarge('The chain')
    connection = link.connection
  }
  const chain = links.length > 0 ? links : undefined
  return checkSize(withFields({ ...head, size, afterCommit }, { once: true, chain }), 'The chain')
}

/** A chain has the priority of its first job. A later job keeps that of its own class. */
const withPriorityOf = ({ envelope }: PreparedJob, job: PreparedJob) =>
  envelope.priority ? withFields(job, { priority: priorityOf(job.Class) ?? envelope.priority }) : job

async function withFailureJob(
  builder: EnvelopeBuilder,
  head: PreparedJob,
  given: AnyJob | JobClass,
): Promise<PreparedJob> {
  const { engine } = builder
  const job = isJobClass(given) ? makeJob(given, { chainId: head.envelope.id }) : given
  const prepared = await builder.job(job, { connection: head.connection })
  const link = toFollowUp(engine, head.connection, withPriorityOf(head, prepared))
  // Any link may be the one that sends the failure job, so a chain that spans connections must state its connection.
  const spansConnections = head.envelope.chain?.some(({ connection }) => connection)
  const onFailure = spansConnections ? { ...link, connection: engine.homeOf(prepared.connection) } : link
  return checkSize(withFields({ ...head, size: head.size + prepared.size }, { onFailure }), 'The chain')
}
