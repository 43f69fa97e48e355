import { EnvelopeBuilder } from '../../delivery/envelope-builder.ts'
import { connectionFrom, enqueueAll, toFollowUp } from '../../delivery/follow-up.ts'
import type { JobContext } from '../../delivery/job-context.ts'
import { asEncrypted } from '../../delivery/labels.ts'
import { sendWake, wakeFor } from '../../delivery/wake.ts'
import type { Envelope } from '../../model/envelope.ts'
import type { AnyJob } from '../../model/job.ts'
import { CANCELLED_WITH_CALL } from '../../model/outcome.ts'
import { type PreparedJob, withFields } from '../../model/outgoing.ts'
import { childId, runIdOf } from '../../model/run-id.ts'
import type { CancelMembers, Destination, Parent } from '../../model/wake.ts'
import type { Connection } from '../../runtime/engine.ts'
import { recorderFor } from '../../runtime/recorder.ts'
import { mapLimited, numbers } from '../../support/collections.ts'
import { cancelEvenIfUnsent, cancelTracked } from '../tracking/cancel.ts'
import { readState } from '../tracking/store.ts'
import { endedIn, SHARD_SIZE } from './members.ts'

export const CANCELS_AT_ONCE = 50

type Call = Pick<Parent, 'op' | 'round' | 'run' | 'index' | 'maxFailures'>

/** Checks a job and makes it a tracked child of the workflow. Its `connection` is where it will run. */
export async function prepareChild(parent: JobContext, call: Call, job: AnyJob): Promise<PreparedJob> {
  const { connection, envelope, queue } = parent
  const { engine, name, isPrivate } = connection
  const { priority } = envelope
  const id = childId(runIdOf(envelope.id, call.run), call.op, call.index)
  const built = await new EnvelopeBuilder(engine, {}, priority).job(
    job,
    isPrivate ? undefined : { connection: name },
    id,
  )
  // The children of an encrypted workflow are made from its data, so they are encrypted too.
  const prepared = envelope.sealed === undefined ? built : await asEncrypted(engine, built)
  // A workflow that runs inline has no queue that a worker elsewhere could wake it through, so its children run inline too.
  if (isPrivate) engine.inlineClasses.set(prepared.envelope.job, prepared.Class)
  const home = isPrivate ? name : (toFollowUp(engine, name, prepared).connection ?? name)
  const link: Parent = { id: envelope.id, job: envelope.job, connection: name, queue, priority, ...call }
  const sortId = prepared.envelope.workflow ? engine.newId() : undefined
  // Debouncing could drop the child, or delay it, in favour of a job that the workflow does not wait for.
  return withFields(
    { ...prepared, connection: home, delayMs: 0, isAwaited: true },
    {
      tracking: { tags: prepared.envelope.tracking?.tags, parent: link, sortId },
      dueAt: connection.now(),
      debounce: undefined,
      locks: envelope.locks,
      // A worker of format 2 would report to the wrong run, and would count no failures.
      v: call.run || call.maxFailures !== undefined ? 3 : prepared.envelope.v,
      once: true,
      generation: call.round,
    },
  )
}

/** The children must share a connection. */
export async function sendChildren(
  { connection, envelope }: JobContext,
  children: readonly PreparedJob[],
): Promise<void> {
  const [first] = children
  if (!first) return
  const fake = recorderFor(connection.engine, first.envelope.job)
  if (fake) return fake.take(children.map((job) => ({ job })))
  await enqueueAll(await connectionFrom(connection, first.connection, envelope.tenant), children)
}

export const destinationOf = ({ connection, queue, envelope }: PreparedJob): Destination => ({
  connection,
  queue,
  job: envelope.job,
})

/** Cancels the child of a `call`, whether or not it has been sent. */
export async function cancelChild(
  { connection, envelope: { tenant } }: JobContext,
  id: string,
  { connection: name, queue, job }: Destination,
): Promise<void> {
  const home = await connectionFrom(connection, name, tenant)
  const createdAt = home.now()
  await cancelEvenIfUnsent(home, { v: 1, id, job, tenant, dueAt: createdAt, tracking: { createdAt } }, queue)
}

/** There may be too many members for one invocation to cancel, so each shard of them gets a message of its own. */
export async function stopMembers(
  home: Connection,
  workflow: Pick<Envelope, 'id' | 'job' | 'tenant' | 'priority'>,
  queue: string,
  { op, round, run, children, count }: Omit<CancelMembers, 'shard'>,
): Promise<void> {
  await mapLimited(numbers(0, Math.ceil(count / SHARD_SIZE)), CANCELS_AT_ONCE, (shard) =>
    sendWake(home, wakeFor(home, workflow, { cancelMembers: { op, round, run, children, shard, count } }), queue),
  )
}

/** Cancels the members that have started. The others see for themselves that their call is over. */
export async function cancelMembers({ connection, envelope }: JobContext, members: CancelMembers): Promise<void> {
  const { op, round, run, children, shard, count } = members
  const runId = runIdOf(envelope.id, run)
  const home = await connectionFrom(connection, children.connection, envelope.tenant)
  const ended = await endedIn({ connection, runId, op, round }, shard)
  const indexes = numbers(shard * SHARD_SIZE, Math.min(count, (shard + 1) * SHARD_SIZE))
  await mapLimited(indexes, CANCELS_AT_ONCE, async (index) => {
    const stored = ended.has(index) ? undefined : await readState(home, childId(runId, op, index))
    // A retry of the workflow may have called the member again since.
    if (stored && stored.state.envelope.tracking?.parent?.round === round)
      await cancelTracked(home, stored, CANCELLED_WITH_CALL)
  })
}
