import { runInNewContext } from 'node:vm'
import { DispatchError, dispatch } from 'quayside'
import { z } from 'zod'
import { jobClass } from '../app.ts'

export function dispatching(test) {
  test('values such as dates and maps arrive unchanged, under the id that dispatch returned', async ({
    expect,
    open,
  }) => {
    const data = {
      at: new Date(0),
      big: 2n ** 70n,
      map: new Map([[1, new Set(['é😀'])]]),
      bytes: new Uint8Array([0, 255]),
      gap: [undefined, null],
    }
    const runs = []
    const Work = jobClass(({ id, data }) => runs.push({ id, data }))
    const app = await open({ jobs: { Work } })
    const { id, status } = await app.queue.dispatch(new Work(data))
    await app.workOff()
    expect(status).toBe('queued')
    expect(id).toMatch(/^[\da-f]{8}-[\da-f]{4}-7/)
    expect(runs).toStrictEqual([{ id, data }])
    const types = app.events.map(({ type }) => type).filter((type) => type.startsWith('job'))
    expect(types).toEqual(['job.queued', 'job.processing', 'job.processed'])
  })

  test('values of another realm, as under Jest, are accepted', async ({ expect, open }) => {
    const runs = []
    const Work = jobClass(({ data }) => runs.push(data))
    const app = await open({ jobs: { Work } })
    const data = runInNewContext('({ at: new Date(5), map: new Map([[1, new Set([2])]]), bytes: new Uint8Array([3]) })')
    await app.queue.dispatch(new Work(data), { at: data.at })
    await app.workOff()
    expect(runs).toStrictEqual([{ at: new Date(5), map: new Map([[1, new Set([2])]]), bytes: new Uint8Array([3]) }])
  })

  test('a 2 MiB job runs, and a 500 KiB one that fails is kept whole', async ({ expect, open }) => {
    const sizes = []
    const Work = jobClass((job) => sizes.push(job.data.length) && job.data[0] === 'é' && job.fail())
    const app = await open({ jobs: { Work } })
    await app.queue.dispatchMany([new Work('x'.repeat(2 ** 21)), new Work('é'.repeat(256_000))])
    await app.workOff()
    expect(sizes.sort()).toEqual([2 ** 21, 256_000])
    expect((await app.failures())[0].data).toBe('é'.repeat(256_000))
  })

  test('a dispatch option wins over the queue of the class', async ({ expect, open }) => {
    const Mail = jobClass(undefined, { queue: 'mail' })
    const app = await open({ jobs: { Mail } })
    await app.queue.dispatch(new Mail())
    await app.queue.dispatch(new Mail(), { queue: 'high' })
    const sizes = await Promise.all(['default', 'mail', 'high'].map((queue) => app.queue.size(queue)))
    expect(sizes.map(({ ready }) => ready)).toEqual([0, 1, 1])
  })

  test('a delayed job does not start early', async ({ expect, open }) => {
    const starts = []
    const Work = jobClass(() => starts.push(Date.now()))
    const app = await open({ jobs: { Work } })
    const dueAt = Date.now() + 300
    await app.queue.dispatch(new Work(), { at: new Date(dueAt) })
    await app.queue.dispatch(new Work(), { delay: 0.3 })
    await app.workOff()
    expect(starts.map((start) => start >= dueAt - 2)).toEqual([true, true])
  })

  test('dispatchMany names the jobs that it refused, and sends the rest', async ({ expect, open }) => {
    const ran = []
    const Work = jobClass(({ data }) => ran.push(data.n), { schema: z.object({ n: z.number() }) })
    const app = await open({ jobs: { Work } })
    const jobs = [{ n: 1 }, { n: 'two' }, { n: 3 }, { n: 4, run() {} }].map((data) => new Work(data))
    const error = await app.queue.dispatchMany(jobs).catch((error) => error)
    expect(error).toBeInstanceOf(DispatchError)
    expect(error.failures.map(({ index }) => index)).toEqual([1, 3])
    await app.workOff()
    expect(ran.sort()).toEqual([1, 3])
  })

  test('the schema is checked again before handle()', async ({ expect, open }) => {
    const ran = []
    const Work = jobClass(({ data }) => ran.push(data), { tries: 3, schema: z.object({ n: z.coerce.number() }) })
    const app = await open({ jobs: { Work } })
    await app.sendRaw('{"job":"Work","data":{"n":"7"}}', '{"job":"Work","data":{"n":"x"}}')
    await app.workOff()
    expect(ran).toEqual([{ n: 7 }])
    expect(await app.failures()).toMatchObject([{ reason: 'malformed', attempts: 1, data: { n: 'x' } }])
  })

  test('a job that dispatches itself for ever fails at maxDepth', async ({ expect, open }) => {
    const Loop = jobClass(() => dispatch(new Loop()))
    const app = await open({ jobs: { Loop }, maxDepth: 5 })
    await app.queue.dispatch(new Loop())
    await app.workOff()
    expect(app.seen('job.processed')).toHaveLength(5)
    expect((await app.failures())[0].error.message).toMatch(/maxDepth/)
  })

  test('close() waits for what was sent without an await', async ({ expect, open }) => {
    const Work = jobClass()
    const app = await open({ jobs: { Work } })
    const script = app.process()
    const ended = []
    const calls = [
      script.dispatch(new Work()),
      script.dispatchMany([new Work()]),
      script.chain([new Work()]),
      script.batch([new Work()]).dispatch(),
      script.notify('key'),
      script.publish('channel', 'event'),
    ].map((call, index) => call.then(() => ended.push(index)))
    await script.close()
    expect(ended).toHaveLength(calls.length)
    await app.workOff()
    expect(app.seen('job.processed')).toHaveLength(4)
  })
}
