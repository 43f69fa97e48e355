import { jobClass, raise } from '../app.ts'

export function workers(test) {
  test('above its memory limit a worker finishes its job and stops', async ({ expect, open }) => {
    const Work = jobClass()
    const app = await open({ jobs: { Work } })
    await app.queue.dispatchMany([new Work(), new Work(), new Work()])
    expect(await app.queue.work({ memory: 1 })).toEqual({ processed: 1, reason: 'memory' })
    expect(await app.queue.work({ memory: 1_000_000, maxJobs: 2 })).toEqual({ processed: 2, reason: 'max-jobs' })
  })

  test('queues are taken in strict order', async ({ expect, open }) => {
    const ran = []
    const Work = jobClass(({ data }) => ran.push(data))
    const app = await open({ jobs: { Work } })
    for (const queue of ['default', 'high', 'default', 'high']) await app.queue.dispatch(new Work(queue), { queue })
    expect(await app.queue.work({ queue: 'high, default', stopWhenEmpty: true })).toEqual({
      processed: 4,
      reason: 'empty',
    })
    expect(ran).toEqual(['high', 'high', 'default', 'default'])
  })

  test('a worker that is given no queue takes from each that the config names, in turn', async ({ expect, open }) => {
    const ran = []
    const [Plain, Mail] = [{}, { queue: 'mail' }].map((statics) => jobClass(({ data }) => ran.push(data), statics))
    const app = await open({ jobs: { Plain, Mail } })
    await app.queue.dispatchMany([1, 2, 3].flatMap(() => [new Plain('plain'), new Mail('mail')]))
    expect(await app.queue.work({ stopWhenEmpty: true })).toEqual({ processed: 6, reason: 'empty' })
    expect(ran.join(' ')).toBe('plain mail plain mail plain mail')
  })

  test('empty queues cost a busy worker no poll for each job', async ({ expect, open }) => {
    const [Plain, Mail] = [{}, { queue: 'mail' }].map((statics) => jobClass(undefined, statics))
    const app = await open({ jobs: { Plain, Mail } })
    await app.queue.dispatchMany(Array.from({ length: 30 }, () => new Mail()))
    let polls = 0
    const intercept = ({ name }, pass) => {
      if (name === 'transport.reserve') polls++
      return pass()
    }
    await app.process({ intercept }).work({ maxJobs: 30 })
    expect(polls).toBeGreaterThanOrEqual(30)
    expect(polls).toBeLessThan(60)
  })

  test('a slow job does not hold up the other slots', async ({ expect, open }) => {
    const Slow = jobClass(() => app.until(() => app.seen('job.processed').length === 20))
    const Quick = jobClass()
    const app = await open({ jobs: { Slow, Quick } })
    await app.queue.dispatchMany([new Slow(), ...Array.from({ length: 20 }, () => new Quick())])
    await app.workOff({ concurrency: 2 })
    expect(app.seen('job.processed').at(-1).job).toBe('Slow')
  })

  test('a large pool is filled by overlapping polls, and never overfilled', async ({ expect, open }) => {
    const gate = Promise.withResolvers()
    let [running, most] = [0, 0]
    const Work = jobClass(async () => {
      most = Math.max(most, ++running)
      if (running === 200) gate.resolve()
      await gate.promise
      running--
    })
    const app = await open({ jobs: { Work } })
    await app.queue.dispatchMany(Array.from({ length: 450 }, () => new Work()))
    const asked = []
    const intercept = ({ name, args }, pass) => {
      if (name === 'transport.reserve') asked.push(args[1])
      return pass()
    }
    const { processed } = await app.process({ intercept }).work({ concurrency: 200, maxJobs: 430 })
    expect({ processed, most }).toEqual({ processed: 430, most: 200 })
    expect(Math.max(...asked)).toBeLessThanOrEqual(100)
  })

  test('once, maxJobs and maxTime each stop a worker', async ({ expect, open }) => {
    const Work = jobClass()
    const app = await open({ jobs: { Work } })
    await app.queue.dispatchMany(Array.from({ length: 5 }, () => new Work()))
    expect(await app.queue.work({ once: true, concurrency: 5 })).toEqual({ processed: 1, reason: 'max-jobs' })
    expect(await app.queue.work({ maxJobs: 2, concurrency: 5 })).toEqual({ processed: 2, reason: 'max-jobs' })
    expect(await app.queue.size()).toEqual({ ready: 2, delayed: 0, reserved: 0 })
    expect(await app.queue.work({ queue: 'mail', maxTime: 0.05, sleep: 0.02 })).toMatchObject({ reason: 'max-time' })
  })

  test("a worker's tries apply to jobs that do not set their own", async ({ expect, open }) => {
    const [Plain, Own] = [{}, { tries: 2 }].map((statics) => jobClass(() => raise('no'), statics))
    const app = await open({ jobs: { Plain, Own } })
    await app.queue.dispatchMany([new Plain(), new Own()])
    await app.workOff({ tries: 3, backoff: 0 })
    expect((await app.failures()).map(({ job, attempts }) => `${job} ${attempts}`).sort()).toEqual(['Own 2', 'Plain 3'])
  })

  test('a job that outlasts its reservation runs once, and keeps its backoff', async ({ expect, open }) => {
    const outlasted = Promise.withResolvers()
    let runs = 0
    let renewals = 0
    const Long = jobClass(() => ++runs && outlasted.promise.then(() => raise('no')), { tries: 2, backoff: 60 })
    const app = await open({ jobs: { Long } }, { retryAfter: 2 })
    // The job throws while its fourth renewal is on its way.
    const intercept = async ({ name }, pass) => {
      if (name === 'transport.extend' && ++renewals === 4) {
        outlasted.resolve()
        await app.until(hasThrown)
      }
      return pass()
    }
    const hasThrown = () => app.seen('job.retrying').length > 0
    await app.queue.dispatch(new Long())
    await Promise.all([1, 2].map(() => app.workUntil(hasThrown, {}, app.process({ intercept }))))
    expect(runs).toBe(1)
    expect(await app.queue.size()).toEqual({ ready: 0, delayed: 1, reserved: 0 })
  })

  test('a paused queue runs no jobs until it is resumed', async ({ expect, open }) => {
    const ran = []
    const Work = jobClass(({ data }) => ran.push(data))
    const app = await open({ jobs: { Work } })
    await app.queue.pause('mail')
    for (const queue of ['mail', 'default']) await app.queue.dispatch(new Work(queue), { queue })
    await app.workUntil(() => ran.length === 1, { queue: 'mail,default' }, app.process())
    expect(ran).toEqual(['default'])
    await Promise.all([app.workUntil(() => ran.length === 2, { queue: 'mail' }, app.process()), app.queue.resume()])
    expect(ran).toEqual(['default', 'mail'])
  })

  test('a worker reports an outage, and recovers', async ({ expect, open }) => {
    const Work = jobClass()
    const app = await open({ jobs: { Work } })
    await app.queue.dispatch(new Work())
    let faults = 2
    const intercept = ({ name }, pass) => (name === 'transport.reserve' && faults-- > 0 ? raise('down') : pass())
    await app.workUntil(() => app.seen('job.processed').length === 1, {}, app.process({ intercept }))
    expect(app.seen('error').map(({ error }) => error.message)).toEqual(['down', 'down'])
  })
}
