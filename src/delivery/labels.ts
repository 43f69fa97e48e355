import type { DispatchOptions } from '../model/dispatch-options.ts'
import type { Envelope } from '../model/envelope.ts'
import type { AnyJob, JobClass } from '../model/job.ts'
import { isWorkflowClass } from '../model/job-class.ts'
import { keyedId } from '../model/keyed-id.ts'
import { type OutgoingJob, type PreparedJob, withFields } from '../model/outgoing.ts'
import { tagsRule } from '../model/tags.ts'
import { within } from '../runtime/context.ts'
import type { Engine } from '../runtime/engine.ts'
import { homeOfNamingKey } from '../runtime/naming-key.ts'
import { recorderFor } from '../runtime/recorder.ts'
import { part, tenantPart } from '../store/keys.ts'
import { toMs } from '../support/clock.ts'
import { UsageError } from '../support/errors.ts'
import { check, is } from '../support/options.ts'

// What a class's settings add to a job's envelope at dispatch. The features act on these fields later.

/** Without `uniqueFor`, a lock lapses when its job has been due and unseen for this long. */
const UNSEEN_SECONDS = 3600

const asksToBeTracked = (Class: JobClass) => Boolean(Class.tracked || Class.tags) || isWorkflowClass(Class)

/** Whether every job of this class is tracked. */
export const isTrackedClass = ({ config, jobs }: Engine, Class: JobClass): boolean =>
  asksToBeTracked(Class) || (config.trackAll === true && !jobs.isBuiltIn(Class))

/** The envelope's mark for a class that is tracked only because `quayside dev` tracks every job. */
export const devMark = ({ tracksForDev }: Engine, Class: JobClass): true | undefined =>
  (tracksForDev && !asksToBeTracked(Class)) || undefined

/** The tags of the job's class and those that its dispatch adds, as they are stored. */
export async function tagsOf(
  engine: Engine,
  Class: JobClass,
  { job }: Envelope,
  data: unknown,
  added: readonly string[] = [],
): Promise<string[] | undefined> {
  if (!Class.tags && added.length === 0) return undefined
  const own = typeof Class.tags === 'function' ? Class.tags(data as never) : (Class.tags ?? [])
  check(`The result of ${job}.tags`, own, tagsRule)
  const tags = [...new Set([...own, ...added])]
  check(`The tags of ${job} and of its dispatch`, tags, tagsRule)
  return Promise.all(tags.map((tag) => storedName(engine, Class, 'A tag', tag)))
}

/** The forms in which a tag or a key may be stored: as it is, and as its HMAC if there are keys for encrypted jobs. */
export async function storedForms(engine: Engine, label: string): Promise<string[]> {
  if (!(await engine.cipher.hasKeys())) return [label]
  const homes = await engine.everyTenantOf(homeOfNamingKey(engine))
  const hmacs = homes.map(({ tenant }) => within({ tenant }, () => engine.cipher.hmac(label)))
  return [...new Set([label, ...(await Promise.all(hmacs))])]
}

export const isSealed = (engine: Engine, Class: JobClass) =>
  Boolean(Class.encrypted) && !recorderFor(engine, engine.jobs.nameOf(Class))

/** A user's id for a job, such as its group, as it is stored. For an encrypted job that is its HMAC. */
export async function storedName(engine: Engine, Class: JobClass, what: string, value: unknown): Promise<string> {
  check(what, value, is.textOrNumber)
  return isSealed(engine, Class) ? engine.cipher.hmac(String(value)) : String(value)
}

/** Encrypts a job whose class may not ask for that, because its data comes from a job that was encrypted. */
export async function asEncrypted(engine: Engine, prepared: PreparedJob): Promise<PreparedJob> {
  const { envelope } = prepared
  if (envelope.sealed !== undefined || recorderFor(engine, envelope.job)) return prepared
  const tags =
    envelope.tracking?.tags && (await Promise.all(envelope.tracking.tags.map((tag) => engine.cipher.hmac(tag))))
  return withFields(prepared, { ...(await engine.cipher.sealData(envelope)), tracking: { tags } })
}

export async function withTracking(
  engine: Engine,
  job: AnyJob,
  prepared: PreparedJob,
  options: DispatchOptions,
): Promise<PreparedJob> {
  const { Class, envelope } = prepared
  const tags = await tagsOf(engine, Class, envelope, job.data, options.tags)
  if (options.key === undefined) return withFields(prepared, { tracking: { tags, forDev: devMark(engine, Class) } })
  const key = await storedName(engine, Class, 'The key', options.key)
  const id = keyedId(engine.clock.now(), envelope.tenant, envelope.job, key)
  return withFields(prepared, { id, tracking: { tags, key, sortId: envelope.id } })
}

export async function withUniqueKey(engine: Engine, job: AnyJob, prepared: PreparedJob): Promise<PreparedJob> {
  const { Class, envelope } = prepared
  const id = await storedName(engine, Class, `${envelope.job}'s uniqueId()`, job.uniqueId())
  const key = `unique/${tenantPart(envelope.tenant)}/${part(envelope.job)}/${part(id)}`
  return withFields(prepared, { unique: { key, forMs: toMs(Class.uniqueFor ?? UNSEEN_SECONDS) } })
}

export async function withDebounceKey(engine: Engine, job: AnyJob, prepared: PreparedJob): Promise<PreparedJob> {
  const { Class, envelope } = prepared
  const id = await storedName(engine, Class, `${envelope.job}'s debounceId()`, job.debounceId())
  const key = `debounce/${tenantPart(envelope.tenant)}/${part(envelope.job)}/${part(id)}`
  const forMs = toMs(Math.min(Class.debounceFor ?? 0, Class.debounceMaxWait ?? Infinity))
  return withFields(delayedAtLeast(prepared, forMs), { debounce: { key, forMs } })
}

export function delayedAtLeast<Job extends OutgoingJob>(job: Job, leastMs: number): Job {
  const extraMs = Math.max(0, leastMs - job.delayMs)
  return withFields({ ...job, delayMs: job.delayMs + extraMs }, { dueAt: job.envelope.dueAt + extraMs })
}

export const notOnFifo = (job: string, queue: string) =>
  new UsageError(
    `${job} is a workflow, which leaves its queue while it waits, so "${queue}" could not keep its order. Use a standard queue.`,
  )

export function asWorkflow(engine: Engine, prepared: PreparedJob): PreparedJob {
  if (prepared.queue.endsWith('.fifo') && engine.configOf(engine.homeOf(prepared.connection)).fedByLambda)
    throw notOnFifo(prepared.envelope.job, prepared.queue)
  return withFields(prepared, { workflow: true })
}
