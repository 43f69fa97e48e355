import { isDeepStrictEqual } from 'node:util'
import { recordKey } from '../../../src/features/tracking/keys.ts'
import { MAX_ATTEMPTS } from '../../../src/features/tracking/state.ts'
import { DAY_SECONDS } from '../time.ts'
import { excuse, isExcused, isWithin } from './excuses.ts'

export const hasFinished = ({ status }) => ['completed', 'failed', 'cancelled'].includes(status)
/** A run that was about to start when the cancel came may still do so, after its slow and repeated requests. */
export const CANCEL_LAG_MS = 30_000

export function checkTracked(subject, demand) {
  const { ids, answers, history, kind } = subject
  if (ids.size > 1 && kind === 'Debounced') return excuse(subject, 'it ran in place of a cancelled job')
  demand('one key, one job', ids.size <= 1, `${subject} has ${ids.size} ids`)
  demand(
    'one key, one job',
    answers.filter(({ status }) => status === 'queued').length <= 1,
    `${subject} was queued twice`,
  )
  if (ids.size === 0) return
  const record = history.at(-1)
  if (!(record && hasFinished(record)) && isExcusedAsUnsent(subject)) return
  if (!demand('records', record, `${subject} has no record`)) return
  demand('nothing hangs', hasFinished(record), `${subject} is left ${record.status}`)
  checkHistory(subject, demand)
  checkEnding(subject, record, demand)
}

/** A dispatch that reports an error removes its record. If its message went out with a delay of weeks, that is dropped. */
export function isExcusedAsUnsent(subject) {
  const { answers, runs, ids, delay, world } = subject
  const writers = [...ids].flatMap((id) => world.meter.writersOf(recordKey(id).partition))
  const isUnsent =
    delay > 15 * DAY_SECONDS && answers.length + runs.length === 0 && writers.some((it) => it.hasMetError)
  return excuse(subject, isUnsent && 'its send failed')
}

/** An attempt that is under way leaves the list again if a limit or a skip keeps the job's code from running. */
const endedAttempts = ({ attempts }) => attempts.filter(({ outcome }) => outcome !== 'running').length

function checkHistory(subject, demand) {
  for (const [index, later] of subject.history.entries()) {
    const earlier = subject.history[index - 1]
    if (!earlier) continue
    const promise = 'a record never goes backwards'
    const about = `${subject} went from ${earlier.status} to ${later.status}`
    const mayReopen =
      earlier.status === 'failed' ? later.lives > 1 : earlier.status === 'cancelled' && subject.batch?.retriedAt
    const isSame = later.status === earlier.status && isDeepStrictEqual(later.result, earlier.result)
    demand(promise, !hasFinished(earlier) || mayReopen || isSame, about)
    demand(
      promise,
      endedAttempts(later) >= Math.min(endedAttempts(earlier), MAX_ATTEMPTS - 1),
      `${about}, and lost attempts`,
    )
    // A send that reports an error removes its record, although the message may have gone out.
    if (+later.createdAt === +earlier.createdAt) continue
    const writers = subject.world.meter.writersOf(recordKey(later.id).partition)
    const mayBeUnsent = earlier.attempts.length === 0 && writers.some(({ hasMetError }) => hasMetError)
    demand(promise, excuse(subject, mayBeUnsent && 'its send failed'), `${about}, and was created again`)
  }
}

function checkEnding(subject, { status, result, skipped }, demand) {
  const { runs, completions, failure, wasCancelled, cancelledAt } = subject
  const about = `${subject} is recorded as ${status}`
  if (status === 'completed' && !skipped) {
    demand(
      'results',
      completions.some((run) => isDeepStrictEqual(run.value, result)),
      `${about}, with a result of no run`,
    )
  }
  demand('records', status !== 'failed' || failure, `${about}, but is no failed job`)
  // A write of the failed record that stalls can land after the retry has removed it.
  const isStale = () => subject.lives > 1 && isExcused({ subject }, ['stalled'])
  demand('records', status !== 'completed' || !failure || isStale(), `${about}, but is a failed job`)
  demand(
    'cancel',
    status !== 'cancelled' || skipped === 'expired' || wasCancelled || subject.batch || subject.caller,
    `${about}, though nobody cancelled it`,
  )
  if (wasCancelled !== true) return
  demand('cancel', status === 'cancelled', `${about}, though it was cancelled`)
  // A workflow's code runs again to find its undos.
  if (subject.program) return
  const late = runs.filter(({ startedAt }) => startedAt > cancelledAt + CANCEL_LAG_MS)
  demand('cancel', isWithin(0, late, ['stalled']), `${subject} started after it was cancelled`)
}
