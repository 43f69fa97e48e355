import { randomBytes } from 'node:crypto'
import { cache, reportProgress, WithoutOverlapping, withTenant } from 'quayside'
import { afterStatus, jobClass, raise, sendingTwice } from '../app.ts'

const aborted = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)))

export function tracking(test) {
  test('a record follows a job from its dispatch, through a retry, to its result', async ({ expect, open }) => {
    const seen = []
    const handle = async (job) => {
      await reportProgress(50)
      seen.push(await app.queue.findJob(job.id))
      await job.step('load', () => 7)
      return job.attempt === 1 ? raise('busy') : { at: new Date(5) }
    }
    const Report = jobClass(handle, { tries: 2, backoff: 0, tags: ({ order }) => [`order:${order}`] })
    const app = await open({ jobs: { Report }, appVersion: 'v7' })
    const { id } = await app.queue.dispatch(new Report({ order: 1 }))
    const about = { id, job: 'Report', queue: 'default', tags: ['order:1'], data: { order: 1 } }
    expect(await app.queue.findJob(` ${id.toUpperCase()} `)).toMatchObject({ ...about, status: 'queued', attempts: [] })

    const result = app.process().result(id)
    await app.workOff()
    expect(await result).toEqual({ at: new Date(5) })
    expect(seen[0]).toMatchObject({ status: 'running', progress: 50, attempts: [{ attempt: 1, outcome: 'running' }] })
    expect(await app.queue.findJob(id)).toMatchObject({
      ...about,
      status: 'completed',
      result: { at: new Date(5) },
      finishedAt: expect.any(Date),
      steps: [{ name: 'load', result: 7 }],
      attempts: [
        { attempt: 1, outcome: 'failed', error: { message: 'busy' }, appVersion: 'v7' },
        { attempt: 2, outcome: 'completed', error: undefined },
      ],
    })
    expect(app.seen('job.processed')).toMatchObject([{ tags: ['order:1'], appVersion: 'v7' }])
  })

  test('a failure shows in the record and in result(), and a manual retry reopens the record', async ({
    expect,
    open,
  }) => {
    let isFixed = false
    const Tracked = jobClass(() => (isFixed ? 'fine' : raise('declined')), { tags: ['pay'] })
    const Plain = jobClass(() => raise('plain'))
    const app = await open({ jobs: { Tracked, Plain }, appVersion: 'v1' })
    const [{ id }, plain] = await app.queue.dispatchMany([new Tracked(), new Plain('x')])
    expect(await app.queue.findJob(plain.id)).toBeUndefined()
    await expect(app.queue.result(plain.id)).rejects.toThrow('static tracked')
    await app.workOff()
    await expect(app.queue.result(id)).rejects.toThrow('declined')
    expect(await app.queue.failed.find(id)).toMatchObject({ tags: ['pay'], appVersion: 'v1' })
    expect(await app.queue.findJob(plain.id)).toMatchObject({
      status: 'failed',
      data: 'x',
      error: { message: 'plain' },
    })

    isFixed = true
    await app.queue.failed.retry(id)
    expect(await app.queue.findJob(id)).toMatchObject({ status: 'queued', error: undefined })
    await app.workOff()
    const attempts = [{ outcome: 'failed', error: { message: 'declined' } }, { outcome: 'completed' }]
    expect(await app.queue.findJob(id)).toMatchObject({ status: 'completed', result: 'fine', attempts })
  })

  test('50 dispatches with one key run one job, though the first dies before its send', async ({ expect, open }) => {
    const ran = []
    const Charge = jobClass(({ data }) => ran.push(data))
    const app = await open({ jobs: { Charge } })
    const doomed = app.process({ diesAt: ({ name }) => name === 'transport.send' && 'before' })
    doomed.dispatch(new Charge('first'), { key: 'k' })
    await doomed.died
    const managers = [app.queue, app.process()]
    const dispatchAll = (key) =>
      Promise.all(Array.from({ length: 50 }, (_, n) => managers[n % 2].dispatch(new Charge(key), { key })))
    const [repeats, fresh] = [await dispatchAll('k'), await dispatchAll('other')]
    await app.workOff({ concurrency: 10 })

    expect(ran.sort()).toEqual(['first', 'other'])
    const { id } = await app.queue.findJob(Charge, 'k')
    expect(repeats).toEqual(Array(50).fill({ id, status: 'duplicate' }))
    expect(new Set(fresh.map((it) => it.id)).size).toBe(1)
    expect(fresh.filter(({ status }) => status === 'queued')).toHaveLength(1)
    expect(await app.queue.dispatch(new Charge(), { key: 'k' })).toEqual({ id, status: 'duplicate' })
    expect((await app.queue.listJobs()).items).toHaveLength(2)
    expect(await app.queue.size()).toMatchObject({ ready: 0 })
  })

  test('duplicate messages run a tracked job once', async ({ expect, open }) => {
    const ran = []
    const Flaky = jobClass((job) => ran.push(job.attempt) === 1 && raise('no'), { tracked: true, tries: 2, backoff: 0 })
    const app = await open({ jobs: { Flaky } })
    await app.process({ intercept: sendingTwice }).dispatch(new Flaky())
    await app.workOff()
    expect(ran).toEqual([1, 2])
  })

  test('a job whose worker died is taken over, and its record says so', async ({ expect, open }) => {
    let runs = 0
    const Fragile = jobClass(() => (++runs === 1 ? doomed.die() : 'done'), { tracked: true })
    const app = await open({ jobs: { Fragile } })
    const { id } = await app.queue.dispatch(new Fragile())
    const doomed = app.process()
    doomed.work({ sleep: 0.02 })
    await doomed.died
    await app.passTime(100)
    await app.workOff()
    const attempts = [
      { attempt: 1, outcome: 'crashed' },
      { attempt: 1, outcome: 'completed' },
    ]
    expect(await app.queue.findJob(id)).toMatchObject({ status: 'completed', attempts })
  })

  test('cancel ends a queued, a delayed and a running job, and frees its lock', async ({ expect, open }) => {
    const ran = []
    const started = Promise.withResolvers()
    const handle = async (job) => {
      started.resolve()
      ran.push(`${job.data}: ${(await aborted(job)).name}`)
    }
    const Slow = jobClass(
      handle,
      { tracked: true, unique: true },
      {
        uniqueId() {
          return this.data
        },
      },
    )
    const app = await open({ jobs: { Slow } })
    const queued = await app.queue.dispatch(new Slow('queued'))
    const delayed = await app.queue.dispatch(new Slow('delayed'), { delay: 3000, key: 'later' })
    const running = await app.queue.dispatch(new Slow('running'))
    expect(await app.queue.findJob(delayed.id)).toMatchObject({
      status: 'delayed',
      waitingFor: { until: expect.any(Date) },
    })
    expect([await app.queue.cancel(queued.id), await app.queue.cancel(Slow, 'later')]).toEqual([true, true])
    const working = app.workOff()
    await started.promise
    expect(await app.process().cancel(running.id)).toBe(true)
    await working

    expect(ran).toEqual(['running: CancelledError'])
    for (const { id } of [queued, delayed, running]) await expect(app.queue.result(id)).rejects.toThrow('was cancelled')
    expect(await app.queue.cancel(running.id)).toBe(false)
    const again = await app.queue.dispatchMany(['queued', 'delayed', 'running'].map((data) => new Slow(data)))
    expect(again.map(({ status }) => status)).toEqual(['queued', 'queued', 'queued'])
  })

  test('listJobs filters and pages, newest first, and a tenant sees only its own', async ({ expect, open }) => {
    const tags = (n) => [n % 2 ? 'odd' : 'even']
    const [Good, Bad] = [jobClass(() => {}, { tags }), jobClass(() => raise('no'), { tags, queue: 'mail' })]
    const app = await open({ jobs: { Good, Bad } })
    await app.queue.dispatchMany(Array.from({ length: 7 }, (_, n) => new Good(n)))
    const bad = await withTenant('acme', () => app.queue.dispatch(new Bad(9), { key: 'k' }))
    await app.workOff({ queue: ['default', 'mail'] })
    const list = async (options) => (await app.queue.listJobs(options)).items.map(({ data }) => data)

    const first = await app.queue.listJobs({ tag: 'odd', limit: 2 })
    const second = await app.queue.listJobs({ tag: 'odd', limit: 2, cursor: first.cursor })
    expect([...first.items, ...second.items].map(({ data }) => data)).toEqual([9, 5, 3, 1])
    expect(second.cursor).toBeUndefined()
    for (const filter of [{ job: Bad }, { status: 'failed' }, { queue: 'mail' }])
      expect(await list(filter)).toEqual([9])
    expect(await list({ since: new Date(Date.now() + 60_000) })).toEqual([])
    expect(await withTenant('acme', list)).toEqual([9])
    await withTenant('rival', async () => {
      expect([await list(), await app.queue.findJob(bad.id), await app.queue.findJob(Bad, 'k')]).toEqual([
        [],
        undefined,
        undefined,
      ])
    })
  })

  test('an encrypted job is found by its tag and key, and none of it is stored in plain text', async ({
    expect,
    open,
  }) => {
    const handle = async (job) => {
      await reportProgress({ at: 'SECRET progress' })
      return job.attempt === 1 ? raise('SECRET error') : 'SECRET result'
    }
    const Sealed = jobClass(handle, { encrypted: true, tries: 2, backoff: 0, tags: ['SECRET tag'] })
    const app = await open({ jobs: { Sealed }, encryptionKeys: [randomBytes(32).toString('base64')] })
    const { id } = await app.queue.dispatch(new Sealed('SECRET data'), { key: 'SECRET key' })
    await app.workOff()
    expect((await app.queue.listJobs({ tag: 'SECRET tag' })).items).toMatchObject([{ id, data: 'SECRET data' }])
    expect(await app.queue.findJob(Sealed, 'SECRET key')).toMatchObject({
      result: 'SECRET result',
      progress: { at: 'SECRET progress' },
    })
    const writes = app.calls.filter(({ name }) => /put|swap|send|settle/.test(name))
    expect(JSON.stringify(writes)).not.toContain('SECRET')
  })

  test('a large job is replayed under a new id, and a result that cannot be stored does not fail the job', async ({
    expect,
    open,
  }) => {
    const sizes = []
    const Odd = jobClass(({ data }) => sizes.push(data.length) && new AbortController())
    const app = await open({ jobs: { Odd } })
    const { id } = await app.queue.dispatch(new Odd('x'.repeat(50_000)), { key: 'k' })
    await expect(app.queue.replay(id)).rejects.toThrow('has not finished')
    await expect(app.queue.result(id, { timeout: 0 })).rejects.toThrow('did not end within')
    await app.workOff()
    await expect(app.queue.result(id)).rejects.toThrow(/completed, but its result was not stored.*AbortController/)
    const replayed = await app.queue.replay(id)
    await app.workOff()
    expect(replayed.id).not.toBe(id)
    expect(await app.queue.findJob(replayed.id)).toMatchObject({ status: 'completed', key: undefined })
    expect(sizes).toEqual([50_000, 50_000])
  })

  test('trackAll tracks links, members and the messages of other producers', async ({ expect, open }) => {
    const Any = jobClass(({ data }) => data)
    const app = await open({ jobs: { Any }, trackAll: true })
    await app.queue.chain([new Any('a'), new Any('b')])
    const batch = await app.queue.batch([new Any('member')]).dispatch()
    await app.sendRaw('{"job":"Any","data":"raw"}')
    await app.workOff()
    const { items } = await app.queue.listJobs({ status: 'completed' })
    expect(items.map(({ result }) => result).sort()).toEqual(['a', 'b', 'member', 'raw'])
    expect((await app.queue.listJobs({ batchId: batch.id })).items).toMatchObject([{ data: 'member' }])
  })

  test('a job that a lock holds back names the lock', async ({ expect, open }) => {
    const gate = Promise.withResolvers()
    const middleware = () => [new WithoutOverlapping(cache(), 'account-7')]
    const Locked = jobClass(() => gate.promise, { tracked: true }, { middleware })
    const app = await open({ jobs: { Locked } })
    await app.queue.dispatchMany([new Locked(), new Locked()])
    const working = app.workOff({ concurrency: 2 })
    const waiting = async () => (await app.queue.listJobs({ status: 'waiting' })).items
    await expect
      .poll(waiting, { timeout: 30_000 })
      .toMatchObject([{ waitingFor: { limit: 'account-7' }, attempts: [] }])
    gate.resolve()
    await working
  })

  test('a retry after a refund is refused, even if the worker died before it had listed the failure', async ({
    expect,
    open,
  }) => {
    const handle = (job) =>
      job
        .step('ship', () => raise('no stock'))
        .catch((error) => job.step('refund', () => {}).then(() => Promise.reject(error)))
    const Order = jobClass(handle, { tracked: true, tries: 1 })
    const app = await open({ jobs: { Order } })
    const { id } = await app.queue.dispatch(new Order())
    await app.workUntilDeath(afterStatus('failed'))
    await app.passTime(100)
    await app.workOff()
    await expect(app.queue.failed.retry(id)).rejects.toThrow('resume')
  })
}
