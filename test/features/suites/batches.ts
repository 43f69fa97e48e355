import { Skip } from 'quayside'
import { countKept, pruneBatches, retryBatch } from '../../../src/admin/batches.ts'
import { engineOf } from '../../../src/runtime/engine.ts'
import { isFullSize } from '../../support/size.ts'
import { times } from '../../support/times.ts'
import { at, jobClass, raise, sendingTwice } from '../app.ts'
import { workflowClass } from './workflows.ts'

export function batches(test) {
  async function workshop(open, handle = ({ data }) => data === 'bad' && raise('no')) {
    const ran = []
    const called = []
    const middleware = function () {
      return [new Skip(() => this.data === 'skip')]
    }
    const Member = jobClass((job) => ran.push(job.data) && handle(job), {}, { middleware })
    const Sole = jobClass(() => ran.push('sole'), { unique: true })
    const Callback = jobClass(({ data }) => called.push(data.on))
    const app = await open({ jobs: { Member, Sole, Callback } })
    const member = (data) => (Array.isArray(data) ? data.map(member) : new Member(data))
    const build = (entries, manager = app.queue) =>
      manager
        .batch(entries)
        .onSuccess(Callback, { on: 'success' })
        .onFailure(Callback, { on: 'failure' })
        .onFinished(Callback, { on: 'finished' })
    return { app, ran, called, member, build, Sole }
  }

  test('a batch reports its progress, and its callbacks can read the batch', async ({ expect, open }) => {
    const seen = []
    const Member = jobClass()
    const Done = jobClass(async (job) => seen.push(job.data, (await job.batch()).progress))
    const app = await open({ jobs: { Member, Done } })
    const members = [new Member(), new Member(), new Member()]
    const batch = await app.queue.batch(members).name('Import').onQueue('mail').onSuccess(Done, { n: 1 }).dispatch()
    expect(batch).toMatchObject({ name: 'Import', totalJobs: 3, pendingJobs: 3, progress: 0, finished: false })
    await app.queue.work({ queue: 'mail', maxJobs: 2, sleep: 0.02 })
    expect(await app.queue.findBatch(batch.id)).toMatchObject({ processedJobs: 2, pendingJobs: 1, progress: 66 })
    await app.workOff({ queue: 'mail' })
    expect(seen).toEqual([{ batchId: batch.id, n: 1 }, 100])
    expect(app.seen('batch.finished')).toMatchObject([{ id: batch.id, name: 'Import' }])
  })

  test('members that arrive twice, on two workers, count once', async ({ expect, open }) => {
    const { app, called, member, build } = await workshop(open)
    const batch = await build(member(['A', 'B', 'C']), app.process({ intercept: sendingTwice })).dispatch()
    await Promise.all([app.workOff(), app.workOff({}, app.process())])
    expect(await batch.fresh()).toMatchObject({ totalJobs: 3, processedJobs: 3, finished: true })
    expect(called.sort()).toEqual(['finished', 'success'])
  })

  test('a crash between the last count and the callback loses nothing', async ({ expect, open }) => {
    const { app, called, member, build } = await workshop(open)
    await build(member(['A', 'B', 'C'])).dispatch()
    await app.workUntilDeath(({ name }) => name === 'transport.send' && 'before')
    await app.passTime(100)
    await app.workOff()
    expect(called.sort()).toEqual(['finished', 'success'])
  })

  test('with allowFailures, a failed link skips only the rest of its chain', async ({ expect, open }) => {
    const { app, ran, called, member, build } = await workshop(open)
    const chains = member([
      ['bad', 'B'],
      ['C', 'D'],
    ])
    const batch = await build(chains).allowFailures().dispatch()
    await app.workOff()
    expect(ran.sort()).toEqual(['C', 'D', 'bad'])
    expect(await batch.fresh()).toMatchObject({ failedJobs: 1, skippedJobs: 1, finished: true, cancelled: false })
    expect(called.sort()).toEqual(['failure', 'finished'])
  })

  test('the first failure cancels the batch, and a manual retry still runs and corrects the counts', async ({
    expect,
    open,
  }) => {
    let isFixed = false
    const { app, ran, called, member, build } = await workshop(open, () => isFixed || raise('no'))
    const batch = await build(member([['A', 'B']])).dispatch()
    await app.workOff()
    expect(await batch.fresh()).toMatchObject({ failedJobs: 1, skippedJobs: 1, finished: true, cancelled: true })
    isFixed = true
    const [failure] = await app.failures()
    expect(failure.batchId).toBe(batch.id)
    await app.queue.failed.retry(failure.id)
    await app.workOff()
    expect(ran).toEqual(['A', 'A', 'B'])
    expect(await batch.fresh()).toMatchObject({ failedJobs: 0, skippedJobs: 0, progress: 100 })
    expect(called.sort()).toEqual(['failure', 'finished', 'success'])
  })

  /** A batch whose first member fails once. The others are on queues of their own, and no worker has taken them yet. */
  async function withFlakyMember(open, others, jobs = {}, options = {}) {
    const ran = []
    const Member = jobClass(({ data }) => ran.push(data), { queue: 'mail' })
    const Flaky = jobClass(() => (app.seen('job.failed').length === 0 ? raise('busy') : ran.push('flaky')))
    const Done = jobClass(() => ran.push('success'), { queue: 'mail' })
    const app = await open({ jobs: { Member, Flaky, Done, ...jobs } })
    const entries = [new Flaky(), ...others((data) => new Member(data))]
    const batch = await app.process(options).batch(entries).onSuccess(Done).dispatch()
    const work = (queue, maxJobs) => app.queue.work({ queue, maxJobs, concurrency: 20, sleep: 0.02 })
    const halt = () => app.workUntil(() => app.seen('batch.cancelled').length === 1, { queue: 'default' })
    const workUntil = (last) =>
      app.workUntil(() => ran.includes(last), { queue: ['default', 'mail', 'high'], concurrency: 20 })
    const retry = () => retryBatch(engineOf(app.queue), { batchId: batch.id })
    return { app, batch, ran, work, halt, workUntil, retry, kept: () => countKept(engineOf(app.queue), batch.id) }
  }

  test('a retry of a batch runs what a failure had skipped, once each, and then onSuccess', async ({
    expect,
    open,
  }) => {
    const count = isFullSize ? 99 : 9
    const { batch, ran, work, halt, workUntil, retry, kept } = await withFlakyMember(open, (member) =>
      times(count, member),
    )
    await halt()
    await work('mail', count)
    expect(await batch.fresh()).toMatchObject({ failedJobs: 1, skippedJobs: count, cancelled: true })
    await Promise.all([retry(), retry()])
    await workUntil('success')
    expect(ran.pop()).toBe('success')
    expect(ran.sort()).toEqual(['flaky', ...times(count, (n) => n)].sort())
    expect(await batch.fresh()).toMatchObject({ pendingJobs: 0, failedJobs: 0, skippedJobs: 0, cancelled: false })
    expect(await kept()).toBe(0)
  })

  test('a retried batch goes on with chains, tracked jobs, workflows and unskipped members', async ({
    expect,
    open,
  }) => {
    const Tracked = jobClass(() => ran.push('tracked'), { queue: 'mail', tracked: true })
    const Flow = workflowClass((flow) => flow.step('only', () => ran.push('flow')), { queue: 'mail' })
    const Late = jobClass(() => ran.push('late'), { queue: 'high' })
    const others = (member) => [times(3, member), new Tracked(), new Flow(), new Late()]
    const { app, ran, work, halt, workUntil, retry } = await withFlakyMember(open, others, { Tracked, Flow, Late })
    await halt()
    await work('mail', 3)
    expect(await retry()).toBe(4)
    await workUntil('success')
    expect(ran.filter(Number.isInteger)).toEqual([0, 1, 2])
    expect(ran.filter((it) => !Number.isInteger(it)).sort()).toEqual(['flaky', 'flow', 'late', 'success', 'tracked'])
    expect((await app.queue.listJobs()).items.map(({ status }) => status)).toEqual(['completed', 'completed'])
  })

  test('a retried batch repeats no link that had run, and no member that came twice', async ({ expect, open }) => {
    const First = jobClass(() => ran.push('first link'), { queue: 'high' })
    const others = (member) => [[new First(), member('second link'), member('third link')], member('twice')]
    const { ran, work, halt, workUntil, retry } = await withFlakyMember(
      open,
      others,
      { First },
      { intercept: sendingTwice },
    )
    await work('mail', 1)
    await work('high', 1)
    await halt()
    await work('mail', 2)
    await retry()
    await workUntil('success')
    expect(ran.filter((it) => it !== 'flaky')).toEqual(['twice', 'first link', 'second link', 'third link', 'success'])
  })

  for (const [title, discard] of [
    ['cancel()', (batch) => batch.cancel()],
    ['pruning', (_, app) => pruneBatches(engineOf(app.queue), { finishedMs: 0 })],
  ]) {
    test(`${title} discards the members that a failure had skipped`, async ({ expect, open }) => {
      const { app, batch, work, halt, retry } = await withFlakyMember(open, (member) => [member('only')])
      const { store } = await app.driver()
      const countStored = () => store.count(`batch/${batch.id}/kept/1`)
      await halt()
      await work('mail', 1)
      expect(await countStored()).toBe(1)
      await discard(batch, app)
      expect(await countStored()).toBe(0)
      expect(await retry()).toBe(1)
    })
  }

  test('cancel() stops the members that a retry of the batch has sent again', async ({ expect, open }) => {
    const { batch, ran, work, halt, retry, kept } = await withFlakyMember(open, (member) => times(3, member))
    await halt()
    await work('mail', 3)
    await retry()
    await batch.cancel()
    await work('mail', 3)
    expect([ran, await kept()]).toEqual([[], 0])
  })

  test('a workflow that has begun is not stopped by the failure of another member', async ({ expect, open }) => {
    const handle = (flow) => flow.waitFor('go', 'go', { timeout: 3600 }).then(() => ran.push('flow'))
    const Flow = workflowClass(handle, { queue: 'mail' })
    const { app, ran, work, halt } = await withFlakyMember(open, () => [new Flow()], { Flow })
    await work('mail', 1)
    await halt()
    await app.queue.notify('go')
    await app.workUntil(() => app.seen('batch.finished').length === 1, { queue: 'mail' })
    expect(ran).toEqual(['flow'])
  })

  test('a batch that is cancelled on a paused queue has counts that add up', async ({ expect, open }) => {
    const { app, member, build } = await workshop(open)
    await app.queue.pause('default')
    const batch = await build(times(3, member)).dispatch()
    await batch.cancel()
    expect(await batch.fresh()).toMatchObject({ totalJobs: 3, pendingJobs: 3, processedJobs: 0, cancelled: true })
  })

  test('after cancel, no member reaches handle()', async ({ expect, open }) => {
    const { app, ran, called, member, build } = await workshop(open)
    const batch = await build(member(['A', ['B', 'C']])).dispatch()
    await batch.cancel()
    await app.workOff()
    expect(ran).toEqual([])
    expect(await batch.fresh()).toMatchObject({ skippedJobs: 3, finished: true, cancelled: true })
    expect(called).toEqual(['finished'])
    expect(app.seen('batch.cancelled')).toHaveLength(1)
  })

  test('a member that is skipped or a duplicate counts as a success', async ({ expect, open }) => {
    const { app, ran, called, member, build, Sole } = await workshop(open)
    const batch = await build([member('skip'), new Sole(), new Sole()]).dispatch()
    await app.workOff()
    expect(ran).toEqual(['sole'])
    expect(await batch.fresh()).toMatchObject({ processedJobs: 3, skippedJobs: 0 })
    expect(called.sort()).toEqual(['finished', 'success'])
  })

  test('an empty batch finishes', async ({ expect, open }) => {
    const { app, called, build } = await workshop(open)
    expect(await build([]).dispatch()).toMatchObject({ totalJobs: 0, progress: 100, finished: true })
    await app.workOff()
    expect(called.sort()).toEqual(['finished', 'success'])
  })

  test('a member that runs again adds nothing twice', async ({ expect, open }) => {
    const ran = []
    const Child = jobClass(({ data }) => ran.push(data))
    const grow = async (job) => {
      await (await job.batch()).add([new Child('a'), [new Child('b'), new Child('c')]])
      if (job.attempt === 1) raise('once more')
    }
    const Parent = jobClass(grow, { tries: 2, backoff: 0 })
    const app = await open({ jobs: { Parent, Child } })
    const batch = await app.queue.batch([new Parent()]).dispatch()
    await app.workOff()
    expect(ran.sort()).toEqual(['a', 'b', 'c'])
    expect(await batch.fresh()).toMatchObject({ totalJobs: 4, processedJobs: 4, finished: true })
  })

  /** A member that makes the calls of `add()` in `runs[n]` in its nth run, and defers between runs. */
  async function paging(open, runs) {
    const ran = []
    let run = 0
    const Child = jobClass(({ data }) => ran.push(data))
    const child = (data) => (Array.isArray(data) ? data.map(child) : new Child(data))
    const Pager = jobClass(async (job) => {
      for (const [page, options] of runs[run++]) await (await job.batch()).add(child(page), options)
      if (run < runs.length) job.defer(0)
    })
    const app = await open({ jobs: { Pager, Child } })
    const batch = await app.queue.batch([new Pager()]).dispatch()
    const finish = async () => {
      await app.workOff({ concurrency: 20 })
      const { totalJobs, finished, cancelled } = await batch.fresh()
      return { ran: ran.sort().join(''), totalJobs, finished, cancelled }
    }
    return { app, batch, finish }
  }

  const page = (text, key) => [[...text], key === undefined ? undefined : { key }]
  for (const [title, runs, ran] of [
    ['pages of equal length all count', [[page('ab')], [page('cd')], [page('ef')]], 'abcdef'],
    ['pages that overlap or change their order add each job once', [[page('ab')], [page('bac'), page('d')]], 'abcd'],
    ['equal jobs in one run all count', [[page('aa'), page('a')], [page('aaa')]], 'aaa'],
    ['a key says that calls are the same', [[page('ab', 1)], [page('xyz', 1), page('xy', 1)]], 'ab'],
    ['a key says that calls differ', [[page('ab', 1)], [page('ab', 2)]], 'aabb'],
  ]) {
    test(`add(): ${title}`, async ({ expect, open }) => {
      const { finish } = await paging(open, runs)
      expect(await finish()).toEqual({ ran, totalJobs: ran.length + 1, finished: true, cancelled: false })
    })
  }

  for (const [title, runs, ran] of [
    ['in other calls', [[page('abc')], [page('ca'), page('db')]], 'abcd'],
    ['under its key', [[page('ab', 'k')], [page('xy', 'k')]], 'xy'],
  ]) {
    test(`add(): an interrupted call is finished ${title}`, async ({ expect, open }) => {
      const { app, finish } = await paging(open, runs)
      await app.workUntilDeath(at('transport.send', 'before'))
      await app.passTime(100)
      expect(await finish()).toEqual({ ran, totalJobs: ran.length + 1, finished: true, cancelled: false })
    })
  }

  test('a late member of a long stream has all of its retryFor', async ({ expect, open }) => {
    const Member = jobClass((job) => job.data === 'late' && job.attempt === 1 && raise('busy'), {
      retryFor: 600,
      backoff: 0,
    })
    const app = await open({ jobs: { Member } })
    async function* slowly() {
      yield new Member('early')
      await app.until(() => app.seen('job.queued').length === 1)
      engineOf(app.queue).clock.advance(3_600_000)
      yield new Member('late')
    }
    const batch = await app.queue.batch(slowly()).dispatch()
    await app.workOff()
    expect(await batch.fresh()).toMatchObject({ finished: true, failedJobs: 0, cancelled: false })
  })

  test('a stream that workers have caught up with does not finish early', async ({ expect, open }) => {
    const { app, ran, called, member, build } = await workshop(open)
    async function* slowly() {
      for (let n = 0; n < 300; n++) yield member(n)
      await app.until(() => ran.length >= 300)
      expect(called).toEqual([])
      expect(await app.queue.findBatch(builder.id)).toMatchObject({ totalJobs: 300, finished: false })
      yield member('last')
    }
    const builder = build(slowly())
    const [batch] = await Promise.all([
      builder.dispatch(),
      app.workUntil(() => called.length === 2, { concurrency: 50 }),
    ])
    expect(await batch.fresh()).toMatchObject({ totalJobs: 301, finished: true })
  })
}
