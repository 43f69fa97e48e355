import { Job, memory, withTenant } from 'quayside'
import { drain } from 'quayside/testing'
import { expect, test, vi } from 'vitest'
import { intercepted } from '../support/intercept.ts'
import { jobClass, raise } from './app.ts'
import { workflowClass } from './suites/workflows.ts'
import { resultOf, watched } from './watched.ts'

function logged(jobs) {
  const lines = { info: [], warn: [], error: [] }
  const logger = Object.fromEntries(Object.keys(lines).map((level) => [level, (line) => lines[level].push(line)]))
  return { lines, ...watched({ jobs, logger }) }
}

test('a cancel that finds no job warns of the likely cause, and one that comes too late does not', async () => {
  const Plain = jobClass()
  const { manager, lines } = logged({ Plain })
  const keyed = await withTenant('acme', () => manager.dispatch(new Plain(), { key: 'o-1' }))
  await drain(manager)
  expect([await manager.cancel(keyed.id), lines.warn]).toEqual([false, []])
  const { id } = await manager.dispatch(new Plain())
  expect([await manager.cancel(id), await manager.cancel(Plain, 'o-1')]).toEqual([false, false])
  expect(lines.warn).toEqual([expect.stringContaining('static tracked'), expect.stringContaining('withTenant()')])
})

test("a notification without the waiting run's tenant is refused if its key names the run, and else reported", async () => {
  const Asks = workflowClass(
    async (flow) => (await flow.waitFor('a', flow.data ?? `ok:${flow.runId}`, { timeout: 60 }))?.data,
  )
  const { manager, lines } = logged({ Asks })
  const [named, other] = await withTenant('acme', () => manager.dispatchMany([new Asks(), new Asks('order:1')]))
  await drain(manager, { seconds: 1 })
  await expect(manager.notify(`ok:${named.id}`, 'lost')).rejects.toThrow('as the tenant "acme"')
  expect(await withTenant('other', () => manager.notify(`ok:${named.id}`, 'foreign'))).toBe(true)
  expect(await manager.notify(`unrelated:${named.id}`)).toBe(true)
  await withTenant('acme', () => manager.notify(`ok:${named.id}`, 'heard'))
  await manager.notify('order:1', 'lost')
  await drain(manager)
  expect([await manager.result(named.id), await manager.result(other.id)]).toEqual(['heard', undefined])
  expect(lines.warn).toEqual([expect.stringContaining('the notification had none')])
})

test('the result of a job whose record has expired says so', async () => {
  const Tracked = jobClass(undefined, { tracked: true })
  const { manager } = watched({ jobs: { Tracked } })
  const { id } = await manager.dispatch(new Tracked())
  await manager.dispatch(new Tracked(), { delay: 31 * 86_400 })
  await drain(manager)
  await expect(manager.result(id)).rejects.toThrow('its record has expired')
  await expect(manager.replay(id)).rejects.toThrow('its record has expired')
})

test("another queue's dispatch option is answered with ours", async () => {
  const Plain = jobClass()
  const { manager } = watched({ jobs: { Plain } })
  await expect(manager.dispatch(new Plain(), { tenant: 'acme' })).rejects.toThrow('inside withTenant()')
  await expect(manager.dispatch(new Plain(), { idempotencyKey: 'o-1' })).rejects.toThrow('Use "key"')
})

test('arguments in the wrong place are refused by name', async () => {
  const Plain = jobClass()
  const { manager } = watched({ jobs: { Plain } })
  expect(() => new Plain({}, { delay: 60 })).toThrow('(data), { delay })')
  expect(new Plain(1, { queue: 'mine', mailer: {} }).data).toBe(1)
  expect(() => withTenant('acme', Promise.resolve())).toThrow('withTenant() must be a function')
  await expect(manager.dispatch(Plain, { orderId: 1 })).rejects.toThrow('is a class')
  await expect(manager.chain(new Plain(), new Plain())).rejects.toThrow('an array of jobs')
  await expect(manager.result(Plain, 'key')).rejects.toThrow('findJob(Class, key)')
})

test('a handle() that cannot do what it says is refused', async () => {
  class Streams extends Job {
    async *handle() {}
  }
  class Charges extends Job {
    handle() {
      return `${this.runId}:charge`
    }
  }
  class Numbered extends Job {
    static tracked = true
    handle() {
      this.runId = 7
      return this.runId
    }
  }
  const Takes = jobClass(undefined, { tracked: true }, { handle: (data) => data.orderId })
  const { manager } = watched({ jobs: { Streams, Charges, Numbered, Takes } })
  await expect(manager.dispatch(new Streams())).rejects.toThrow('is a generator')
  await expect(manager.dispatch(new Charges())).rejects.toThrow('Use this.id')
  await expect(resultOf(manager, new Takes({ orderId: 1 }))).rejects.toThrow('Read this.data')
  expect(await resultOf(manager, new Numbered())).toBe(7)
})

test('a batch that is awaited but not dispatched is warned of', async () => {
  const Plain = jobClass()
  const { manager, lines } = logged({ Plain })
  await (await manager.batch([new Plain()])).dispatch()
  await new Promise(setImmediate)
  expect(lines.warn).toEqual([])
  await manager.batch([new Plain()])
  await new Promise(setImmediate)
  expect(lines.warn).toEqual([expect.stringContaining('its dispatch()')])
})

test('a held notification does not wait for ever on a pool that its transaction has used up', async ({
  onTestFinished,
}) => {
  const committed = Promise.withResolvers()
  const main = intercepted(memory(), (_call, pass) => committed.promise.then(() => pass()))
  const { manager } = watched({ connections: { main } })
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
  onTestFinished(() => vi.useRealTimers())
  const first = manager.transaction(() => manager.notify('key').finally(committed.resolve))
  await vi.waitUntil(() => vi.getTimerCount() > 0)
  await vi.advanceTimersByTimeAsync(2000)
  expect([await first, await manager.notify('key')]).toEqual([true, false])
})

test('the log tells of each undo', async () => {
  const Pay = workflowClass(async (flow) => {
    for (const name of ['reserve', 'charge']) await flow.step(name, () => 1, { undo() {} })
    raise('no stock')
  })
  const { manager, lines } = logged({ Pay })
  await expect(resultOf(manager, new Pay())).rejects.toThrow('no stock')
  expect(lines.info.filter((line) => line.includes('undid'))).toEqual([
    'Pay undid the step "charge"',
    'Pay undid the step "reserve"',
  ])
})

test('an operation that succeeded without ever being awaited is warned of, and one that is awaited late is not', async () => {
  const Flow = workflowClass(async (flow) => {
    flow.sleep('cool off', 60)
    const early = flow.step('early', () => 1)
    await flow.sleep('long', 600)
    await early
  })
  const { manager, lines } = logged({ Flow })
  await resultOf(manager, new Flow())
  expect(lines.warn).toEqual([expect.stringContaining('never awaited "cool off", so')])
})
