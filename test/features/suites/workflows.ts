import { randomBytes } from 'node:crypto'
import { cache, NonRetryableError, notify, WithoutOverlapping, Workflow, withTenant } from 'quayside'
import { jobClass, raise, sendingTwice } from '../app.ts'

/** A workflow class in one expression. `handle` gets the workflow. */
export function workflowClass(handle, statics = {}, methods = {}) {
  class Anonymous extends Workflow {
    handle() {
      return handle(this)
    }
  }
  Object.assign(Anonymous.prototype, methods)
  return Object.assign(Anonymous, statics)
}

const DAY = 86_400
const MOMENT = 0.05

/** Runs a worker until the job has ended, and resolves with its result. */
export async function finish(app, id, options = {}, manager = app.queue) {
  const result = app.queue.result(id)
  await app.workUntil(
    result.catch(() => {}),
    { concurrency: 5, ...options },
    manager,
  )
  return result
}

export async function workUntilWaiting(app, id, expect, manager = app.queue) {
  const status = async () => (await app.queue.findJob(id)).status
  await app.workUntil(Promise.resolve(expect.poll(status, { timeout: 40_000 }).toBe('waiting')), {}, manager)
}

export function workflows(test) {
  test('a workflow runs steps, waits, calls and sleeps, and each effect happens once', async ({ expect, open }) => {
    const effects = []
    const Double = jobClass(({ data }) => effects.push('child') && data * 2)
    const Onboard = workflowClass(async (flow) => {
      const at = await flow.step('welcome', () => effects.push('welcome') && new Date(5))
      const { key, data } = await flow.waitFor('activation', ['other', 'activated'], { timeout: 3 * DAY })
      try {
        await flow.sleep('pause', MOMENT)
      } catch {
        effects.push('caught')
      } finally {
        await flow.step('tidy', () => effects.push('finally'))
      }
      return { at, key, doubled: await flow.call('double', new Double(data.n)), attempt: flow.attempt }
    })
    const app = await open({ jobs: { Onboard, Double } })
    const { id } = await withTenant('acme', () => app.queue.dispatch(new Onboard()))
    await workUntilWaiting(app, id, expect)
    const { waitingFor } = await app.queue.findJob(id)
    expect(waitingFor).toEqual({ notifications: ['other', 'activated'], until: expect.any(Date) })

    await app.queue.notify('activated', { n: 1000 })
    const notifyAcme = (n) => withTenant('acme', () => app.queue.notify('activated', { n }))
    expect([await notifyAcme(21), await notifyAcme(99)]).toEqual([true, false])
    expect(await finish(app, id)).toEqual({ at: new Date(5), key: 'activated', doubled: 42, attempt: 1 })
    expect(effects).toEqual(['welcome', 'finally', 'child'])
    const { steps, attempts } = await app.queue.findJob(id)
    expect(steps.map(({ kind, name, status }) => `${kind} ${name} ${status}`)).toEqual(
      ['step welcome', 'waitFor activation', 'sleep pause', 'step tidy', 'call double'].map((it) => `${it} completed`),
    )
    expect(attempts).toMatchObject([{ attempt: 1, outcome: 'completed' }])
    expect(await app.queue.findJob(steps[4].childId)).toMatchObject({ parentId: id, tenant: 'acme', result: 42 })
    expect(await app.queue.size()).toMatchObject({ delayed: 0 })
  })

  test('an early notification is not lost, and one after the timeout changes nothing', async ({ expect, open }) => {
    const Waits = workflowClass(async (flow) => {
      const early = await flow.waitFor('early', 'a', { timeout: DAY })
      const late = await flow.waitFor('late', 'b', { timeout: MOMENT })
      await flow.step('notify', () => notify('b'))
      await flow.sleep('replay', MOMENT)
      return [early, late]
    })
    const app = await open({ jobs: { Waits } })
    await app.queue.notify('a', 1)
    expect(await finish(app, (await app.queue.dispatch(new Waits())).id)).toEqual([{ key: 'a', data: 1 }, undefined])
  })

  test('every run catches the same error from a step and from a child', async ({ expect, open }) => {
    const caught = []
    const decline = () => {
      throw Object.assign(new Error('declined', { cause: new Error('card') }), { name: 'PayError', code: 'E402' })
    }
    const Child = jobClass(decline)
    const note = ({ name, message, code, cause }) => caught.push([name, message, code, cause.message].join())
    const Catches = workflowClass(async (flow) => {
      await flow.step('step', decline).catch(note)
      await flow.call('child', new Child()).catch(note)
      await flow.sleep('replay', MOMENT)
    })
    const app = await open({ jobs: { Catches, Child } })
    await finish(app, (await app.queue.dispatch(new Catches())).id)
    expect(caught.length).toBeGreaterThan(3)
    expect(new Set(caught)).toEqual(new Set(['PayError,declined,E402,card']))
  })

  test('a race keeps its winner, and its losers do not keep the run open', async ({ expect, open }) => {
    const winners = []
    const Never = jobClass(() => {}, { queue: 'mail' })
    const Races = workflowClass(async (flow) => {
      const racers = {
        long: flow.sleep('long', DAY),
        wait: flow.waitFor('wait', 'k', { timeout: DAY }),
        child: flow.call('child', new Never()),
        short: flow.sleep('short', MOMENT),
      }
      winners.push(await Promise.race(Object.entries(racers).map(([name, racer]) => racer.then(() => name))))
      await flow.step('notify', () => notify('k'))
      await racers.wait
      await flow.sleep('replay', MOMENT)
    })
    const app = await open({ jobs: { Races, Never } })
    const { id } = await app.queue.dispatch(new Races())
    await finish(app, id)
    expect(winners.length).toBeGreaterThan(1)
    expect(new Set(winners)).toEqual(new Set(['short']))
    const { childId } = (await app.queue.findJob(id)).steps.find(({ name }) => name === 'child')
    expect(await app.queue.findJob(childId)).toMatchObject({ status: 'cancelled' })
    expect(await app.queue.size()).toMatchObject({ delayed: 0 })
  })

  test("a step's tries, the workflow's tries and a manual retry each rerun only what failed", async ({
    expect,
    open,
  }) => {
    const ran = []
    const failing = { flaky: 2, shaky: 1, 'child 1': 1 }
    const work = (name) => ran.push(name) && failing[name]-- > 0 && raise(name)
    const Child = jobClass(({ data }) => work(data))
    const handle = async (flow) => {
      await flow.step('flaky', () => work('flaky'), { tries: 3, backoff: [MOMENT, 0] })
      await flow.step('shaky', () => work('shaky'))
      await flow.call('first', new Child('child 0'))
      await flow.call('second', new Child('child 1'))
    }
    const failed = []
    const Retries = workflowClass(handle, { tries: 2, backoff: 0 }, { failed: (error) => failed.push(error.message) })
    const app = await open({ jobs: { Retries, Child } })
    const { id } = await app.queue.dispatch(new Retries())
    await expect(finish(app, id)).rejects.toThrow('child 1')
    await app.queue.failed.retry(id)
    await finish(app, id)
    expect(ran).toEqual(['flaky', 'flaky', 'flaky', 'shaky', 'shaky', 'child 0', 'child 1', 'child 1'])
    expect(failed).toEqual(['child 1'])
    expect(await app.failures()).toEqual([])
  })

  test('callMany gives outcomes in order, and a retry runs only the members that failed', async ({ expect, open }) => {
    const ran = []
    const seen = []
    const Member = jobClass(({ data }) => (ran.push(data) <= 12 && data === 7 ? raise('seven') : data * 2))
    const Fans = workflowClass(async (flow) => {
      await flow.callMany('none', [])
      const outcomes = await Array.fromAsync(
        await flow.callMany(
          'all',
          Array.from({ length: 12 }, (_, n) => new Member(n)),
        ),
      )
      seen.push(outcomes.map(({ value, reason }) => value ?? reason.message).join())
      const rejected = outcomes.find(({ status }) => status === 'rejected')
      if (rejected) throw new Error('A member failed.', { cause: rejected.reason })
    })
    const app = await open({ jobs: { Fans, Member } })
    const { id } = await app.queue.dispatch(new Fans())
    await expect(finish(app, id)).rejects.toThrow('A member failed')
    await app.queue.failed.retry(id)
    await finish(app, id)
    expect(seen).toEqual(['0,2,4,6,8,10,12,seven,16,18,20,22', '0,2,4,6,8,10,12,14,16,18,20,22'])
    expect(ran.slice(12)).toEqual([7])
  })

  test('a cancel reaches children, grandchildren and members', async ({ expect, open }) => {
    const ran = []
    const Leaf = jobClass(() => ran.push('leaf'), { queue: 'mail' })
    const Middle = workflowClass((flow) => flow.call('leaf', new Leaf()))
    const Top = workflowClass((flow) =>
      Promise.all([flow.call('middle', new Middle()), flow.callMany('many', [new Leaf(), new Leaf()])]),
    )
    const app = await open({ jobs: { Top, Middle, Leaf } })
    const { id } = await app.queue.dispatch(new Top())
    await app.workOff()
    expect(await app.queue.cancel(id)).toBe(true)
    await app.workOff()
    await app.workOff({ queue: ['mail', 'default'] })
    expect(ran).toEqual([])
    const { items } = await app.queue.listJobs({ parentId: id })
    expect(items.map(({ job, status }) => `${job} ${status}`).sort()).toEqual(
      ['Leaf', 'Leaf', 'Middle'].map((job) => `${job} cancelled`),
    )
  })

  for (const when of ['before', 'after']) {
    test(`a parent that dies ${when} it sends its children neither hangs nor repeats them`, async ({
      expect,
      open,
    }) => {
      const ran = []
      const Member = jobClass(({ data }) => ran.push(data), { queue: 'mail' })
      const Fans = workflowClass(
        async (flow) => (await Array.fromAsync(await flow.callMany('all', [new Member(0), new Member(1)]))).length,
      )
      const app = await open({ jobs: { Fans, Member } })
      const { id } = await app.queue.dispatch(new Fans())
      await app.workUntilDeath(({ name }) => name === 'transport.send' && when)
      await app.passTime(100)
      expect(await finish(app, id, { queue: ['default', 'mail'] }, app.process({ intercept: sendingTwice }))).toBe(2)
      expect(ran.sort()).toEqual([0, 1])
    })
  }

  test('a deploy may add, remove and reorder operations, but not change their kind', async ({ expect, open }) => {
    const ran = []
    const step = (flow, name) => flow.step(name, () => ran.push(name))
    const wait = (flow) => flow.waitFor('wait', 'go', { timeout: DAY })
    const Old = workflowClass(async (flow) => [
      await step(flow, 'a'),
      await step(flow, 'b'),
      await step(flow, 'gone'),
      await wait(flow),
    ])
    const New = workflowClass(async (flow) =>
      flow.data === 'kind'
        ? flow.sleep('a', 1)
        : [await step(flow, 'new'), await step(flow, 'b'), await wait(flow), await step(flow, 'a')],
    )
    const app = await open({ jobs: { Flow: Old } })
    const [changed, reordered] = await app.queue.dispatchMany([new Old('kind'), new Old('order')])
    for (const { id } of [changed, reordered]) await workUntilWaiting(app, id, expect)
    ran.length = 0
    await app.queue.notify('go')
    const deployed = app.process({ config: { jobs: { Flow: New } } })
    await expect(finish(app, changed.id, {}, deployed)).rejects.toThrow(
      '"a" was a step when this workflow began, and is now a sleep',
    )
    await finish(app, reordered.id, {}, deployed)
    expect(ran).toEqual(['new'])
  })

  test('misuse fails at once, with the remedy', async ({ expect, open }) => {
    const MISUSES = {
      'used twice': (flow) => Promise.all([flow.sleep('a', 5), flow.step('a', () => {})]),
      'Move it out of the step': (flow) => flow.step('outer', () => flow.sleep('inner', 5), { tries: 3 }),
      'never mind': (flow) => flow.step('a', () => Promise.reject(new NonRetryableError('never mind')), { tries: 3 }),
    }
    const Misuses = workflowClass((flow) => MISUSES[flow.data](flow), { tries: 3, backoff: 0 })
    const app = await open({ jobs: { Misuses } })
    for (const message of Object.keys(MISUSES)) {
      await expect(finish(app, (await app.queue.dispatch(new Misuses(message))).id)).rejects.toThrow(message)
    }
    expect((await app.failures()).map(({ attempts }) => attempts)).toEqual([1, 1, 1])
  })

  test('a workflow can be a chain link and a batch member, and its lock lets its child and the next link in', async ({
    expect,
    open,
  }) => {
    const ran = []
    const middleware = () => [new WithoutOverlapping(cache(), 'k', { shared: true })]
    const Note = jobClass(({ data }) => ran.push(data), {}, { middleware })
    const Flow = workflowClass((flow) => flow.call('note', new Note(flow.data)), {}, { middleware })
    const app = await open({ jobs: { Note, Flow } })
    await app.queue
      .batch([[new Flow('child'), new Note('next link')]])
      .onSuccess(Note)
      .dispatch()
    await app.workUntil(() => ran.length === 3)
    expect(ran).toEqual(['child', 'next link', { batchId: expect.any(String) }])
  })

  test('an encrypted workflow replays results of several MB in full, and stores none in plain text', async ({
    expect,
    open,
  }) => {
    const large = 'SECRET'.repeat(400_000)
    const Child = jobClass(() => large, { encrypted: true })
    const handle = async (flow) => {
      const stepped = await flow.step('SECRET step', () => large)
      const called = await flow.call('SECRET call', new Child())
      await flow.step('notify', () => notify('SECRET key', 'SECRET data'))
      const { data } = await flow.waitFor('wait', 'SECRET key', { timeout: DAY })
      await flow.sleep('SECRET sleep', MOMENT)
      return [stepped === large, called === large, data]
    }
    const Sealed = workflowClass(handle, { encrypted: true })
    const app = await open({ jobs: { Sealed, Child }, encryptionKeys: [randomBytes(32).toString('base64')] })
    const { id } = await app.queue.dispatch(new Sealed())
    expect(await finish(app, id)).toEqual([true, true, 'SECRET data'])
    expect((await app.queue.findJob(id)).steps[0].name).toBe('SECRET step')
    expect(app.calls.some((call) => JSON.stringify(call).includes('SECRET'))).toBe(false)
  })

  test('a job that becomes a workflow keeps the steps that it had stored', async ({ expect, open }) => {
    let charges = 0
    const charge = (job) => job.step('charge', () => ++charges)
    const Old = jobClass(async (job) => (await charge(job)) && raise('no'))
    const app = await open({ jobs: { Order: Old } })
    const { id } = await app.queue.dispatch(new Old())
    await app.workOff()
    await app.queue.failed.retry(id)
    await app.workOff({}, app.process({ config: { jobs: { Order: workflowClass(charge) } } }))
    expect(await app.queue.result(id)).toBe(1)
  })
}
