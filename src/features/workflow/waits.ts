import type { JobContext } from '../../delivery/job-context.ts'
import { sendOrParkOne, withdraw } from '../../delivery/send.ts'
import { wakeFor } from '../../delivery/wake.ts'
import type { JobState } from '../../model/job-state.ts'
import { runIdOf } from '../../model/run-id.ts'
import type { OperationAddress, Question, Wake } from '../../model/wake.ts'
import { digest } from '../../support/ids.ts'
import { runOf, type Started } from './entries.ts'
import type { Journal } from './journal.ts'
import { answerTo, hashKey, positionOf, registerWaiter } from './notifications.ts'
import type { Operation } from './operation.ts'

/** `name` is what the timer can be withdrawn by. */
function timerFor({ connection, envelope, queue }: JobContext, name: string, wake: Wake, until: number) {
  return { envelope: { ...wakeFor(connection, envelope, wake), dueAt: until, handle: digest(name) }, queue }
}

const nameOf = ({ envelope }: JobContext, { op, round = 0, run }: OperationAddress) =>
  `${runIdOf(envelope.id, run)} ${round} ${op}`

const alarmOf = (job: JobContext, until: number) =>
  timerFor(job, `${job.envelope.id} alarm ${until}`, { check: 'inbox', rungAt: until }, until)

function send({ connection }: JobContext, timer: ReturnType<typeof timerFor>): Promise<void> {
  const delayMs = Math.max(0, Math.ceil(timer.envelope.dueAt - connection.now()))
  return sendOrParkOne(connection, { ...timer, delayMs })
}

/** Takes back a timer that is no longer needed, so that it does not count as a delayed job until its time. */
const takeBack = ({ connection }: JobContext, timer: ReturnType<typeof timerFor>) =>
  withdraw(connection, timer).catch(connection.engine.events.report)

export const sendAlarm = (job: JobContext, until: number): Promise<void> => send(job, alarmOf(job, until))

export const withdrawAlarm = (job: JobContext, until: number): Promise<void> => takeBack(job, alarmOf(job, until))

export const withdrawTimer = (job: JobContext, wait: OperationAddress, until: number): Promise<void> =>
  takeBack(job, timerFor(job, nameOf(job, wait), { ...wait, kind: 'sleep' }, until))

/** Begins a sleep or a wait for a notification. It ends at once if it can, and otherwise sends its timer. */
export async function beginWait(
  journal: Journal,
  wait: Started & { until: number },
  waitFor: (Operation & { kind: 'waitFor' }) | undefined,
): Promise<void> {
  const { job, state } = journal
  const { connection, envelope, queue } = job
  const { op, round, kind, until } = wait
  const question = waitFor && { keys: waitFor.keys.map(hashKey), until, ...heardFrom(state, waitFor.since) }
  const wake = { op, round, run: state.runNumber, kind, ...question }
  // If the time runs out during the reads below, a notification may have come after them. The timer then reads again.
  const isOver = until <= connection.now()
  if (question) {
    // Nothing can wake a workflow on a private connection, but later runs must still know that it has waited.
    const waiter = wakeFor(connection, envelope, connection.isPrivate ? { ...wake, until: 0 } : wake)
    // Each call of `runJob` stands for the same run, so it leaves no trace.
    if (!connection.isPrivate || connection.config.inline)
      await registerWaiter(connection.engine, question, { connection: connection.name, queue, envelope: waiter })
    const isSealed = envelope.sealed !== undefined
    const answer = await answerTo(connection.engine, { ...question, until: Infinity }, envelope, isSealed)
    if (answer) return journal.finish(wait, answer)
  }
  if (isOver) return journal.finish(wait, {})
  await send(job, timerFor(job, nameOf(job, wake), { ...wake, result: {} }, until))
  journal.noteWaiting(wait)
}

function heardFrom(state: JobState, since: Date | undefined): Pick<Question, 'since' | 'early'> {
  if (since) return { since: positionOf(+since, '') }
  const { id, tracking: { createdAt = 0, sortId, recorded } = {} } = state.envelope
  const isFormat2 = !recorded && sortId === undefined && !state.runNumber
  return { since: runOf(state).since ?? positionOf(createdAt, sortId ?? id), early: isFormat2 ? 'old' : 'unheard' }
}
