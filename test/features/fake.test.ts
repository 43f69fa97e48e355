import { configureQueue, memory, Workflow, withTenant } from 'quayside'
import { drain } from 'quayside/testing'
import { expect, onTestFinished, test } from 'vitest'
import { jobClass } from './app.ts'

function setUp(options) {
  const ran = []
  const Mail = jobClass(() => ran.push('Mail'), { queue: 'mail' })
  const Work = jobClass(() => ran.push('Work'))
  const Sole = jobClass(() => ran.push('Sole'), { unique: true })
  const manager = configureQueue({ connections: { memory: memory() }, jobs: { Mail, Work, Sole }, logger: false })
  onTestFinished(() => manager.close())
  return { ran, Mail, Work, Sole, manager, fake: manager.fake(options) }
}

test('assertPushedOn applies its predicate', async () => {
  const { Mail, manager, fake } = setUp()
  await manager.dispatchMany([new Mail(1), new Mail(2)])
  expect(fake.assertPushedOn('mail', Mail, ({ data }) => data === 2).data).toBe(2)
  expect(() => fake.assertPushedOn('mail', Mail, ({ data }) => data === 3)).toThrow('that matches the predicate')
})

test('a duplicate has the id of the job that exists', async () => {
  const { Sole, manager } = setUp()
  const { id } = await manager.dispatch(new Sole())
  expect(await manager.dispatch(new Sole())).toEqual({ id, status: 'duplicate' })
})

test('a recorded batch is found by its tenant, and can be cancelled', async () => {
  const { Work, manager } = setUp()
  const batch = await withTenant('a', () => manager.batch([new Work(), [new Work(), new Work()]]).dispatch())
  expect(await manager.findBatch(batch.id)).toMatchObject({ totalJobs: 3, tenant: 'a', cancelled: false })
  expect(await withTenant('b', () => manager.findBatch(batch.id))).toBeUndefined()
  await batch.cancel()
  expect(await manager.findBatch(batch.id)).toMatchObject({ cancelled: true })
})

test('dispatchSync really runs its job', async () => {
  const { Work, ran, manager, fake } = setUp()
  await manager.dispatchSync(new Work())
  expect(ran).toEqual(['Work'])
  fake.assertNothingPushed()
})

test('with "only", other jobs are really dispatched, and a faked job never runs', async () => {
  const { Mail, Work, ran, manager, fake } = setUp({ only: ['Mail'] })
  await manager.dispatchMany([new Mail(), new Work()])
  await manager.chain([new Work(), new Mail()])
  const recorded = await manager.batch([new Mail()]).dispatch()
  const real = await manager.batch([new Work()]).dispatch()
  await drain(manager)
  expect(ran).toEqual(['Work', 'Work'])
  fake.assertPushedTimes(Mail, 2)
  fake.assertChained([Work, Mail])
  expect(await manager.findBatch(recorded.id)).toMatchObject({ finished: false })
  expect(await manager.findBatch(real.id)).toMatchObject({ finished: true })
})

test('an assertion about a job that is not faked is an error, and so is a bad "only"', () => {
  const { Mail, Work, manager, fake } = setUp({ only: ['Mail'] })
  expect(() => fake.assertNotPushed(Work)).toThrow('Add it to "only"')
  expect(() => manager.fake({ only: Mail })).toThrow('an array of job classes')
})

test('with "only", a message for the id of a faked workflow is recorded', async () => {
  class Chat extends Workflow {
    handle() {}
  }
  const manager = configureQueue({ connections: { memory: memory() }, jobs: { Chat }, logger: false })
  onTestFinished(() => manager.close())
  const fake = manager.fake({ only: [Chat] })
  const { id } = await manager.dispatch(new Chat())
  expect(await manager.send(id, 'Hello')).toEqual({ id, status: 'sent' })
  expect(fake.assertSent(id).data).toBe('Hello')
})
