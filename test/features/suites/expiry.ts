import { jobClass } from '../app.ts'

export function expiry(test) {
  test('a job that has waited too long is skipped, and frees its lock', async ({ expect, open }) => {
    const ran = []
    const Code = jobClass(({ data }) => ran.push(data), { expiresAfter: 300, unique: true }, { uniqueId: () => 'all' })
    const app = await open({ jobs: { Code } })
    await app.queue.dispatch(new Code('stale'))
    await app.passTime(301)
    await app.workOff()
    await app.queue.dispatch(new Code('fresh'))
    await app.passTime(200)
    await app.workOff()
    expect(ran).toEqual(['fresh'])
    expect(app.seen('job.processed').map(({ skipped }) => skipped)).toEqual(['expired', undefined])
    expect(await app.failures()).toEqual([])
  })

  test('a job that is late at its second delivery expires too', async ({ expect, open }) => {
    const ran = []
    const Code = jobClass(() => ran.push('code'), { expiresAfter: 300 })
    const app = await open({ jobs: { Code } })
    await app.queue.dispatch(new Code())
    const { transport } = await app.driver()
    const [delivery] = await transport.reserve('default', 1, 1000)
    await transport.settle([{ action: 'keep', delivery, delayMs: 0 }])
    await app.passTime(3600)
    await app.workOff()
    expect([ran, app.seen('job.processed').map(({ skipped }) => skipped)]).toEqual([[], ['expired']])
  })

  test('a job that has started does not expire, but one that middleware held back does', async ({ expect, open }) => {
    const ran = []
    const deferOnce = (job, name) => (ran.includes(name) ? ran.push(name) : ran.push(name) && job.defer(0))
    const Started = jobClass((job) => deferOnce(job, 'started'), { expiresAfter: 300 })
    const middleware = () => [{ handle: (job) => deferOnce(job, 'held') }]
    const Held = jobClass(undefined, { expiresAfter: 300 }, { middleware })
    const app = await open({ jobs: { Started, Held } })
    for (const job of [new Started(), new Held()]) {
      await app.queue.dispatch(job)
      await app.queue.work({ maxJobs: 1, sleep: 0.02 })
      await app.passTime(600)
      await app.workOff()
    }
    expect(ran).toEqual(['started', 'started', 'held'])
  })

  test('a job expires while its middleware waits', async ({ expect, open }) => {
    const ran = []
    const middleware = () => [{ handle: (_job, next) => app.passTime(10).then(next) }]
    const [Plain, Tracked] = [false, true].map((tracked) =>
      jobClass(() => ran.push('code'), { expiresAfter: 300, tracked }, { middleware }),
    )
    const app = await open({ jobs: { Plain, Tracked } })
    for (const job of [new Plain(), new Tracked()]) {
      await app.queue.dispatch(job)
      await app.passTime(291)
      await app.workOff()
    }
    expect([ran, app.seen('job.processed').map(({ skipped }) => skipped)]).toEqual([[], ['expired', 'expired']])
  })

  test('an expired job ends its chain, and its batch finishes without success', async ({ expect, open }) => {
    const ran = []
    const Code = jobClass(() => ran.push('code'), { expiresAfter: 300 })
    const Note = jobClass(({ data }) => ran.push(data.text))
    const app = await open({ jobs: { Code, Note } })
    const { id } = await app.queue
      .batch([[new Code(), new Note({ text: 'next link' })]])
      .onSuccess(Note, { text: 'success' })
      .onFinished(Note, { text: 'finished' })
      .dispatch()
    await app.passTime(301)
    await app.workOff()
    expect(ran).toEqual(['finished'])
    expect(await app.queue.findBatch(id)).toMatchObject({ finished: true, skippedJobs: 2, failedJobs: 0 })
  })
}
