import { replayedBy } from '../../delivery/attempt.ts'
import { EnvelopeBuilder } from '../../delivery/envelope-builder.ts'
import { enqueueAll } from '../../delivery/follow-up.ts'
import type { JobContext } from '../../delivery/job-context.ts'
import { sendWake, wakeFor } from '../../delivery/wake.ts'
import type { JobClass } from '../../model/job.ts'
import { makeJob } from '../../model/job-class.ts'
import type { JobState } from '../../model/job-state.ts'
import { nextKeyedId } from '../../model/keyed-id.ts'
import { type PreparedJob, withFields } from '../../model/outgoing.ts'
import { unpack } from '../../model/values.ts'
import { within } from '../../runtime/context.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { randomToken } from '../../support/ids.ts'
import { insertRecord } from '../tracking/sending.ts'
import { newState } from '../tracking/state.ts'
import { readState, type StoredState } from '../tracking/store.ts'
import { handOverFrom, hasNews, inboxIdOf, inboxOf, ownerOfMessages, readMessages } from './inbox.ts'

// How messages start a workflow. Its record comes first, then its message in the inbox, and only then is it queued.

/** Checks the data, and builds a run with this id. Its key stands for it, so it is neither debounced nor unique. */
export async function prepareStart(
  engine: Engine,
  Class: JobClass,
  data: unknown,
  { id, key }: { id: string; key: string | undefined },
  after?: JobContext,
): Promise<PreparedJob> {
  const job = Object.assign(makeJob(Class, data), { data })
  const fallback = after && { connection: after.connection.name, queue: after.queue }
  const prepared = await replayedBy.run(undefined, () => new EnvelopeBuilder(engine, {}).job(job, fallback, id))
  const { tracking, dueAt } = prepared.envelope
  const createdAt = dueAt - prepared.delayMs
  return withFields(
    { ...prepared, delayMs: 0, hasRecord: true },
    {
      dueAt: createdAt,
      tracking: { tags: tracking?.tags, key, createdAt, sortId: engine.newId(), recorded: true },
      // A definition does not say that it is a workflow.
      workflow: true,
      unique: undefined,
      debounce: undefined,
    },
  )
}

/** Writes the record of a run in place of one that has ended, or of none. Resolves with false if another got there first. */
export async function insertRun(home: Connection, { envelope, queue }: PreparedJob, ended: StoredState | undefined) {
  const before = ended?.state
  const first = before ? handOverFrom(before) : 0
  const inbox = before && { id: inboxIdOf(before), accepted: inboxOf(before).accepted, received: first, first }
  // A worker guesses a new record from its message, which says nothing of the inbox. So the record gets a `copy` that
  // no message has, and that guess fails.
  const own = { ...envelope, copy: randomToken(home.clock) }
  return !(await insertRecord(home, { ...newState(own, queue), inbox }, own, ended))
}

/** A `hop` makes the worker read the record first. It must, because only the record has the inbox. */
export const queueRun = (home: Connection, run: PreparedJob): Promise<void> =>
  enqueueAll(home, [withFields(run, { hop: 1, copy: randomToken(home.clock) })])

/** Tells a workflow of a message. That also starts one whose own message was never sent, because its sender died. */
export async function wakeForMessage(home: Connection, state: JobState): Promise<void> {
  if (state.status === 'queued' || (state.status === 'waiting' && hasNews(state)))
    await sendWake(home, wakeFor(home, state.envelope, { check: 'inbox' }), state.queue)
}

/** Starts the next run of a key, if the one that has ended has left it a message. */
export async function startNextRun(job: JobContext, ended: JobState): Promise<void> {
  const { connection, envelope, Class } = job
  const { engine } = connection
  for await (const { start } of readMessages(connection, ended, handOverFrom(ended), 100)) {
    if (!start) continue
    const stored = await readState(connection, envelope.id)
    if (stored?.state.envelope.id !== envelope.id) return stored && wakeForMessage(connection, stored.state)
    if (!Class) throw new Error(`${envelope.job} has messages for a new run, but is not among this config's jobs.`)
    const data = unpack(await engine.cipher.open(start, ownerOfMessages(envelope)))
    const names = { id: nextKeyedId(envelope.id, connection.now()), key: envelope.tracking?.key }
    const run = await within({ tenant: envelope.tenant }, () => prepareStart(engine, Class, data, names, job))
    return (await insertRun(connection, run, stored)) ? queueRun(connection, run) : startNextRun(job, ended)
  }
}
