import { JOBS } from '../jobs.ts'
import { MINUTE_MS } from '../time.ts'
import { excuse } from './excuses.ts'

// Unique and debounced jobs, where one job covers the dispatches of others.

const groupsOf = (subjects, setting) =>
  Map.groupBy(
    subjects.filter(({ kind }) => setting(JOBS[kind] ?? {})),
    ({ kind, group, tenant }) => `${kind} ${group} ${tenant}`,
  ).values()

export function checkUnique({ subjects, demand }) {
  for (const jobs of groupsOf(subjects, (it) => it.unique || it.uniqueUntilProcessing)) {
    for (const { answeredAt } of jobs.filter(({ status }) => status === 'duplicate')) {
      // A duplicate is answered with the id of the job that exists, so a cancel of that id takes both back.
      const isCovered = jobs.some((it) => !(it.dispatchedAt > answeredAt) && (it.hasEnded || it.wasCancelled))
      demand('unique jobs', isCovered, 'a duplicate was covered by no job of its id and tenant')
    }
    const admitted = jobs.filter(({ status }) => status === 'queued')
    for (const [index, a] of admitted.entries()) {
      for (const b of admitted.slice(0, index)) {
        const areBothLocked = Math.max(a.answeredAt, b.answeredAt) < Math.min(lockedUntil(a), lockedUntil(b))
        if (areBothLocked) demand('unique jobs', [a, b].some(isUnconfirmed), `${a} and ${b} were both queued`)
      }
    }
    for (const job of jobs) checkFreed(job, jobs, demand)
  }
}

/** A lock lapses after five minutes if its dispatcher could not confirm it, and the job takes it again when it runs. */
function isUnconfirmed(subject) {
  const isHeldUp = subject.dispatchers.some(({ hasMetError, hasStalled }) => hasMetError || hasStalled)
  const hasLapsed = subject.firstReceivedAt >= subject.dispatchedAt + 5 * MINUTE_MS
  return excuse(subject, isHeldUp && hasLapsed && 'its dispatcher could not confirm its lock')
}

/** Until this time the job had every right to its lock. */
function lockedUntil(subject) {
  const { uniqueUntilProcessing, uniqueFor = Infinity } = JOBS[subject.kind]
  const lapsesAt = subject.dispatchedAt + (subject.delay + uniqueFor) * 1000
  return Math.min(lapsesAt, uniqueUntilProcessing ? subject.firstReceivedAt : subject.unfinishedUntil)
}

/** With `uniqueUntilProcessing`, a change that is made during a run must be able to queue another. */
function checkFreed({ kind, status, answers, dispatchedAt }, jobs, demand) {
  if (status !== 'duplicate' || !JOBS[kind].uniqueUntilProcessing) return
  const holder = jobs.find(({ ids }) => ids.has(answers[0].id))
  if (!(holder?.runs[0]?.startedAt < dispatchedAt) || holder.retriesByHand > 0) return
  // A send that is repeated after the start takes the lock again, until that copy is delivered.
  const reason = holder.duplicates > 0 ? 'its message was doubled' : undefined
  demand('unique jobs', excuse(holder, reason), `${holder} kept its lock after it had started`)
}

export function checkDebounced({ subjects, demand }) {
  for (const jobs of groupsOf(subjects, (it) => it.debounceFor)) {
    const queued = jobs.filter(({ status, wasCancelled }) => status === 'queued' && !wasCancelled)
    for (const { dispatchedAt } of queued) {
      const covers = (other) => other.failure || other.runs.some(({ startedAt }) => startedAt >= dispatchedAt)
      demand('debouncing', jobs.some(covers), 'a dispatch was followed by no run')
    }
    if (JOBS[jobs[0].kind].debounceMaxWait) checkMaxWait(jobs, demand)
    else for (const job of queued) checkSuperseded(job, queued, demand)
  }
}

function checkSuperseded(job, queued, demand) {
  const later = queued.filter((it) => it.dispatchedAt > job.answeredAt && it.answeredAt < job.firstReceivedAt)
  if (later.length === 0 || job.runs.length === 0 || job.retriesByHand > 0) return
  // A dispatch that has sent its job is answered, even if it then cannot record that it is the latest.
  const isUnannounced = later.every(({ dispatchers }) => dispatchers[0].hasMetError)
  const reason = isUnannounced ? 'a request of its successor failed' : undefined
  demand('debouncing', excuse(job, reason), `${job} ran, although ${later[0]} had replaced it`)
}

function checkMaxWait(jobs, demand) {
  const { debounceFor, debounceMaxWait } = JOBS[jobs[0].kind]
  const isSteady = jobs.every(
    (it, index) => it.answeredAt < jobs[Math.max(0, index - 1)].dispatchedAt + debounceFor * 1000,
  )
  const overdue = jobs.slice(0, -1).filter((it) => it.firstReceivedAt > jobs[0].answeredAt + debounceMaxWait * 1000)
  if (!isSteady || overdue.length === 0 || jobs.some(({ dispatchers }) => dispatchers[0].hasMetError)) return
  demand('debouncing', jobs.filter(({ hasEnded }) => hasEnded).length > 1, 'a steady stream put the job off')
}
