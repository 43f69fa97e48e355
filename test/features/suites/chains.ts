import { Skip } from 'quayside'
import { jobClass, raise } from '../app.ts'

export function chains(test) {
  test('20 links run in order, across queues, past one that is skipped', async ({ expect, open }) => {
    const ran = []
    const middleware = function () {
      return [new Skip(async () => this.data === 7)]
    }
    const [Even, Odd] = ['default', 'mail'].map((queue) =>
      jobClass(({ data }) => ran.push(data), { queue }, { middleware }),
    )
    const app = await open({ jobs: { Even, Odd } })
    const numbers = Array.from({ length: 20 }, (_, n) => n)
    await app.queue.chain(numbers.map((n) => new (n % 2 ? Odd : Even)(n)))
    await app.workOff({ queue: ['default', 'mail'], concurrency: 5 })
    expect(ran).toEqual(numbers.filter((n) => n !== 7))
  })

  test('a failed link stops the rest, and onFailure runs', async ({ expect, open }) => {
    const ran = []
    const Link = jobClass(({ data }) => (data === 'bad' ? raise('no') : ran.push(data)))
    const app = await open({ jobs: { Link } })
    await app.queue.chain([new Link('a'), new Link('bad'), new Link('c')], { onFailure: new Link('alarm') })
    await app.workOff()
    expect(ran).toEqual(['a', 'alarm'])
  })

  for (const [kind, statics] of Object.entries({ unique: { unique: true }, debounced: { debounceFor: 0.5 } })) {
    test(`of two chains that start with the same ${kind} job, exactly one runs to its end`, async ({
      expect,
      open,
    }) => {
      const ran = []
      const [Charge, Ship] = [jobClass(() => ran.push('charge'), statics), jobClass(() => ran.push('ship'))]
      const app = await open({ jobs: { Charge, Ship } })
      for (const _ of ['click', 'double click']) await app.queue.chain([new Charge(), new Ship()])
      await app.workOff()
      expect(ran).toEqual(['charge', 'ship'])
    })
  }

  test('a unique link waits for the job that holds its lock, and then runs before the next link', async ({
    expect,
    open,
  }) => {
    const ran = []
    const note = ({ data }) => ran.push(data)
    const [Note, Sync] = [jobClass(note), jobClass(note, { unique: true }, { uniqueId: () => 'all' })]
    const app = await open({ jobs: { Note, Sync } })
    await app.queue.dispatch(new Sync('twin'), { queue: 'mail' })
    await app.queue.chain([new Note('first'), new Sync('link'), new Note('last')])
    await app.workUntil(() => app.seen('job.released').length > 0)
    await app.workOff({ queue: ['mail', 'default'] })
    expect(ran).toEqual(['first', 'twin', 'link', 'last'])
    expect(await app.queue.dispatch(new Sync())).toMatchObject({ status: 'queued' })
  })

  test('a link that finishes after its timeout advances nothing', async ({ expect, open }) => {
    const ran = []
    const told = Promise.withResolvers()
    const finishLate = (job) => told.promise.then(() => ran.push(`late, aborted: ${job.signal.aborted}`))
    const Slow = jobClass(finishLate, { timeout: 0.02 }, { failed: told.resolve })
    const Next = jobClass(() => ran.push('next'))
    const app = await open({ jobs: { Slow, Next } })
    await app.queue.chain([new Slow(), new Next()])
    await app.workOff()
    expect(ran).toEqual(['late, aborted: true'])
    expect(await app.failures()).toMatchObject([{ reason: 'timed out' }])
  })

  for (const when of ['before', 'after']) {
    test(`a worker that dies ${when} it sends the next link neither loses nor duplicates it`, async ({
      expect,
      open,
    }) => {
      const ran = []
      const Link = jobClass(({ data }) => ran.push(data))
      const app = await open({ jobs: { Link } })
      await app.queue.chain([new Link('a'), new Link('b'), new Link('c')])
      await app.workUntilDeath(({ name }) => name === 'transport.send' && when)
      await app.passTime(100)
      await app.workOff()
      expect(ran).toEqual(['a', 'b', 'c'])
    })
  }
}
