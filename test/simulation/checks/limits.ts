import { BREAKER, RATE } from '../jobs.ts'
import { isExcused, isWithin } from './excuses.ts'

/** One key is one lock, whichever classes name it. */
const LOCKS = [
  { kinds: ['Exclusive', 'AlsoExclusive'], slots: 1 },
  { kinds: ['Expiring'], slots: 1 },
  { kinds: ['InLine'], slots: 1 },
  { kinds: ['TwoAtOnce'], slots: 2 },
]

export function checkLimits({ subjects, demand }) {
  const runsOf = (wanted) => subjects.filter(({ kind }) => kind === wanted).flatMap(({ runs }) => runs)
  for (const { kinds, slots } of LOCKS) {
    demand('locks', neverOverlap(kinds.flatMap(runsOf), slots), `more than ${slots} ${kinds} jobs ran at once`)
  }
  checkHeldLock(
    subjects.filter(({ kind }) => kind === 'ExclusiveProgram'),
    demand,
  )

  const starts = runsOf('RateLimited')
  for (const { startedAt: from } of starts) {
    const inWindow = starts.filter(({ startedAt }) => from <= startedAt && startedAt < from + RATE.per * 1000)
    // A job starts a moment after it is counted, and a fault in between makes that moment long.
    const isKept = isWithin(RATE.max, inWindow, ['stalled', 'slowed', 'refused'])
    demand('rate limits', isKept, `${inWindow.length} jobs started within ${RATE.per} s`)
  }
  checkBreaker(runsOf('Throttled'), demand)
}

/** Whether at most `slots` of the runs were under way at any time. One whose worker was killed has no end. */
export function neverOverlap(runs, slots) {
  const runningAt = (time) => runs.filter(({ startedAt, endedAt }) => startedAt <= time && time < endedAt)
  return runs.every(({ startedAt }) => isWithin(slots, runningAt(startedAt), ['stalled']))
}

/** Between two steps of a workflow that has not failed, no other workflow under its lock runs a step. */
function checkHeldLock(workflows, demand) {
  const bodiesOf = ({ nodes }) => nodes.flatMap(({ bodies }) => bodies)
  for (const holder of workflows.filter(({ lives }) => lives === 1)) {
    const own = bodiesOf(holder)
    const isBetween = ({ startedAt }) =>
      own.some((it) => it.endedAt < startedAt) && own.some((it) => it.startedAt > startedAt)
    const intruders = workflows
      .filter((it) => it !== holder)
      .flatMap(bodiesOf)
      .filter(isBetween)
    const isKept = isWithin(0, intruders, ['stalled']) || own.some((body) => isExcused(body, ['stalled']))
    demand('locks', isKept, `${intruders[0]?.subject} ran while ${holder} was waiting`)
  }
}

/** The first throw holds back every job that arrives after it has been counted. Its worker may not get to count it. */
function checkBreaker(runs, demand) {
  const [first] = runs.filter(({ result }) => result === 'throw').sort((a, b) => a.endedAt - b.endedAt)
  if (!first) return
  const opensAt = first.endedAt + BREAKER.per * 1000
  const early = runs.find(({ hold, startedAt }) => hold?.from > first.hold?.until && startedAt < opensAt)
  if (early)
    demand('circuit breakers', isExcused(first, ['refused', 'stalled']), `${early.subject} started after a throw`)
}
