import { cache, configureQueue, memory, UsageError, WithoutOverlapping } from 'quayside'
import { drain } from 'quayside/testing'
import { describe, expect, test } from 'vitest'
import { clearQueue } from '../../src/admin/clear.ts'
import { within } from '../../src/runtime/context.ts'
import { engineOf } from '../../src/runtime/engine.ts'
import { intercepted } from '../support/intercept.ts'
import { times } from '../support/times.ts'
import { jobClass, raise } from './app.ts'
import { workflowClass } from './suites/workflows.ts'
import { resultOf, watched } from './watched.ts'

const DAY = 86_400

// Where messages expire, as on SQS, index entries have lifetimes too. No message can be taken back there either.
describe.for([false, true])('where messages expire: %s', (expiresMessages) => {
  const open = (config) =>
    watched(config, (driver) => ({
      ...driver,
      transport: Object.assign(Object.create(driver.transport), {
        expiresMessages,
        delayed: { list: (...args) => driver.transport.delayed.list(...args), withdraw: async () => undefined },
      }),
    }))
  const listed = async (manager, filter = {}) => (await manager.listJobs(filter)).items.map(({ job }) => job).sort()

  test('a link that is sent again after its end leaves nothing behind, however late that copy comes', async () => {
    const Link = jobClass(undefined, { tracked: true })
    const { manager, calls } = open({ jobs: { Link } })
    const { transport, store } = (await engineOf(manager).connection('main', undefined)).driver
    const sends = () => calls.filter(({ name }) => name === 'transport.send').map(({ args }) => args[0])
    await manager.chain([new Link(), new Link('x'.repeat(2000))])
    await drain(manager)
    for (const [days, messagesOf] of [
      [1, () => sends()[0]],
      [13, () => sends().at(-1)],
    ]) {
      await transport.send(messagesOf().map((message) => ({ ...message, delayMs: days * DAY * 1000 })))
      await drain(manager)
    }
    const written = calls.flatMap(({ name, args }) => (/^store\.(put|swap)/.test(name) ? args[0] : []))
    const items = await store.get(written.filter(({ partition }) => /^jobs?\//.test(partition)))
    expect(sends().length).toBeGreaterThan(4)
    expect(items.filter((item) => item && item.ttlMs === undefined)).toEqual([])
  })

  test('a job that is cancelled in a long delay, backoff or pause never runs', async () => {
    let runs = 0
    const Late = jobClass(({ data }) => ++runs && data === 'backoff' && raise('down'), { tries: 2, backoff: 20 * DAY })
    const { manager } = open({ jobs: { Late } })
    await manager.pause('paused')
    const dispatchTwice = async (key, options) => {
      await manager.dispatch(new Late(key), { key, ...options })
      return manager.dispatch(new Late(key), { key, ...options })
    }
    const jobs = [
      await dispatchTwice('delay', { delay: 30 * DAY }),
      await dispatchTwice('backoff'),
      await dispatchTwice('pause', { queue: 'paused' }),
    ]
    await drain(manager, { seconds: 1 })
    for (const { id } of jobs) expect(await manager.cancel(id)).toBe(true)
    await drain(manager, { seconds: 31 * DAY })
    await manager.resume('paused')
    await drain(manager)
    expect([runs, (await manager.findJob(jobs[0].id)).status]).toEqual([1, 'cancelled'])
  })

  test('a job in a line, and the workflows above a sleeping child, are found until they end', async () => {
    const middleware = () => [new WithoutOverlapping(cache(), 'k')]
    const Sleeps = workflowClass((flow) => flow.sleep('long', 100 * DAY), {}, { middleware })
    const Middle = workflowClass((flow) => flow.call('child', new Sleeps()))
    const Top = workflowClass((flow) => flow.call('child', new Middle()), { tags: ['top'] })
    const Waits = jobClass(undefined, {}, { middleware })
    const { manager } = open({ jobs: { Sleeps, Middle, Top, Waits } })
    await manager.dispatch(new Top())
    await drain(manager, { seconds: 1 })
    await manager.dispatch(new Waits(), { key: 'k' })
    await drain(manager, { seconds: 1 })
    engineOf(manager).clock.advance(99.99 * DAY * 1000)
    expect([await listed(manager), await listed(manager, { tag: 'top' })]).toEqual([
      ['Middle', 'Sleeps', 'Top', 'Waits'],
      ['Top'],
    ])
    expect(await manager.dispatch(new Waits(), { key: 'k' })).toMatchObject({ status: 'duplicate' })
    await drain(manager)
    await drain(manager, { seconds: 16 * DAY })
    expect(await listed(manager)).toEqual([])
  })
})

test('1,000 dispatches of one key send a few messages, and run once whatever keepTracked is', async () => {
  let runs = 0
  const Once = jobClass(() => runs++)
  const { manager } = watched({ jobs: { Once }, keepTracked: 2 })
  const results = await Promise.all(times(1000, () => manager.dispatch(new Once(), { key: 'k' })))
  expect([
    new Set(results.map(({ id }) => id)).size,
    results.filter(({ status }) => status === 'queued').length,
  ]).toEqual([1, 1])
  await manager.dispatch(new Once(), { key: 'k' })
  expect((await manager.size()).ready).toBe(2)
  await manager.work({ maxJobs: 1, concurrency: 1 })
  engineOf(manager).clock.advance(3000)
  await drain(manager)
  expect(runs).toBe(1)
})

test.for([jobClass, workflowClass])('a keyed job that failed and was forgotten runs again (%#)', async (classOf) => {
  const Flaky = classOf(({ data }) => data || raise('down'))
  const { manager } = watched({ jobs: { Flaky } })
  const first = await manager.dispatch(new Flaky(false), { key: 'k' })
  await drain(manager, { seconds: 1 })
  expect(await manager.dispatch(new Flaky(true), { key: 'k' })).toMatchObject({ status: 'duplicate' })
  await manager.failed.forget(first.id)
  const second = await manager.dispatch(new Flaky(true), { key: 'k' })
  await drain(manager)
  expect([await manager.result(second.id), (await manager.findJob(first.id)).status]).toEqual([true, 'failed'])
})

test("one process's jobs are listed in order, with and without keys", async () => {
  const Note = jobClass(undefined, { tracked: true })
  const { manager } = watched({ jobs: { Note } })
  for (let n = 0; n < 50; n++) await manager.dispatch(new Note(n), n % 2 ? { key: `k${n}` } : {})
  expect((await manager.listJobs()).items.map(({ data }) => data).reverse()).toEqual(times(50, (n) => n))
})

test('a clear leaves started workflows alone', async () => {
  const Child = jobClass(() => 'child')
  const Flow = workflowClass((flow) => Promise.all([flow.sleep('day', DAY), flow.call('child', new Child())]))
  const { manager } = watched({ jobs: { Flow, Child } })
  const started = await manager.dispatch(new Flow())
  await manager.work({ maxJobs: 1, concurrency: 1 })
  const unstarted = await manager.dispatch(new Flow())
  expect(await clearQueue(engineOf(manager))).toBe(1)
  await drain(manager, { seconds: DAY - 60 })
  expect((await manager.findJob(started.id)).status).toBe('waiting')
  await drain(manager)
  expect([await manager.result(started.id), (await manager.findJob(unstarted.id)).status]).toEqual([
    [undefined, 'child'],
    'cancelled',
  ])
})

test('each operation shows the version that ran it', async () => {
  const Flow = workflowClass(async (flow) => [await flow.sleep('deploy', DAY), await flow.step('after', () => {})])
  const { manager } = watched({ jobs: { Flow }, appVersion: 'one' })
  const { id } = await manager.dispatch(new Flow())
  await drain(manager, { seconds: 1 })
  Object.defineProperty(engineOf(manager), 'appVersion', { value: 'two' })
  await drain(manager)
  expect((await manager.findJob(id)).steps.map(({ appVersion }) => appVersion)).toEqual(['one', 'two'])
})

test('a unique job keeps its lock through a long backoff that began while the store was down', async () => {
  let isDown = false
  const handle = ({ attempt }) => {
    isDown = attempt === 1
    if (isDown) raise('later')
  }
  const Pay = jobClass(handle, { unique: true, tries: 2, backoff: 20 * DAY })
  const main = intercepted(memory(), ({ name }, pass) => {
    if (name === 'transport.settle') isDown = false
    return isDown && name === 'store.swap' ? Promise.reject(new UsageError('The store is down.')) : pass()
  })
  const manager = configureQueue({ connections: { main }, jobs: { Pay }, logger: false })
  await manager.dispatch(new Pay(1))
  await drain(manager, { seconds: 16 * DAY })
  expect((await manager.dispatch(new Pay(1))).status).toBe('duplicate')
})

test('a notification that comes while a slow read outlasts the timeout of its wait is heard', async () => {
  let isSlow = true
  const main = intercepted(memory(), async ({ name, args }, pass) => {
    const result = await pass()
    if (isSlow && name === 'store.get' && args[0][0].partition.startsWith('notification/')) {
      isSlow = false
      await within({}, () => manager.notify('key', 'in time'))
      engineOf(manager).clock.advance(60_000)
    }
    return result
  })
  const Flow = workflowClass(async (flow) => (await flow.waitFor('answer', 'key', { timeout: 10 }))?.data, {
    timeout: 0,
  })
  const manager = configureQueue({ connections: { main }, jobs: { Flow }, logger: false })
  expect(await resultOf(manager, new Flow())).toBe('in time')
})
