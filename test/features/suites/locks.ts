import { ConcurrencyLimit, cache, notify, WithoutOverlapping } from 'quayside'
import { afterStatus, jobClass, raise } from '../app.ts'
import { workflowClass } from './workflows.ts'

const DAY = 86_400

export function locks(test) {
  const locked = (options) => ({ middleware: () => [new WithoutOverlapping(cache(), 'account:1', options)] })
  const takesSlot = ({ name, args }) => name === 'store.swap' && args[0].partition.startsWith('overlap/')
  const countOf = (app, type, count) => () => app.seen(type).length >= count

  /** A `Deposit` holds the lock while these jobs arrive. Resolves with what ran meanwhile, and what ran afterwards. */
  async function duringDeposit(open, options, names, { statics = {}, config = {} } = {}) {
    const [holding, gate] = [Promise.withResolvers(), Promise.withResolvers()]
    const ran = []
    const hold = () => holding.resolve() ?? gate.promise
    const Deposit = jobClass(({ data }) => (data === 'holder' ? hold() : ran.push('Deposit')), {}, locked(options))
    const jobs = { Deposit, Withdraw: jobClass(() => ran.push('Withdraw'), statics, locked(options)) }
    const app = await open({ jobs, ...config })
    await app.queue.dispatch(new Deposit('holder'))
    const holder = app.process().work({ maxJobs: 1, sleep: 0.02 })
    await holding.promise
    await app.queue.dispatchMany(names.map((name) => new jobs[name]()))
    await app.queue.work({ maxJobs: names.length, sleep: 0.02 })
    const meanwhile = ran.splice(0)
    gate.resolve()
    await holder
    await app.workOff()
    return { meanwhile, afterwards: ran }
  }

  for (const [title, options, meanwhile, afterwards] of [
    ['one key is one lock for all classes', {}, [], ['Deposit', 'Withdraw']],
    ['shared: false gives each class its own lock', { shared: false }, ['Withdraw'], ['Deposit']],
    ['whenBusy "skip" drops only a job of the class that holds the lock', { whenBusy: 'skip' }, [], ['Withdraw']],
    ['whenBusy "skip" with shared: true drops any job', { whenBusy: 'skip', shared: true }, [], []],
  ]) {
    test(title, async ({ expect, open }) => {
      const ran = await duringDeposit(open, options, ['Deposit', 'Withdraw'])
      expect({ ...ran, afterwards: ran.afterwards.sort() }).toEqual({ meanwhile, afterwards })
    })
  }

  test('an encrypted class shares its lock with a plain one', async ({ expect, open }) => {
    const config = { encryptionKeys: [Buffer.alloc(32, 1).toString('base64')] }
    const ran = await duringDeposit(open, {}, ['Withdraw'], { statics: { encrypted: true }, config })
    expect(ran).toEqual({ meanwhile: [], afterwards: ['Withdraw'] })
  })

  /** Starts the runs "a" and then "b", each of which waits for a notification of its name. */
  async function twoRuns(open, methods) {
    const log = []
    const handle = async (flow) => {
      await flow.step('begin', () => void log.push(`${flow.data} begins`))
      const { data } = await flow.waitFor('go', flow.data, { timeout: 100 * DAY })
      await flow.step('end', () => (data === 'fail' ? raise('no') : void log.push(`${flow.data} ends`)))
    }
    const failed = function () {
      log.push(`${this.data} has failed`)
    }
    const Flow = workflowClass(handle, {}, { ...methods, failed })
    const app = await open({ jobs: { Flow } })
    const ids = []
    for (const name of ['a', 'b']) {
      ids.push((await app.queue.dispatch(new Flow(name))).id)
      await app.workUntil(countOf(app, 'job.released', ids.length))
    }
    const until = (line) => app.workUntil(() => log.includes(line), { concurrency: 3 })
    return { app, log, ids, until }
  }

  const limitOfOne = (options) => ({ middleware: () => [new ConcurrencyLimit(cache(), 'key', { max: 1, ...options })] })
  for (const [title, methods] of [
    ['WithoutOverlapping', locked()],
    ['ConcurrencyLimit with whileWaiting "hold"', limitOfOne({ whileWaiting: 'hold' })],
  ]) {
    test(`under ${title}, a workflow keeps out the next through a wait of weeks`, async ({ expect, open }) => {
      const { app, log, until } = await twoRuns(open, methods)
      await app.passTime(40 * DAY)
      await app.queue.tick()
      await app.queue.notify('b')
      await app.queue.notify('a')
      await until('b ends')
      expect(log).toEqual(['a begins', 'a ends', 'b begins', 'b ends'])
    })
  }

  for (const [title, methods] of [
    ['ConcurrencyLimit', limitOfOne()],
    ['WithoutOverlapping with whileWaiting "release"', locked({ whileWaiting: 'release' })],
  ]) {
    test(`under ${title}, a workflow that waits lets the next in`, async ({ expect, open }) => {
      expect((await twoRuns(open, methods)).log).toEqual(['a begins', 'b begins'])
    })
  }

  test('a workflow that fails frees its lock after failed(), and its retry waits for it', async ({ expect, open }) => {
    const { app, log, ids, until } = await twoRuns(open, locked())
    await app.queue.notify('a', 'fail')
    await until('b begins')
    expect(log).toEqual(['a begins', 'a has failed', 'b begins'])
    await app.queue.failed.retry(ids[0])
    await app.workUntil(() => app.seen('job.released').some(({ id, limit }) => id === ids[0] && limit))
    expect(app.seen('job.failed')).toHaveLength(1)
  })

  test('the tick frees a lock that its workflow never recorded, though no job wants it', async ({ expect, open }) => {
    const Flow = workflowClass(() => {}, {}, locked())
    const app = await open({ jobs: { Flow } })
    const { id } = await app.queue.dispatch(new Flow())
    await app.workUntilDeath((call) => takesSlot(call) && 'after')
    const { store } = await app.driver()
    const slotAfterDays = async () => {
      await app.passTime(3 * DAY)
      await app.queue.tick()
      return (await store.get([app.calls.find(takesSlot).args[0]]))[0]
    }
    expect(await slotAfterDays()).toBeDefined()
    await app.queue.cancel(id)
    await app.workOff()
    expect(await slotAfterDays()).toBeUndefined()
  })

  test('a worker that dies between the end of a workflow and its release does not leak the lock', async ({
    expect,
    open,
  }) => {
    const ran = []
    const Flow = workflowClass(() => ran.push('flow'), {}, locked())
    const Other = jobClass(() => ran.push('other'), {}, locked())
    const app = await open({ jobs: { Flow, Other } })
    await app.queue.dispatch(new Flow())
    await app.workUntilDeath(afterStatus('completed'))
    await app.passTime(100)
    await app.workOff()
    await app.queue.dispatch(new Other())
    await app.queue.work({ maxJobs: 1, sleep: 0.02 })
    expect(ran).toEqual(['flow', 'other'])
  })

  test('the line keeps its order if the tick frees a lock just as its workflow does', async ({ expect, open }) => {
    const ran = []
    const Flow = workflowClass((flow) => flow.waitFor('go', 'go', { timeout: DAY }), {}, locked())
    const Other = jobClass(({ data }) => ran.push(data), {}, locked())
    const app = await open({ jobs: { Flow, Other } })
    for (const [index, job] of [new Flow(), new Other('first'), new Other('second')].entries()) {
      await app.queue.dispatch(job)
      await app.workUntil(countOf(app, 'job.released', index + 1))
    }
    let hasTicked = false
    const intercept = async (call, pass) => {
      const reservesSlot = call.name.startsWith('store.swap') && JSON.stringify(call.args).includes('"open/')
      if (!reservesSlot || hasTicked) return pass()
      hasTicked = true
      await app.queue.tick()
      return pass()
    }
    await app.queue.notify('go')
    await app.process({ intercept }).work({ maxJobs: 1, sleep: 0.02 })
    await app.workUntil(() => ran.length === 2, { concurrency: 1 })
    expect(hasTicked).toBe(true)
    expect(ran).toEqual(['first', 'second'])
  })

  test('a workflow that is cancelled while it waits frees its lock', async ({ expect, open }) => {
    const { app, log, ids, until } = await twoRuns(open, locked())
    await app.queue.cancel(ids[0])
    await until('b begins')
    expect(log).toEqual(['a begins', 'b begins'])
  })

  for (const [title, nextKey, expected] of [
    ['keeps its lock', 'a', ['first run', 'second run', 'other']],
    ['frees a lock that its new data does not name', 'b', ['first run', 'other', 'second run']],
  ]) {
    test(`a workflow that continues as new ${title}`, async ({ expect, open }) => {
      const log = []
      function middleware() {
        return [new WithoutOverlapping(cache(), this.data.key)]
      }
      const handle = async (flow) => {
        await flow.waitFor('go', flow.data.run, { timeout: DAY })
        log.push(flow.data.run)
        if (flow.data.run === 'first run') return flow.continueAsNew({ key: nextKey, run: 'second run' })
      }
      const Flow = workflowClass(handle, {}, { middleware })
      const Other = jobClass(() => log.push('other'), {}, { middleware })
      const app = await open({ jobs: { Flow, Other } })
      const { id } = await app.queue.dispatch(new Flow({ key: 'a', run: 'first run' }))
      const script = async () => {
        await app.until(countOf(app, 'job.released', 1))
        await app.queue.dispatch(new Other({ key: 'a' }))
        await app.until(countOf(app, 'job.released', 2))
        await app.queue.notify('first run')
        const waitsFor = async () => (await app.queue.findJob(id)).waitingFor?.notifications
        await expect.poll(waitsFor, { timeout: 40_000 }).toEqual(['second run'])
        await app.until(() => nextKey === 'a' || log.includes('other'))
        await app.queue.notify('second run')
        await app.until(() => log.length === 3)
      }
      await app.workUntil(script())
      expect(log).toEqual(expected)
    })
  }

  test('a child that goes on after its parent has failed still keeps others out', async ({ expect, open }) => {
    const effects = []
    const note = (flow, what) => flow.step(what, () => effects.push(`${flow.data} ${what}`) && notify(what))
    const stay = (flow) =>
      note(flow, 'in')
        .then(() => flow.waitFor('stay', 'go', { timeout: DAY }))
        .then(() => note(flow, 'out'))
    const Child = workflowClass(stay, {}, locked())
    const giveUp = (flow) => flow.waitFor('patience', 'in', { timeout: DAY }).then(() => raise('too slow'))
    const Parent = workflowClass(
      (flow) => Promise.all([flow.call('child', new Child('child')), giveUp(flow)]),
      {},
      locked(),
    )
    const app = await open({ jobs: { Child, Parent } })
    await app.queue.dispatch(new Parent())
    await app.workUntil(
      () => app.seen('job.failed').length > 0 && app.seen('job.released').some(({ job }) => job === 'Child'),
    )
    const { id } = await app.queue.dispatch(new Child('other'))
    await app.workUntil(() => app.seen('job.released').some((it) => it.id === id))
    await app.queue.notify('go')
    await app.workUntil(() => effects.includes('other out'))
    expect(effects).toEqual(['child in', 'child out', 'other in', 'other out'])
  })

  for (const [title, work] of [
    ['a child that its parent has cancelled', (flow, Holder) => flow.call('child', new Holder())],
    [
      'a step of a cancelled workflow',
      (flow, _, hold) => flow.sleep('first', 0.01).then(() => flow.step('long', hold)),
    ],
    ['a step that has timed out', (flow, _, hold) => flow.step('long', hold, { timeout: 0.01 })],
  ]) {
    test(`${title} keeps others out until its code has ended`, async ({ expect, open }) => {
      const [holding, gate] = [Promise.withResolvers(), Promise.withResolvers()]
      const effects = []
      const hold = () => holding.resolve() ?? gate.promise.then(() => void effects.push('holder'))
      const Holder = jobClass(hold, {}, locked())
      const Flow = workflowClass((flow) => work(flow, Holder, hold), {}, locked())
      const Other = jobClass(() => effects.push('other'), {}, locked())
      const app = await open({ jobs: { Holder, Flow, Other } })
      const { id } = await app.queue.dispatch(new Flow())
      const worker = app.process()
      void worker.work({ concurrency: 5, sleep: 0.02 })
      await holding.promise
      if (title.includes('cancelled')) await app.queue.cancel(id)
      await app.until(() => [...app.seen('job.processed'), ...app.seen('job.failed')].length > 0)
      await app.queue.dispatch(new Other())
      await app.until(() => effects.length > 0 || app.seen('job.released').some(({ job }) => job === 'Other'))
      gate.resolve()
      await app.until(() => effects.includes('other'))
      await worker.close()
      expect(effects).toEqual(['holder', 'other'])
    })
  }

  test('descendants pass the lock of their ancestor one at a time, and others wait', async ({ expect, open }) => {
    const log = []
    const Leaf = jobClass(
      async ({ data }) => {
        log.push(`${data} in`)
        // The first leaf stays until its sibling has met the lock.
        await app.until(() => app.seen('job.released').some(({ job, limit }) => job === 'Leaf' && limit))
        log.push(`${data} out`)
      },
      {},
      locked(),
    )
    const leaves = (flow) => Promise.all(['x', 'y'].map((name) => flow.call(name, new Leaf('leaf'))))
    const Middle = workflowClass(leaves, {}, locked())
    const Top = workflowClass((flow) => flow.call('middle', new Middle()).then(() => log.push('top')), {}, locked())
    const Other = jobClass(() => log.push('other'), {}, locked())
    const app = await open({ jobs: { Top, Middle, Leaf, Other } })
    await app.queue.dispatch(new Top())
    await app.queue.work({ maxJobs: 1, sleep: 0.02 })
    await app.queue.dispatch(new Other())
    await app.workUntil(() => log.includes('other'), { concurrency: 5 })
    expect(log).toEqual(['leaf in', 'leaf out', 'leaf in', 'leaf out', 'top', 'other'])
  })

  for (const [title, isCancelled, expected] of [
    ['keeps it', false, ['flow', 'other']],
    ['does not leak it if it is then cancelled', true, ['other']],
  ]) {
    test(`a workflow whose worker dies as it takes a lock ${title}`, async ({ expect, open }) => {
      const log = []
      const Flow = workflowClass(() => log.push('flow'), {}, locked())
      const Other = jobClass(() => log.push('other'), { queue: 'mail' }, locked())
      const app = await open({ jobs: { Flow, Other } })
      const { id } = await app.queue.dispatch(new Flow())
      const doomed = app.process({ diesAt: (call) => takesSlot(call) && 'after' })
      doomed.work({ queue: 'default', sleep: 0.02 })
      await doomed.died
      await app.passTime(100)
      await app.queue.dispatch(new Other())
      await app.queue.work({ queue: 'mail', maxJobs: 1, sleep: 0.02 })
      if (isCancelled) await app.queue.cancel(id).then(() => app.passTime(120))
      await app.workUntil(() => log.includes('other'), { queue: ['default', 'mail'] })
      expect(log).toEqual(expected)
    })
  }
}
