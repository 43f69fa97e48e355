import type { DeliveryContext } from '../../delivery/job-context.ts'
import { type Claim, type Conflict, DROP } from '../../model/claim.ts'
import type { JobState } from '../../model/job-state.ts'
import { CANCELLED } from '../../model/outcome.ts'
import { runIdOf } from '../../model/run-id.ts'
import type { OperationResult, OperationWake, Question, Wake } from '../../model/wake.ts'
import { claimRecord, type Join } from '../tracking/claiming.ts'
import { endedFromOutside, hasEnded, isClosed } from '../tracking/state.ts'
import { readOwnState, readState, type StoredState } from '../tracking/store.ts'
import { leaveArrival } from './arrivals.ts'
import { cancelMembers } from './children.ts'
import { endsInTail, isSame, runOf, withOutcome } from './entries.ts'
import { hasNews, withInbox } from './inbox.ts'
import { answerTo, finishNotifying, homeOfNotifications, warnOfMissingTenant } from './notifications.ts'
import { storeIfLarge } from './pages.ts'
import { isAbandoned } from './parents.ts'
import { prepareReceipt } from './receiving.ts'
import { withdrawTimer } from './waits.ts'

/** Applies a wake-up to its workflow's record. If the workflow was waiting, the same write takes it, to run it here. */
export async function claimForWake(job: DeliveryContext, wake: Wake): Promise<Claim | Conflict> {
  const { connection, envelope } = job
  if ('cancelMembers' in wake) return cancelMembers(job, wake.cancelMembers).then(() => DROP)
  const notifying = 'op' in wake && wake.notifying
  const [stored] = await Promise.all([
    readOwnState(connection, envelope.id),
    notifying && finishNotifying(await homeOfNotifications(connection.engine, envelope.tenant), notifying, envelope),
  ])
  if (!stored) return DROP
  if (!hasEnded(stored.state)) job.isAbandoned = await isAbandoned(connection, stored.state.envelope)
  if ('op' in wake) return claimForOutcome(job, wake, stored)
  if ('cancel' in wake) return claimRecord(job, joinCancel(job, wake), stored)
  const receive = job.isAbandoned ? undefined : await prepareReceipt(connection, stored.state)
  return claimRecord(job, joinCheck(job, wake, receive), stored)
}

function joinCancel({ connection, envelope }: DeliveryContext, wake: Extract<Wake, { cancel: true }>): Join {
  return (state, take) => {
    if (hasEnded(state) || state.undoing || (state.envelope.generation ?? 0) > (wake.generation ?? 0)) return undefined
    const next = endedFromOutside(state, wake.as ?? CANCELLED, connection.now(), envelope.copy)
    if (hasEnded(next)) return next
    // A worker that runs the workflow sees the cancel itself. Otherwise this delivery undoes the steps.
    if (state.lease) return state.ending ? undefined : next
    return take(woken(next, connection.now(), true))
  }
}

function joinCheck(
  { connection }: DeliveryContext,
  { check, rungAt }: Extract<Wake, { check: string }>,
  receive = (state: JobState) => state,
): Join {
  return (state, take) => {
    const hasRung = rungAt !== undefined && rungAt > (state.inbox?.rungAt ?? -Infinity)
    const next = hasRung ? withInbox(state, { rungAt }) : state
    const isUnsent = state.status === 'queued' && rungAt === undefined && !state.run
    if (isUnsent || (state.status === 'waiting' && (check === 'outcomes' || hasNews(next))))
      return take(woken(receive(next), connection.now(), check === 'inbox'))
    return hasRung ? next : undefined
  }
}

async function claimForOutcome(
  job: DeliveryContext,
  wake: OperationWake,
  stored: StoredState,
): Promise<Claim | Conflict> {
  const { connection, envelope } = job
  const { op, round, kind, run, until } = wake
  const runId = runIdOf(envelope.id, run)
  // A timeout reads the keys too, in case the notification's own wake-up is still on its way.
  const answer = wake.keys && isAwaited(stored.state, wake) ? await answerFor(job, wake, stored.state) : undefined
  const result = answer ? await storeIfLarge(connection, runId, answer) : wake.result
  const endsPause = kind === 'sleep' || kind === 'waitFor'
  let arrival: OperationResult | undefined
  const join: Join = (state, take) => {
    arrival = undefined
    if (!result || !isAwaited(state, wake)) return undefined
    const now = connection.now()
    const next = withOutcome(state, { op, round, kind, startedAt: now }, result, now)
    if (state.status === 'waiting') return take(woken(next, now, endsPause))
    if (runOf(state).isWide) arrival = result
    return arrival ? undefined : next
  }
  // This message stays until its outcome is stored, so the timer can go at the same time.
  const isNotified = answer && envelope.handle === undefined && until !== undefined
  const [claim] = await Promise.all([
    claimRecord(job, join, stored),
    isNotified && withdrawTimer(job, { op, round, run }, until),
  ])
  if (!arrival || !('action' in claim)) return claim

  await leaveArrival(connection, runId, { op, round, kind, startedAt: connection.now(), tookMs: 0, ...arrival })
  const takeIfWaiting: Join = (state, take) =>
    state.status === 'waiting' ? take(woken(state, connection.now(), endsPause)) : undefined
  return claimRecord(job, takeIfWaiting, await readState(connection, envelope.id))
}

async function answerFor({ connection, envelope, Class }: DeliveryContext, wake: OperationWake, state: JobState) {
  const isSealed = state.isSealed || state.envelope.sealed !== undefined || Class?.encrypted === true
  const answer = await answerTo(connection.engine, wake as Question, envelope, isSealed)
  if (!answer && wake.result) await warnOfMissingTenant(connection.engine, wake as Question, envelope)
  return answer
}

/**
 * `retryFor` counts from here, or a workflow that has slept for longer could never be retried. As after a delay, the
 * jobs that follow a pause are no part of a runaway loop.
 */
function woken(state: JobState, now: number, endsPause: boolean): JobState {
  const { envelope } = state
  return {
    ...state,
    envelope: { ...envelope, dueAt: now, nextAt: undefined, depth: endsPause ? undefined : envelope.depth },
  }
}

/**
 * Whether the workflow still needs this outcome. Only a suspended one has recorded all that it waits for, and a wide one
 * has that in its log. So any other accepts every outcome that is new.
 */
function isAwaited(state: JobState, wake: OperationWake): boolean {
  const { pending = [], isWide } = runOf(state)
  if (state.runNumber !== wake.run || isClosed(state) || endsInTail(state, wake)) return false
  return state.status !== 'waiting' || isWide === true || pending.some((operation) => isSame(operation, wake))
}
