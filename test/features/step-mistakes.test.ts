import { once } from 'node:events'
import { Job } from 'quayside'
import { drain } from 'quayside/testing'
import { expect, test, vi } from 'vitest'
import { jobClass, raise } from './app.ts'
import { workflowClass } from './suites/workflows.ts'
import { resultOf, watched } from './watched.ts'

const tracked = (handle, statics) => jobClass(handle, { tracked: true, ...statics })
const run = (Class) => resultOf(watched({ jobs: { Class } }).manager, new Class())
const failingStep = (job) => async (name) => {
  await job.step(name, () => raise('no card'))
}

test.for([
  ['without waiting for "a"', (job) => void job.step('a', () => raise('no card'))],
  ['without waiting for "a", "b"', (job) => ['a', 'b'].forEach(failingStep(job))],
  [
    'no card',
    (job) => job.step('a', () => raise('no card')) && job.step('b', () => 1).then(() => job.step('c', () => 1)),
  ],
  ['calls release() or defer()', (job) => job.step('ask', () => job.defer(30))],
  ['calls release() or defer()', (job) => job.step('ask', () => job.release(30))],
])("a job's mistake is refused, and its worker lives: %s (%#)", async ([message, handle]) => {
  await expect(run(tracked(handle))).rejects.toThrow(message)
})

test('a job that uses what only a workflow has is told so', async () => {
  class Naps extends Job {
    static tracked = true
    handle() {
      return this.sleep('nap', 60)
    }
  }
  await expect(run(Naps)).rejects.toThrow('this.sleep(), which only a workflow has. Extend Workflow')
  for (const work of [({ signal }) => signal, (context) => context.signal])
    await expect(run(tracked((job) => job.step('ask', work)))).rejects.toThrow('Use this.signal')
  await expect(run(tracked(({ data = {} }) => data.call()))).rejects.toThrow(/^data.call is not a function/)
})

test("a job's step may lose a race against any promise", async () => {
  const slow = async (job) => await job.step('slow', () => new Promise(() => {}))
  expect(await run(tracked((job) => Promise.race([slow(job), Promise.resolve('timer')])))).toBe('timer')
})

test.for([
  ['job', tracked],
  ['workflow', workflowClass],
])('a %s begins no step after fail()', async ([, classOf]) => {
  const ship = vi.fn()
  for (const decline of [(job) => job.fail('declined'), (job) => job.step('charge', () => job.fail('declined'))]) {
    const handle = async (job) => {
      await decline(job)
      await job.step('ship', ship)
    }
    await expect(run(classOf(handle))).rejects.toThrow('declined')
  }
  expect(ship).not.toHaveBeenCalled()
})

test('a step that calls fail() is not tried again or undone, and the steps before it are undone', async () => {
  const log = []
  const Order = workflowClass(async (flow) => {
    await flow.step('reserve', () => 1, { undo: () => log.push('release') })
    await flow.step('charge', () => log.push('charge') && flow.fail('declined'), {
      tries: 3,
      undo: () => log.push('refund'),
    })
  })
  await expect(run(Order)).rejects.toThrow('declined')
  expect(log).toEqual(['charge', 'release'])
})

test.for([
  ['is dropped if the job has used its signal', (job) => once(job.signal, 'abort'), 'answer 2'],
  ['is kept if it has not', (_job, hasTimedOut) => hasTimedOut, 'answer 1'],
])("the result of a job's step that outlives the timeout %s", async ([, outlive, expected]) => {
  const timedOut = Promise.withResolvers()
  const steps = []
  const handle = async (job) => {
    await Promise.allSettled(steps)
    const ask = async () => {
      if (job.attempt === 1) await outlive(job, timedOut.promise)
      return `answer ${job.attempt}`
    }
    return steps[steps.push(job.step('ask', ask)) - 1]
  }
  const Ask = tracked(handle, { timeout: 0.2, tries: 2, backoff: 0 })
  const { manager } = watched({ jobs: { Ask } })
  manager.on('job.retrying', timedOut.resolve)
  const { id } = await manager.dispatch(new Ask())
  await drain(manager)
  expect(await manager.result(id)).toBe(expected)
})

test.for([
  ['refunds', ['charge', 'refund'], (job, effect) => effect(job, 'refund')],
  ['fails to refund', ['charge', 'ship'], (job) => job.step('refund', () => raise('no bank')).catch(() => {})],
])('a job that %s in a catch never ships unpaid by a retry', async ([what, expected, onError]) => {
  const effects = []
  const effect = (job, name) => job.step(name, () => void effects.push(name))
  let isInStock = false
  const handle = async (job) => {
    await effect(job, 'charge')
    try {
      await job.step('ship', () => (isInStock ? void effects.push('ship') : raise('no stock')))
    } catch (error) {
      isInStock = true
      await onError(job, effect)
      throw error
    }
  }
  const Order = jobClass(handle, { tries: 2 })
  const { manager } = watched({ jobs: { Order } })
  const { id } = await manager.dispatch(new Order())
  await drain(manager)
  expect(effects).toEqual(expected)
  if (what !== 'refunds') return
  await expect(manager.failed.retry(id)).rejects.toThrow('resume')
  await manager.failed.retry(id, { resume: true })
  await drain(manager)
  expect(effects).toEqual(['charge', 'refund', 'ship'])
})
