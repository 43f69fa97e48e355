import { ConcurrencyLimit, cache, RateLimited, WithoutOverlapping, withTenant } from 'quayside'
import { vi } from 'vitest'
import { maintainLines } from '../../../src/features/limits/upkeep.ts'
import { engineOf } from '../../../src/runtime/engine.ts'
import { times } from '../../support/times.ts'
import { jobClass } from '../app.ts'

/** The first letter of a job's name is its tenant. "!" makes it urgent, and "_" gives it a low priority. */
const ARRIVALS = ['a1_', 'a2', 'a3', 'a4', 'b1', 'b2', 'a5!', 'c1']

export function lines(test) {
  async function sendAll(app, Work, running = 0) {
    for (const name of ARRIVALS) {
      const priority = { '!': 'high', _: 'low' }[name.at(-1)]
      await withTenant(name[0], () => app.queue.dispatch(new Work(name), { priority }))
    }
    await app.until(() => app.seen('job.released').length === ARRIVALS.length)
    // A job's event comes before its acknowledgement.
    const isSettled = async () => {
      const { ready, delayed, reserved } = await app.queue.size()
      return delayed === ARRIVALS.length && ready === 0 && reserved === running
    }
    await vi.waitUntil(isSettled, { interval: 25, timeout: 50_000 })
  }

  function expectFairOrder(expect, ran) {
    const tenantsIn = (names) => names.map(([tenant]) => tenant).sort()
    const [first, ...normal] = ran.slice(0, -1)
    expect([first, ran.at(-1)]).toEqual(['a5!', 'a1_'])
    expect(tenantsIn(normal.slice(0, 3))).toEqual(['a', 'b', 'c'])
    expect(tenantsIn(normal.slice(3, 5))).toEqual(['a', 'b'])
    expect(normal.toSorted((a, b) => a[0].localeCompare(b[0]))).toEqual(['a2', 'a3', 'a4', 'b1', 'b2', 'c1'])
  }

  test('behind a global lock, priorities go in order and tenants take turns', async ({ expect, open }) => {
    const [holding, gate] = times(2, () => Promise.withResolvers())
    const ran = []
    const middleware = () => [new ConcurrencyLimit(cache(), 'key', { max: 1, global: true })]
    const hold = () => holding.resolve() ?? gate.promise
    const Work = jobClass(({ data }) => (data === 'holder' ? hold() : ran.push(data)), {}, { middleware })
    const app = await open({ jobs: { Work } })
    await app.queue.dispatch(new Work('holder'))
    const holder = app.process().work({ maxJobs: 1, sleep: 0.02 })
    await holding.promise
    const runAll = async () => {
      await sendAll(app, Work, 1)
      gate.resolve()
      await Promise.all([holder, app.until(() => ran.length === ARRIVALS.length)])
    }
    await app.workUntil(runAll(), { concurrency: 4 })
    expectFairOrder(expect, ran)
  })

  test('behind a global rate limit, priorities go in order and tenants take turns', async ({ expect, open }) => {
    const ran = []
    const middleware = () => [new RateLimited(cache(), 'key', { max: 1, per: 600, global: true })]
    const Work = jobClass(({ data }) => data === 'first' || ran.push(data), {}, { middleware })
    const app = await open({ jobs: { Work } })
    await app.queue.dispatch(new Work('first'))
    await app.workUntil(app.until(() => app.seen('job.processed').length > 0).then(() => sendAll(app, Work)))
    // Time jumps only while no worker runs. A worker's own tick may come at any moment, and would straddle the jump.
    for (const _ of ARRIVALS) {
      await app.passTime(601)
      await maintainLines(await engineOf(app.queue).connection('main', undefined))
      await app.queue.work({ maxJobs: 1, sleep: 0.02 })
    }
    expectFairOrder(expect, ran)
  })

  test('when a deploy removes a rate limit, its line runs within minutes', async ({ expect, open }) => {
    const ran = []
    const middleware = () => [new RateLimited(cache(), 'key', { max: 2, per: 3600 })]
    const Work = jobClass(({ data }) => ran.push(data), {}, { middleware })
    const app = await open({ jobs: { Work } })
    await app.queue.dispatchMany(times(12, (n) => new Work(n)))
    await app.queue.work({ maxJobs: 12, concurrency: 6, sleep: 0.02 })
    const deployed = app.process({ config: { jobs: { Work: jobClass(({ data }) => ran.push(data)) } } })
    await app.passTime(180)
    await deployed.tick()
    await app.workUntil(() => ran.length >= 3, {}, deployed)
    await deployed.tick()
    await app.workOff({ concurrency: 6 }, deployed)
    expect(ran.toSorted((a, b) => a - b)).toEqual(times(12, (n) => n))
  })

  test('jobs that the last release left in the line of a per-class lock run', async ({ expect, open }) => {
    const ran = []
    const middleware = () => [new WithoutOverlapping(cache(), 'key')]
    const app = await open({ jobs: { Work: jobClass(({ data }) => ran.push(data), {}, { middleware }) } })
    await (await app.driver()).store.put(LINE_OF_FORMAT_2)
    await app.workOff()
    expect(ran.sort()).toEqual([1, 2])
    expect(app.seen('error')).toEqual([])
  })
}

/** What format 2 stored for two jobs that waited for `new WithoutOverlapping(cache(), 'key')`. */
const LINE_OF_FORMAT_2 = [
  {
    partition: 'lines',
    sort: '3xGGQRb9Stfk_c5_dM0e1W',
    value:
      '{"v":1,"limit":{"connection":"main","partition":"overlap/-/Work/key","max":1},"queues":["default"],"batches":[]}',
    version: '01a2cb5d-32cc-7704-85a7-cd177796a10a',
  },
  {
    partition: 'parked/default/3',
    sort: 'w/3xGGQRb9Stfk_c5_dM0e1W/0001798708211626/01a2cb5d-2faa-7569-89af-1da04d21f837/0.1',
    value:
      '{"v":1,"envelope":{"v":1,"id":"01a2cb5d-2faa-7569-89af-1da04d21f837","job":"Work","dueAt":1798708211626,"hop":1,"nextAt":1798708213421,"data":1}}',
    version: 'waiting',
  },
  {
    partition: 'parked/default/3',
    sort: 'w/3xGGQRb9Stfk_c5_dM0e1W/0001798708211627/01a2cb5d-2fab-74a8-877f-d4a861fd7ab3/0.1',
    value:
      '{"v":1,"envelope":{"v":1,"id":"01a2cb5d-2fab-74a8-877f-d4a861fd7ab3","job":"Work","dueAt":1798708211627,"hop":1,"nextAt":1798708213279,"data":2}}',
    version: 'waiting',
  },
]
