import { CALM } from '../network.ts'
import { callMany, LONG_WAIT, race, sequence, sleep, step, wait } from '../workloads/plans.ts'

/** Each brings back a fault that the simulation once found. */
export const REGRESSIONS = {
  'a woken workflow that stalls keeps its data': {
    only: 'workflow',
    on: 'memory',
    breaks: ['no mistake in the code', 'no loss'],
    given: { plan: sequence(sleep(2), step({ seconds: 2 }), step({ fails: 'always' })), cancels: false },
    faults: { ...CALM, freezeAfter: /swap.*running/ },
    text: 'job.carry({ ...bodyOf(whole), ...known })',
    becomes: 'job.carry(known)',
  },
  'a job that always blocks past its reservation ends': {
    only: 'crash',
    on: 'memory',
    breaks: ['nothing hangs', 'everything is bounded'],
    given: { behaviour: 'blocking', kind: 'Once' },
    faults: { ...CALM, kill: 0.05 },
    text: '!job.poll.hasLostReservation?.(delivery)',
    becomes: 'true',
  },
  'the duplicates of a job that kills its worker do not multiply while they wait': {
    only: 'crash',
    on: 'lambda',
    breaks: 'everything is bounded',
    given: { behaviour: 'killer', kind: 'Tagged' },
    faults: { ...CALM, duplicate: 0.5 },
    text: 'hop >= MAX_QUICK_WAITS',
  },
  'the duplicates of a job that kills its worker share what is known of its crashes': {
    only: 'crash',
    breaks: ['everything is bounded', 'duplicates die out'],
    given: { behaviour: 'killer', kind: 'Tagged' },
    on: 'lambda',
    faults: { ...CALM, duplicate: 0.7 },
    text: 'envelope?.copy !== undefined && !envelope.wake',
  },
  'a workflow that cannot record its wait does not sleep through its wake-up': {
    only: 'workflow',
    breaks: 'no wake-up is lost',
    given: { plan: wait(['a']), cancels: false },
    faults: { ...CALM, outageAt: /swap.*status\W+waiting/ },
    text: 'job.isSuspended ? { ...next, nextAt: undefined } : next',
    becomes: 'next',
  },
  'a race against callMany keeps its winner, however long the outcomes take to read': {
    only: 'workflow',
    breaks: 'one outcome for ever',
    given: { plan: sequence(race(callMany('ok'), sleep(8)), sleep(70)), cancels: false },
    faults: { ...CALM, slowReply: 0.2 },
    text: 'this.#reading > 0',
  },
  "a cancel that came too late does not end the workflow's retry": {
    only: 'workflow',
    breaks: 'cancel',
    given: { plan: sequence(step({ seconds: 8, fails: 'untilRetried' }), sleep(LONG_WAIT)), cancels: true },
    faults: { ...CALM, freezeAfter: /send.*cancel/, late: /"cancel"/ },
    text: '(state.envelope.generation ?? 0) > (wake.generation ?? 0)',
  },
}
