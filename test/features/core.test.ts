import * as quayside from 'quayside'
import { cache, chain, configureQueue, dispatch, dispatchMany, exponential, memory } from 'quayside'
import { drain, runJob } from 'quayside/testing'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { engineOf } from '../../src/runtime/engine.ts'
import { times } from '../support/times.ts'
import { jobClass, raise } from './app.ts'

const inMemory = (jobs, config = {}) =>
  configureQueue({ connections: { memory: memory() }, jobs, logger: false, ...config })
const inline = (jobs) => configureQueue({ connections: { sync: quayside.sync() }, jobs, logger: false })
const secondsOf = (manager) => engineOf(manager).clock.now() / 1000

afterEach(() => vi.unstubAllEnvs())

describe('configuration', () => {
  const Work = jobClass()
  const connections = { first: memory(), second: memory() }

  test.each([
    [{ connections, defualt: 'first' }, /Did you mean "default"/],
    [{ connections, default: 'secnd' }, /Did you mean "second"/],
    [{ connections: {} }, /needs a connection/],
    [{ connections, encryptionKeys: ['c2hvcnQ='] }, /32/],
    [{ connections, jobs: [jobClass(), jobClass()] }, /Two job classes are named/],
    [{ connections, jobs: { Work: jobClass(undefined, { tries: -1 }) } }, /tries/],
    [{ connections, schedule: { x: { cron: '61 * * * *', job: () => new Work() } } }, /"x" cannot run/],
    [{ connections, schedule: { x: { cron: '0 3 * * *', timezone: 'Mars', job: () => new Work() } } }, /Mars/],
  ])('a mistake is named at start-up: %#', (config, message) => {
    expect(() => configureQueue(config)).toThrow(message)
  })

  test('QUEUE_CONNECTION chooses the default connection, whatever its case and spacing', async () => {
    vi.stubEnv('QUEUE_CONNECTION', ' Second\r')
    const queued = vi.fn()
    configureQueue({ connections }).on('job.queued', queued)
    await dispatch(new Work())
    expect(queued.mock.calls).toMatchObject([[{ connection: 'second' }]])
  })

  test.each([
    [{ a: [{ run() {} }] }, {}, /a\[0\]\.run/],
    [{ url: new URL('http://a') }, {}, /url/],
    ['x'.repeat(33 * 2 ** 20), {}, /32 MiB/],
    [{}, { delay: -1 }, /delay/],
    [{}, { delay: '5' }, /delay/],
    [{}, { at: new Date('never') }, /valid Date/],
    [{}, { dealy: 5 }, /Did you mean "delay"/],
    [{}, { queue: 'my queue' }, /queue name/],
    [{}, { connection: 'memry' }, /Did you mean "memory"/],
  ])('bad data or options are refused at dispatch, with the cause: %#', async (data, options, message) => {
    const manager = inMemory({ Work })
    await expect(dispatch(new Work(data), options)).rejects.toThrow(message)
    expect(await manager.size()).toEqual({ ready: 0, delayed: 0, reserved: 0 })
  })
})

describe('over long times', () => {
  test('jitter picks a wait between half and all of the delay', () => {
    const waits = times(100, () => exponential({ base: 10, jitter: true })(2))
    expect(waits.every((wait) => wait >= 10 && wait <= 20)).toBe(true)
    expect(new Set(waits).size).toBeGreaterThan(1)
  })

  test('a job that was registered later runs at the time given to enqueueAt', async () => {
    const starts = []
    const Late = jobClass(() => starts.push(engineOf(manager).clock.now()))
    const manager = inMemory({})
    manager.jobs.register({ Late })
    const at = new Date(Date.now() + 86_400_000)
    await new Late().enqueueAt(at)
    await drain(manager)
    expect(starts).toEqual([expect.toSatisfy((time) => time >= +at && time < +at + 60_000)])
  })

  test('each kind of backoff gives its waits', async () => {
    const backoffs = [undefined, 7, exponential({ base: 10, max: 25 }), (attempt, error) => attempt * +error.message]
    const waits = []
    for (const backoff of backoffs) {
      const Bad = jobClass(() => raise('100'), { tries: 4, backoff })
      const manager = inMemory({ Bad })
      const own = waits[waits.push([]) - 1]
      manager.on('job.retrying', ({ delay }) => own.push(delay))
      await new Bad().enqueue()
      await drain(manager)
    }
    expect(waits.map(String)).toEqual(['2,4,8', '7,7,7', '10,20,25', '100,200,300'])
  })

  test.each([
    [50, 5],
    [1000, 7],
    [2000, 300],
  ])('%i one-try jobs behind %i a minute all run, in at most three deliveries each', async (count, max) => {
    const starts = []
    const middleware = () => [new quayside.RateLimited(cache(), 'vendor', { max, per: 60 })]
    const Call = jobClass(() => starts.push(secondsOf(manager)), {}, { middleware })
    const manager = inMemory({ Call })
    await dispatchMany(times(count, () => new Call()))
    expect(await drain(manager)).toBeLessThanOrEqual(3 * count)
    expect(starts).toHaveLength(count)
    expect(starts.slice(max).filter((start, index) => start - starts[index] < 60)).toEqual([])
  })

  test('of 30,000 jobs with one due time, the cancelled one is removed and the others keep their order', async () => {
    const ran = []
    const Work = jobClass(({ data }) => ran.push(data))
    const manager = inMemory({ Work })
    const numbers = Array.from({ length: 30_000 }, (_, n) => n)
    const results = await dispatchMany(
      numbers.map((n) => new Work(n)),
      { delay: 600 },
    )
    await manager.cancel(results[12_345].id)
    await drain(manager)
    expect(ran).toEqual(numbers.toSpliced(12_345, 1))
  })

  test('a job whose name no worker knows after 15 minutes fails, and its data is kept', async () => {
    const manager = inMemory({ SendReceipt: jobClass() })
    await dispatch(new (jobClass(undefined, { jobName: 'SendReciept' }))({ n: 1 }))
    await drain(manager)
    const error = { message: expect.stringContaining('Did you mean "SendReceipt"') }
    expect((await manager.failed.list()).items).toMatchObject([{ reason: 'unknown', data: { n: 1 }, error }])
  })
})

describe('the fake', () => {
  const Mail = jobClass(() => raise('must not run'), { queue: 'mail', schema: z.object({ to: z.string() }) })
  const Sole = jobClass(undefined, { unique: true, afterCommit: true })

  test('each assertion passes on what was pushed, and lists the pushes when it fails', async () => {
    const manager = inline({ Mail, Sole })
    const fake = manager.fake()
    fake.assertNothingPushed()
    await dispatch(new Mail({ to: 'a' }), { delay: 60 })
    expect(fake.assertPushed(Mail, ({ payload }) => payload.data.to === 'a').payload.data).toEqual({ to: 'a' })
    fake.assertPushedOn('mail', 'Mail')
    fake.assertPushedWithDelay(Mail, 60)
    fake.assertPushedTimes(Mail, 1)
    fake.assertNotPushed(Sole)
    fake.assertCount(1)
    for (const wrong of [
      () => fake.assertPushed(Sole),
      () => fake.assertPushed(Mail, () => false),
      () => fake.assertPushedOn('default', Mail),
      () => fake.assertPushedWithDelay(Mail, 61),
      () => fake.assertPushedTimes(Mail, 2),
      () => fake.assertNotPushed(Mail),
      () => fake.assertNothingPushed(),
      () => fake.assertCount(0),
      () => fake.assertChained([Mail, Sole]),
      () => fake.assertBatched(),
    ]) {
      expect(wrong).toThrow(/Mail.*mail/s)
    }
    await chain([new Mail({ to: 'b' }), new Sole()])
    await manager
      .batch([new Mail({ to: 'c' })])
      .name('Mails')
      .dispatch()
    fake.assertChained([Mail, Sole])
    fake.assertBatched(({ name }) => name === 'Mails')
    fake.restore()
    await expect(dispatch(new Mail({ to: 'd' }))).rejects.toThrow('must not run')
  })

  test('it honours schemas, uniqueness and rollbacks', async () => {
    const manager = inline({ Mail, Sole })
    const fake = manager.fake()
    await expect(dispatch(new Mail({ to: 1 }))).rejects.toThrow(/to/)
    await expect(manager.transaction(() => dispatch(new Sole()).then(() => raise('undo')))).rejects.toThrow('undo')
    const inOwn = () => dispatch(new Sole(), { transaction: async () => {} }).then(() => raise('undo'))
    await expect(manager.transaction(inOwn)).rejects.toThrow('undo')
    const results = await dispatchMany([new Sole(), new Sole()])
    expect(results.map(({ status }) => status)).toEqual(['queued', 'duplicate'])
    expect(fake.pushed()).toHaveLength(1)
  })
})

test('a cron expression with seconds is refused', () => {
  expect(() => inMemory({}, { schedule: { often: { cron: '*/5 * * * * *', job() {} } } })).toThrow('Write five fields')
})

test('a job that outlives its timeout cannot reopen a closed manager', async () => {
  const [closed, late] = [Promise.withResolvers(), Promise.withResolvers()]
  const Slow = jobClass(() => late.resolve(closed.promise.then(() => dispatch(new Slow()))), { timeout: 0.01 })
  const manager = inMemory({ Slow })
  await dispatch(new Slow())
  await manager.work({ stopWhenEmpty: true })
  closed.resolve(manager.close())
  await expect(late.promise).rejects.toThrow('has been closed')
})

test('runJob gives the outcome of one attempt', async () => {
  inline({})
  const Work = jobClass((job) => (quayside.currentTenant() ? job.defer(30) : raise('no')), { tries: 2, backoff: 5 })
  expect(await runJob(new Work())).toMatchObject({ kind: 'retry', delaySeconds: 5 })
  expect(await runJob(new Work(), { attempt: 2 })).toMatchObject({ kind: 'failed', reason: 'threw' })
  expect(await runJob(new Work(), { tenant: 'acme' })).toEqual({ kind: 'deferred', delaySeconds: 30 })
})

test("a listener's error does not reach the job", async () => {
  const Work = jobClass()
  const manager = inMemory({ Work })
  const errors = vi.fn()
  manager.on('error', errors)
  manager.on('job.processing', () => raise('listener'))
  await dispatch(new Work())
  await drain(manager)
  expect(errors.mock.calls).toMatchObject([[{ message: 'listener' }]])
  expect((await manager.failed.list()).items).toEqual([])
})

test('drain gives up on a job that comes back at once for ever', async () => {
  const manager = inMemory({ Work: jobClass((job) => job.defer(0)) })
  const { transport } = await engineOf(manager).connection('memory', undefined)
  const body = JSON.stringify({ v: 1, id: crypto.randomUUID(), job: 'Work', dueAt: Date.now(), hop: 99_990 })
  await transport.send([{ queue: 'default', body, delayMs: 0 }])
  await expect(drain(manager)).rejects.toThrow('defer for ever')
})
