import { cache, chainFailure, currentTenant, dispatch, WithoutOverlapping, withTenant } from 'quayside'
import { times } from '../../support/times.ts'
import { jobClass, raise, sendingTwice } from '../app.ts'
import { workflowClass } from './workflows.ts'

const isAbout = (call, text) => JSON.stringify(call.args).includes(text)
const sentBodies = (app) =>
  app.calls.filter(({ name }) => name === 'transport.send').flatMap(({ args }) => args[0].map(({ body }) => body))
const stepsOf = async (app, id) => (await (await app.driver()).store.range(`steps/${id}`, { limit: 10 })).items

/** For `process({ intercept })`: the calls that `matches` fail, each after `passTime` has used up the worker's retries. */
function outage(app, matches, count = Infinity) {
  let failures = 0
  return async (call, pass) => {
    if (!matches(call) || failures >= count) return pass()
    if (failures++ % 2 === 1) await app.passTime(21)
    throw new Error('Throttled')
  }
}

export function faults(test) {
  for (const [what, key] of Object.entries({
    'frees its lock': 'unique/',
    'loads its steps': 'steps/',
    'takes a lock': 'overlap/',
  })) {
    test(`a store that is down while a one-try job ${what} costs it no attempt`, async ({ expect, open }) => {
      const ran = []
      const handle = (job) => job.step('work', () => ran.push(job.attempt))
      const middleware = () => [new WithoutOverlapping(cache(), 'k')]
      const Once = jobClass(handle, { uniqueUntilProcessing: true, timeout: 5 }, { middleware })
      const app = await open({ jobs: { Once } })
      await app.queue.dispatch(new Once())
      await app.workOff(
        {},
        app.process({ intercept: outage(app, (call) => call.name.startsWith('store') && isAbout(call, key), 2) }),
      )
      expect(ran).toEqual([1])
      expect(await app.failures()).toEqual([])
      expect(app.seen('error').at(-1).error.message).toContain('It will be delivered again')
    })
  }

  for (const [kind, classOf] of Object.entries({ job: jobClass, workflow: workflowClass })) {
    test(`a slow store that leaves a one-try ${kind} too little of its invocation costs it no attempt`, async ({
      expect,
      open,
    }) => {
      let work = new Promise(() => {})
      const Once = classOf((job) => job.step('work', () => work), { tracked: true, tries: 1, timeout: 20 })
      const app = await open({ jobs: { Once } })
      await app.queue.dispatch(new Once())
      let isSlow = true
      const intercept = async (call, pass) => {
        if (!isSlow || call.name !== 'store.swap') return pass()
        isSlow = false
        return pass().finally(() => app.passTime(8))
      }
      await app.invoke(10, app.process({ intercept }))
      work = Promise.resolve()
      await app.workOff()
      expect(await app.failures()).toEqual([])
      expect(app.seen('job.processed')).toMatchObject([{ attempt: 1 }])
    })
  }

  test('a connection that drops after each piece of once-only work repeats none of it', async ({ expect, open }) => {
    const ran = []
    let drops = 0
    const work = (name) => {
      ran.push(name)
      drops = 2
    }
    const Once = jobClass((job) => job.step('step', () => work('step')).then(() => work('once')), { runOnce: true })
    const Callback = jobClass(() => work('callback'))
    const Bad = jobClass(() => raise('no'), {}, { failed: () => work('failed') })
    const app = await open({ jobs: { Once, Callback, Bad } })
    await app.queue.batch([new Once(), new Bad()]).allowFailures().onFinished(Callback).dispatch()
    const intercept = (call, pass) => (/swap|settle/.test(call.name) && drops-- > 0 ? raise('ECONNRESET') : pass())
    await app.workOff({}, app.process({ intercept }))
    expect(ran.sort()).toEqual(['callback', 'failed', 'once', 'step'])
  })

  test('a job whose failure cannot be recorded runs once, reports the error, and is recorded later', async ({
    expect,
    open,
  }) => {
    let runs = 0
    let isDown = true
    const Bad = jobClass(() => raise(`run ${++runs}`))
    const app = await open({ jobs: { Bad } }, { retryAfter: 1000 })
    await app.queue.dispatch(new Bad())
    const worker = app.process({ intercept: outage(app, (call) => isDown && isAbout(call, '"failing/')) })
    const reports = () => app.seen('error').filter(({ error }) => error.message.includes('could not be recorded'))
    await app.workUntil(() => reports().length === 2, {}, worker)
    isDown = false
    await app.workOff()
    expect(await app.failures()).toMatchObject([{ error: { message: 'run 1' } }])
    expect(runs).toBe(1)
  })

  test('a dispatch that fails inside a job spends no attempt', async ({ expect, open }) => {
    const attempts = []
    const Child = jobClass()
    const Parent = jobClass((job) => attempts.push(job.attempt) && dispatch(new Child()))
    const app = await open({ jobs: { Parent, Child } })
    await app.queue.dispatch(new Parent())
    await app.workOff({}, app.process({ intercept: outage(app, ({ name }) => name === 'transport.send', 2) }))
    expect(attempts).toEqual([1, 1])
    expect(await app.failures()).toEqual([])
  })

  test('duplicate messages of a chain and of its retries do not multiply', async ({ expect, open }) => {
    const ran = []
    const Link = jobClass((job) => ran.push(job.data) && job.attempt === 1 && job.data === 3 && raise('no'), {
      tries: 2,
      backoff: 0,
    })
    const app = await open({ jobs: { Link } })
    const doubling = app.process({ intercept: sendingTwice })
    await doubling.chain(times(10, (n) => new Link(n)))
    await app.workOff({}, doubling)
    expect(ran).toEqual([0, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9])
    expect(sentBodies(app).length).toBeLessThanOrEqual(2 * 10)
  })

  test('a long chain keeps its later links in the store, through a failure and a manual retry', async ({
    expect,
    open,
  }) => {
    const ran = []
    const told = []
    const Link = jobClass(({ data }) => (data === 12 && told.length === 0 ? raise('twelve') : ran.push(data)))
    const Alarm = jobClass(async ({ data }) => told.push({ data, ...(await chainFailure()) }))
    const app = await open({ jobs: { Link, Alarm } })
    const { id } = await app.queue.chain(
      times(30, (n) => new Link(n)),
      { onFailure: Alarm },
    )
    await app.workOff()
    const [failure] = await app.failures()
    expect(told).toMatchObject([{ data: { chainId: id }, id: failure.id, job: 'Link', error: { message: 'twelve' } }])
    await app.queue.failed.retry(failure.id)
    await app.workOff()
    expect(ran).toEqual(times(30, (n) => n))
    expect(
      Math.max(
        ...sentBodies(app)
          .slice(1)
          .map((body) => JSON.parse(body).chain?.length ?? 0),
      ),
    ).toBeLessThan(8)
  })

  test('a job is built as its tenant, and a constructor or a schema that throws is retried', async ({
    expect,
    open,
  }) => {
    const seen = []
    const flaky = { constructor: 0, schema: 0 }
    const validate = async (value) => (flaky.schema-- > 0 ? raise('ECONNRESET') : { value })
    class Built extends jobClass(() => {}, { tries: 3, backoff: 0, schema: { '~standard': { validate } } }) {
      tenant = flaky.constructor-- > 0 ? raise('ECONNRESET') : currentTenant()
      handle() {
        seen.push([this.tenant, this.attempt])
      }
    }
    const app = await open({ jobs: { Built } })
    await withTenant('acme', () => app.queue.dispatch(new Built()))
    Object.assign(flaky, { constructor: 1, schema: 1 })
    await app.workOff()
    expect(seen).toEqual([['acme', 3]])
  })

  test('a worker that is told to stop requeues a job between its steps', async ({ expect, open }) => {
    const ran = []
    const stopping = new AbortController()
    const handle = async (job) => {
      for (let n = 0; n < 8; n++) await job.step(`step ${n}`, () => ran.push(n) && stopping.abort())
    }
    const Long = jobClass(handle)
    const app = await open({ jobs: { Long } })
    await app.queue.dispatch(new Long())
    await app.queue.work({ sleep: 0.02, signal: stopping.signal })
    expect(ran).toEqual([0])
    await app.workOff()
    expect(ran).toEqual(times(8, (n) => n))
    expect(app.seen('job.processed')).toMatchObject([{ attempt: 1 }])
  })

  test('step results expire with their job, but a failed job keeps them until it is forgotten', async ({
    expect,
    open,
  }) => {
    const Steps = jobClass(async (job) => (await job.step('a', () => job.data)) === 'bad' && raise('no'))
    const app = await open({ jobs: { Steps } })
    const [good, bad] = await app.queue.dispatchMany([new Steps('good'), new Steps('bad')])
    await app.workOff()
    const discarded = await app.queue.dispatch(new Steps('bad'))
    await app.workOff({}, app.process({ config: { failed: false } }))
    const expires = async ({ id }) => (await stepsOf(app, id)).map(({ ttlMs }) => ttlMs !== undefined)
    expect([await expires(good), await expires(discarded), await expires(bad)]).toEqual([[true], [true], [false]])
    await app.queue.failed.forget(bad.id)
    expect(await stepsOf(app, bad.id)).toEqual([])
  })

  test('middleware that continues after the timeout does not reach handle()', async ({ expect, open }) => {
    const ran = []
    const late = Promise.withResolvers()
    const slow = {
      async handle(job, next) {
        await new Promise((resolve) => job.signal.addEventListener('abort', resolve))
        await next().finally(late.resolve)
      },
    }
    const Slow = jobClass(() => ran.push('handle'), { timeout: 0.02 }, { middleware: () => [slow] })
    const app = await open({ jobs: { Slow } })
    await app.queue.dispatch(new Slow())
    await Promise.all([app.workOff(), late.promise])
    expect(ran).toEqual([])
  })

  test('a job that outlasts a lost reservation ends, and a warning names the cause', async ({ expect, open }) => {
    let runs = 0
    const warnings = []
    // Moving the clock past the reservation stands in for blocking the event loop for as long.
    const Blocks = jobClass(() => ++runs && app.passTime(100))
    const app = await open({ jobs: { Blocks } })
    app.queue.on('warning', ({ message }) => warnings.push(message))
    await app.queue.dispatch(new Blocks())
    await app.workOff({ timeout: 0 })
    expect(runs).toBe(1)
    expect(warnings).toEqual([expect.stringContaining('blocked the event loop')])
  })

  test('jobs suspected of a crash run together, and only one that has crashed while alone is failed', async ({
    expect,
    open,
  }) => {
    let running = 0
    const gate = Promise.withResolvers()
    let doomed: ReturnType<typeof app.process> | undefined
    const Healthy = jobClass(() => {
      if (++running === 20) doomed ? doomed.die() : gate.resolve()
      return doomed ? new Promise(() => {}) : gate.promise
    })
    const app = await open({ jobs: { Healthy } })
    await app.queue.dispatchMany(times(20, () => new Healthy()))
    for (const _ of ['first kill', 'second kill']) {
      doomed = app.process()
      doomed.work({ sleep: 0.02, concurrency: 20 })
      await doomed.died
      await app.passTime(100)
      running = 0
    }
    doomed = undefined
    // They can only end if all twenty run at once.
    await app.workOff({ concurrency: 20 })
    expect(app.seen('job.processed')).toHaveLength(20)
  })
}
