import { PRIORITIES } from '../workloads/backlogs.ts'

const describe = (job) => `${job} of ${job.tenant}, with ${job.priority} priority,`

/** Higher priorities go first. Within one, tenants take turns, each with its oldest job. */
export function checkBacklogs({ backlogs, demand }) {
  for (const jobs of backlogs) {
    const rankOf = ({ priority }) => PRIORITIES.indexOf(priority)
    const turnOf = (job) => jobs.filter((it) => it.priority === job.priority && it.tenant === job.tenant).indexOf(job)
    for (const first of jobs) {
      for (const later of jobs.filter((job) => wentBefore(first, job))) {
        const about = `${describe(first)} went before ${describe(later)} which had waited too`
        demand('priority', rankOf(first) <= rankOf(later), about)
        demand('fairness', rankOf(first) !== rankOf(later) || turnOf(first) <= turnOf(later), about)
      }
    }
  }
}

/** The jobs of one poll share a place. */
const placeOf = ({ runs }) => runs[0]?.hold?.pollNumber

/** On Lambda a job may reach its limit late, behind a slow one of its event. Until then it is not in the line. */
const wasWaiting = ({ kind, holds }, at) => kind !== 'InLine' || (holds.length > 1 && holds[0].until < at)

const wentBefore = (a, b) =>
  placeOf(a) < placeOf(b) && a.runs[0].startedAt <= b.runs[0].startedAt && wasWaiting(b, a.runs[0].startedAt)
