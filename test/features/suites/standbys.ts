import { clearQueue } from '../../../src/admin/clear.ts'
import { engineOf } from '../../../src/runtime/engine.ts'
import { at, jobClass } from '../app.ts'

const KEY = Buffer.alloc(32, 7).toString('base64')

/** A dispatch that was dropped for another job still runs when that job is taken back. */
export function standbys(test) {
  async function shop(open, statics) {
    const ran = []
    const Sync = jobClass(({ data }) => ran.push(data), statics, {
      [statics.unique ? 'uniqueId' : 'debounceId']: () => 'all',
    })
    const app = await open({ jobs: { Sync }, encryptionKeys: [KEY] })
    const processed = (count) => app.workUntil(() => app.seen('job.processed').length >= count)
    return { app, ran, Sync, processed, queue: app.queue }
  }
  const UNIQUE = { unique: true }
  const DEBOUNCED = { debounceFor: 0.01 }

  test("a cancelled member's duplicate runs, once, even if a worker dies", async ({ expect, open }) => {
    const { app, queue, ran, Sync } = await shop(open, { ...UNIQUE, encrypted: true })
    const batch = await queue.batch([new Sync('member'), new Sync('same batch')]).dispatch()
    for (const data of ['outside', 'later']) expect((await queue.dispatch(new Sync(data))).status).toBe('duplicate')
    await batch.cancel()
    for (const when of ['before', 'after']) {
      await app.workUntilDeath(at('transport.send', when))
      await app.passTime(400)
    }
    await app.workOff()
    expect(ran).toEqual(['outside'])
    expect(await batch.fresh()).toMatchObject({ finished: true, skippedJobs: 2 })
    expect((await queue.dispatch(new Sync('again'))).status).toBe('queued')
  })

  test('a duplicate in another batch runs, unless that batch is cancelled too', async ({ expect, open }) => {
    const { app, queue, ran, Sync } = await shop(open, UNIQUE)
    const batches = []
    for (const data of ['holder', 'wanted', 'unwanted']) batches.push(await queue.batch([new Sync(data)]).dispatch())
    await Promise.all([batches[0].cancel(), batches[2].cancel()])
    await app.workOff()
    expect(ran).toEqual(['wanted'])
  })

  test('no duplicate runs after a member that ran, or that was cleared', async ({ expect, open }) => {
    const { app, queue, ran, Sync } = await shop(open, UNIQUE)
    for (const data of ['cleared', 'ran']) {
      await queue.batch([new Sync(data)]).dispatch()
      await queue.dispatch(new Sync('duplicate'))
      if (data === 'cleared') await clearQueue(engineOf(queue))
      await app.workOff()
    }
    expect(ran).toEqual(['ran'])
  })

  test('the latest duplicate of a job that expired runs, if it is still in time', async ({ expect, open }) => {
    const { app, queue, ran, Sync } = await shop(open, { ...UNIQUE, expiresAfter: 600 })
    for (const data of ['holder', 'too old', 'in time']) {
      await queue.dispatch(new Sync(data))
      await app.passTime(400)
    }
    await app.workOff()
    expect(ran).toEqual(['in time'])
  })

  test('cancelling a unique job by its id cancels its duplicates', async ({ expect, open }) => {
    const { app, queue, ran, Sync } = await shop(open, { ...UNIQUE, expiresAfter: 600 })
    await queue.dispatch(new Sync('holder'), { delay: 3600 })
    expect(await queue.cancel((await queue.dispatch(new Sync('duplicate'))).id)).toBe(true)
    await app.workOff()
    expect(ran).toEqual([])
  })

  for (const when of ['before', 'after']) {
    test(`of the jobs that a cancelled batch debounced ${when} the cancel, the last runs`, async ({ expect, open }) => {
      const { app, queue, ran, Sync, processed } = await shop(open, DEBOUNCED)
      for (const data of ['first', 'last']) await queue.dispatch(new Sync(data))
      const members = Array.from({ length: 8 }, () => new Sync('member'))
      const batch = await queue.batch(members).onQueue('mail').dispatch()
      if (when === 'before') await processed(2)
      await batch.cancel()
      await app.workOff({ queue: 'mail' })
      await app.workOff()
      expect(ran).toEqual(['last'])
    })

    test(`of the jobs that were debounced ${when} cancel(id), the last runs`, async ({ expect, open }) => {
      const { app, queue, ran, Sync, processed } = await shop(open, DEBOUNCED)
      for (const data of ['first', 'last']) await queue.dispatch(new Sync(data))
      const far = []
      for (const data of ['far', 'farther']) far.push(await queue.dispatch(new Sync(data), { delay: 3600 }))
      if (when === 'before') await processed(2)
      for (const { id } of far.reverse())
        expect([await queue.cancel(id), await queue.cancel(id)]).toEqual([true, false])
      await app.workOff()
      expect(ran).toEqual(['last'])
    })
  }

  test('a job that was debounced by a batch member, which was itself debounced, runs after the cancel', async ({
    expect,
    open,
  }) => {
    const { app, queue, ran, Sync, processed } = await shop(open, DEBOUNCED)
    await queue.dispatch(new Sync('outside'))
    const batch = await queue
      .batch([new Sync('member')])
      .onQueue('mail')
      .dispatch()
    await processed(1)
    const { id } = await queue.dispatch(new Sync('far'), { delay: 3600 })
    await app.workOff({ queue: 'mail' })
    await batch.cancel()
    await queue.cancel(id)
    await app.workOff()
    expect(ran).toEqual(['outside'])
  })

  test('a debounced job that was cancelled does not come back as a standby', async ({ expect, open }) => {
    const { app, queue, ran, Sync } = await shop(open, DEBOUNCED)
    const cancelled = await queue.dispatch(new Sync('cancelled'))
    const far = await queue.dispatch(new Sync('far'), { delay: 3600, queue: 'mail' })
    expect(await queue.cancel(cancelled.id)).toBe(true)
    await app.workOff()
    await queue.cancel(far.id)
    await app.workOff()
    expect(ran).toEqual([])
  })

  test('a cancel(id) that dies halfway loses no debounced dispatch', async ({ expect, open }) => {
    const { app, queue, ran, Sync, processed } = await shop(open, DEBOUNCED)
    await queue.dispatch(new Sync('earlier'))
    const { id } = await queue.dispatch(new Sync('cancelled'), { queue: 'mail' })
    await processed(1)
    const doomed = app.process({ diesAt: at('transport.send', 'before') })
    doomed.cancel(id)
    await doomed.died
    await app.workOff({ queue: 'mail' })
    await app.workOff()
    expect(ran).toEqual(['earlier'])
  })
}
