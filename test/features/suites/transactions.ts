import { DatabaseSync } from 'node:sqlite'
import { DispatchError, withTenant } from 'quayside'
import { jobClass, raise } from '../app.ts'
import { workflowClass } from './workflows.ts'

export function transactions(test) {
  test('jobs, chains and batches go at the commit, and not before', async ({ expect, open }) => {
    const db = new DatabaseSync(':memory:')
    db.exec('CREATE TABLE orders (id)')
    const seen = []
    const Work = jobClass(() => seen.push(db.prepare('SELECT id FROM orders').all().length))
    const app = await open({ jobs: { Work } })
    const { queue } = app
    const answer = await queue.transaction(async () => {
      db.exec('BEGIN; INSERT INTO orders VALUES (1)')
      expect(await queue.dispatch(new Work())).toMatchObject({ status: 'held' })
      await queue.transaction(() => queue.chain([new Work(), new Work()]))
      await queue.batch([new Work()]).dispatch()
      expect(app.calls).toEqual([])
      db.exec('COMMIT')
      return 'answer'
    })
    await app.workOff()
    expect(answer).toBe('answer')
    expect(seen).toEqual([1, 1, 1, 1])
  })

  test('notifications wait for the commit, keep their order and their tenant, and are dropped by a rollback', async ({
    expect,
    open,
  }) => {
    const Refund = workflowClass(async (flow) => (await flow.waitFor('answer', 'approved', { timeout: 60 }))?.data)
    const app = await open({ jobs: { Refund } })
    const { queue } = app
    const notify = (data) => withTenant('acme', () => queue.notify('approved', data))
    await expect(queue.transaction(() => notify('rolled back').then(() => raise('no')))).rejects.toThrow('no')
    const { id } = await queue.transaction(async () => {
      const held = await withTenant('acme', () => queue.dispatch(new Refund()))
      expect([await notify('first'), await notify('second')]).toEqual([true, false])
      expect(app.calls.filter(({ name }) => name !== 'store.get')).toEqual([])
      return held
    })
    expect(await queue.transaction(() => notify('third'))).toBe(false)
    await app.workOff()
    expect(await queue.result(id)).toBe('first')
  })

  test('a rollback drops the members that a job added to its batch', async ({ expect, open }) => {
    const ran = []
    const Row = jobClass(({ data }) => ran.push(data))
    const Load = jobClass(async (job) => {
      const batch = await job.batch()
      await app.queue.transaction(() => batch.add([new Row('rolled back')]).then(() => raise('no'))).catch(() => {})
      await app.queue.transaction(() => batch.add([new Row('committed')]))
    })
    const app = await open({ jobs: { Row, Load } })
    await app.queue.batch([new Load()]).dispatch()
    await app.workOff()
    expect(ran).toEqual(['committed'])
  })

  test('a rollback drops its own jobs and their locks, and no others', async ({ expect, open }) => {
    const ran = []
    const Work = jobClass(({ data }) => ran.push(data))
    const Sole = jobClass(undefined, { unique: true })
    const app = await open({ jobs: { Work, Sole } })
    const { queue } = app
    await queue.transaction(async () => {
      await queue.dispatch(new Work('outer'))
      const inner = queue.transaction(async () => {
        await queue.dispatchMany([new Work('inner'), new Sole()])
        await queue.dispatch(new Work('at once'), { afterCommit: false })
        raise('rolled back')
      })
      await expect(inner).rejects.toThrow('rolled back')
    })
    expect(await queue.dispatch(new Sole())).toMatchObject({ status: 'queued' })
    await app.workOff()
    expect(ran.sort()).toEqual(['at once', 'outer'])
  })

  test('the error of a send that fails after the commit says that the transaction was committed', async ({
    expect,
    open,
  }) => {
    const Sole = jobClass(undefined, { unique: true })
    const app = await open({ jobs: { Sole } })
    const broken = app.process({ intercept: ({ name }, pass) => (name === 'transport.send' ? raise('down') : pass()) })
    const error = await broken.transaction(() => broken.dispatch(new Sole())).catch((error) => error)
    expect(error).toBeInstanceOf(DispatchError)
    expect(error.message).toMatch(/commit stands/i)
    expect(await app.queue.dispatch(new Sole())).toMatchObject({ status: 'queued' })
  })
}
