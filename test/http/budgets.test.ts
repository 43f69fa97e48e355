import { Workflow, withTenant } from 'quayside'
import { createHttpApp } from 'quayside/http'
import { expect, test, vi } from 'vitest'
import { engineOf } from '../../src/runtime/engine.ts'
import { jobClass, raise } from '../features/app.ts'
import { MeteredAws } from '../support/aws/metered.ts'
import { isFullSize } from '../support/size.ts'
import { times } from '../support/times.ts'

if (isFullSize) vi.setConfig({ testTimeout: 600_000 })

const LARGE = 'x'.repeat(100_000)

/** A dashboard in a new process. Each call is a refresh, which must cost at most 200 read units. */
function dashboardOn(aws, access = true) {
  const app = createHttpApp(aws.process(), { authorize: () => access })
  const get = async (path) => (await app.request(`/dashboard/${path}`)).json()
  return (screen) =>
    aws.run(async () => {
      await aws.time.sleep(31_000)
      const before = aws.totals.reads
      const [reply, session] = [await get(screen), await get('session')]
      expect(aws.totals.reads - before).toBeLessThanOrEqual(200)
      return { ...reply, session }
    })
}

const workOff = (aws) =>
  aws.run(() => aws.until(async () => Object.values(await aws.queue.size()).every((count) => count === 0)), {
    sandboxes: 1,
  })

test("a long workflow's timeline is read over several refreshes, and then costs little", async () => {
  const steps = isFullSize ? 20_000 : 1000
  class Long extends Workflow {
    async handle() {
      for (let n = 0; n < steps; n++) await this.step(`step ${n}`, () => `${n}`.padEnd(400))
      for (let n = 0; n < 50; n++) await this.step(`fails ${n}`, () => raise(`${n}`.padEnd(7000))).catch(() => {})
    }
  }
  const aws = new MeteredAws({ jobs: { Long } })
  const { id } = await aws.run(() => aws.queue.dispatch(new Long()))
  await workOff(aws)
  const refresh = dashboardOn(aws)
  let { job } = await refresh(`job?id=${id}`)
  expect(job).toMatchObject({ status: 'completed', isPartial: true, steps: [] })
  for (let left = steps / 200; job.isPartial && left > 0; left--) ({ job } = await refresh(`job?id=${id}`))
  expect(job).toMatchObject({ isPartial: false, earlierSteps: steps - 150 })
  expect(job.steps.map(({ name, error }) => [name, error !== undefined])).toEqual([
    ...times(150, (n) => [`step ${steps - 150 + n}`, false]),
    ...times(50, (n) => [`fails ${n}`, true]),
  ])
  const before = aws.totals.reads
  await refresh(`job?id=${id}`)
  expect(aws.totals.reads - before).toBeLessThan(10)
})

test('large step results, children and messages are shown as far as the budget goes', async () => {
  const Stepped = jobClass(
    async (job) => {
      for (let n = 0; n < 12; n++) await job.step(`step ${n}`, () => LARGE)
    },
    { tracked: true },
  )
  const Child = jobClass()
  class Parent extends Workflow {
    async handle() {
      for (let n = 0; n < this.data; n++) await this.call(`call ${n}`, new Child(LARGE))
    }
  }
  const aws = new MeteredAws({ jobs: { Stepped, Child, Parent } })
  const [stepped, parent] = await aws.run(() => aws.queue.dispatchMany([new Stepped(), new Parent(10)]))
  await workOff(aws)
  const reader = await aws.run(() => aws.queue.dispatch(new Parent(0)))
  await aws.run(() => Promise.all(times(10, () => aws.queue.send(reader.id, LARGE))))
  const refresh = dashboardOn(aws)
  for (const [{ id }, part] of [
    [stepped, 'steps'],
    [parent, 'children'],
    [reader, 'unread'],
  ]) {
    const { job } = await refresh(`job?id=${id}`)
    expect([job.isPartial, job[part].length]).toEqual([true, 3])
  }
})

test('a list of jobs with large data and results has shorter pages, and leaves none out', async () => {
  const Large = jobClass(({ data }) => data, { tracked: true })
  const aws = new MeteredAws({ jobs: { Large } })
  const sent = await aws.run(() => aws.queue.dispatchMany(times(20, () => new Large(LARGE.slice(50_000)))))
  await workOff(aws)
  const refresh = dashboardOn(aws)
  const listed = []
  for (let cursor = ''; cursor !== undefined; ) {
    const page = await refresh(`jobs?cursor=${cursor}`)
    listed.push(...page.items.map(({ id }) => id))
    cursor = page.cursor
  }
  expect(listed.sort()).toEqual(sent.map(({ id }) => id).sort())
})

test('the first lists after an upgrade leave a long migration to the tick, and say so', async () => {
  const count = isFullSize ? 20_000 : 300
  const Charge = jobClass(() => raise('Declined'), { tracked: true })
  const aws = new MeteredAws({ jobs: { Charge } })
  const charges = () => times(count, () => new Charge())
  await aws.run(() =>
    withTenant('acme', async () => {
      await aws.queue.dispatchMany(charges())
      for (const job of charges().slice(0, 60)) await aws.queue.batch([job]).dispatch()
    }),
  )
  await workOff(aws)
  await aws.run(() => withTenant('acme', () => aws.queue.dispatchMany(charges(), { delay: 90_000 })))
  await aws.run(async () => {
    const { store } = await engineOf(aws.queue).connection('main', undefined)
    for (const partition of new Set(await aws.storedKeys())) {
      if (!/^(tenant|jobs|failures|parked|batches)/.test(partition)) continue
      const { items } = await store.range(partition, { limit: 2 * count })
      const earlier = items.filter(({ version }) => version.startsWith('indexed'))
      if (/^(tenant|jobs\/failed)\//.test(partition)) await store.delete(items)
      else await store.put(earlier.map((item) => ({ ...item, version: 'listed' })))
    }
  })

  const refresh = dashboardOn(aws, { tenant: 'acme' })
  const screens = ['jobs?status=failed', 'failures', 'delayed', 'batches']
  const rowsOnEach = async (isIndexing) => {
    const rows = []
    for (const screen of screens) {
      const { items, session } = await refresh(screen)
      expect(session.isIndexing).toBe(isIndexing)
      rows.push(items.length)
    }
    return rows
  }
  expect(await rowsOnEach(true)).toEqual([10, 10, 10, 10])
  // At the full size, one tick's time is not enough.
  for (let minute = 0; minute < 2; minute++) await aws.run(() => aws.minute())
  expect(Math.min(...(await rowsOnEach(false)))).toBeGreaterThan(10)
  const { store } = await engineOf(aws.queue).connection('main', undefined)
  const copies = [...new Set(await aws.run(() => aws.storedKeys()))].filter((it) =>
    it.startsWith('tenant/acme/jobs/failed/'),
  )
  const counts = await aws.run(() => Promise.all(copies.map((it) => store.count(it))))
  expect([counts.reduce((sum, it) => sum + it, 0), aws.errors]).toEqual([count + 60, []])
})
