import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { setImmediate, setTimeout } from 'node:timers/promises'
import {
  cache,
  chain,
  currentTenant,
  dispatch,
  log,
  memory,
  notify,
  publish,
  queue,
  RateLimited,
  withTenant,
} from 'quayside'
import { drain } from 'quayside/testing'
import { expect, test, vi } from 'vitest'
import { intercepted } from '../support/intercept.ts'
import { times } from '../support/times.ts'
import { jobClass, raise } from './app.ts'
import { workflowClass } from './suites/workflows.ts'
import { resultOf, watched } from './watched.ts'

const Child = jobClass(({ data }) => data ?? raise('no data'))
const run = (handle, config = {}) => {
  const Flow = workflowClass(handle)
  return resultOf(watched({ jobs: { Flow, Child }, ...config }).manager, new Flow())
}
const callEach = (flow) => async (id) => {
  await flow.call(id, new Child(id))
}
const step = (flow, name = 'step') => flow.step(name, () => name)

test.for([
  ['without waiting for "a", "b"', (flow) => ['a', 'b'].forEach(callEach(flow))],
  ['without waiting for "a", "b"', (flow) => void ['a', 'b'].map(callEach(flow))],
  ['without waiting for "a", "b"', (flow) => ['a', 'b'].forEach(callEach(flow)) ?? step(flow)],
  ['without waiting for "a"', (flow) => flow.call('a', new Child(1)) && step(flow)],
  ['without waiting for "a"', (flow) => flow.sleep('a', 60) && step(flow)],
  ['without waiting for "a"', (flow) => void Promise.all([flow.call('a', new Child(1))])],
  ['without waiting for "a"', (flow) => Promise.all([flow.call('a', new Child(1))]) && step(flow)],
  ['without waiting for "a"', (flow) => callEach(flow)('a') && step(flow)],
  ['without waiting for "a", "b"', async (flow) => (await ['a', 'b'].map(callEach(flow))) && step(flow)],
  ['without waiting for "a"', (flow) => ['a'].forEach(async (name) => void (await flow.sleep(name, 5)))],
  [
    'without waiting for "a"',
    async (flow) => {
      ;['a'].forEach(async (name) => (await step(flow, 'price')) && (await callEach(flow)(name)))
      for (const name of ['first', 'second']) await step(flow, name)
    },
  ],
  [
    'without waiting for "a"',
    async (flow) => {
      void (async () => await flow.sleep('a', 600))()
      await Array.fromAsync(await flow.callMany('many', [new Child(1)]))
      await step(flow)
    },
  ],
  ['no data', (flow) => flow.call('a', new Child()) && flow.sleep('later', 60)],
  ['Dispatch it in this.step(), or use this.call()', () => dispatch(new Child(1))],
  [
    'Dispatch it in this.step(), or use this.call()',
    () =>
      queue()
        .batch([new Child(1)])
        .dispatch(),
  ],
  ['calls notify() outside a step', () => notify('key')],
  ['are not an array', async (flow) => (await flow.callMany('a', [new Child(1)])).length],
  ['calls send() outside a step', (flow) => queue().send(flow.id, 1)],
  ['only as its own tenant', (flow) => withTenant('acme', () => flow.call('a', new Child(1)))],
  ['Put the transaction inside a step', (flow) => queue().transaction(() => step(flow))],
  ['has an undo', (flow) => flow.step('outer', () => flow.step('inner', () => 1, { undo() {} }))],
  ['calls release() or defer()', (flow) => flow.step('ask', () => flow.defer(30))],
  ['Did you mean "timeout"', (flow) => flow.waitFor('a', 'key', { timout: 3 })],
  ['did not return it', (flow) => void flow.continueAsNew(1)],
  ['Await "a" again', (flow) => Promise.all(['a', 'b'].map((name) => flow.receive(name, { timeout: 5 })))],
])('a mistake is refused: %s (%#)', async ([message, handle]) => {
  await expect(run(handle)).rejects.toThrow(message)
})

test.for([
  ['directly', (flow) => Promise.race([flow.call('a', new Child(1)), step(flow)])],
  ['in functions', (flow) => Promise.race([callEach(flow)('a'), (async () => await step(flow))()])],
  [
    'to one that had settled before',
    async (flow) => {
      const stop = step(flow).then((name) => name)
      await flow.sleep('pause', 60)
      return Promise.race([stop, flow.call('a', new Child(1))])
    },
  ],
  [
    'that forEach() prepared',
    (flow) => {
      const racers = [step(flow)]
      new Set(['a', 'b']).forEach((name) => void racers.push(flow.call(name, new Child(1))))
      return Promise.race(racers)
    },
  ],
  [
    'in functions that forEach() prepared',
    (flow) => {
      const racers = [step(flow)]
      new Set(['a', 'b']).forEach((name) => void racers.push(callEach(flow)(name)))
      return Promise.race(racers)
    },
  ],
  ['in the background', (flow) => (async () => void (await flow.sleep('a', 60)))().catch(() => {}) && step(flow)],
  ['to an error', (flow) => Promise.all([flow.sleep('a', 60), flow.call('b', new Child())]).catch(() => 'step')],
])('an operation that has lost a race %s is no mistake', async ([, handle]) => {
  expect(await run(handle)).toBe('step')
})

/** A real client has promises that nobody awaits, such as that of a socket which it keeps open. */
const withOpenSocket = () => ({
  connections: {
    main: intercepted(memory(), async (_call, pass) => {
      void new Promise(() => {})
      await setImmediate()
      return pass()
    }),
  },
})
const raceSleeps = (flow) => Promise.race([60, 600].map(async (seconds) => await flow.sleep(`${seconds} s`, seconds)))

test("a race that is won just after a callMany's results were read is no mistake", async () => {
  const handle = (flow) =>
    Promise.all([
      raceSleeps(flow),
      flow.callMany('many', [new Child(1)]).then((outcomes) => Array.fromAsync(outcomes, ({ value }) => value)),
    ])
  expect((await run(handle, withOpenSocket()))[1]).toEqual([1])
})

test.for([
  ['looked up a job', (flow) => queue().findJob(flow.id)],
  ['listed the failed jobs', () => queue().failed.list()],
])('a race in a workflow that has %s outside a step is no mistake', async ([, request]) => {
  const handle = async (flow) => {
    await request(flow)
    await raceSleeps(flow)
    return 'done'
  }
  expect(await run(handle, withOpenSocket())).toBe('done')
})

test.for([
  [() => `charge ${Date.now()}`, {}],
  [() => `charge ${new Date().toISOString()}`, {}],
  [() => `${Math.random()}`, {}],
  [() => `charge_${randomUUID().slice(0, 8)}`, {}],
  [() => `charge-${randomUUID()}`, { encrypted: true }],
])('a step whose name differs at each replay is refused before it runs again (%#)', async ([name, statics]) => {
  const charge = vi.fn(() => setTimeout(2))
  const handle = async (flow) => {
    await flow.step(name(), charge).catch(() => {})
    await flow.sleep('replay', 60)
  }
  const Flow = workflowClass(handle, statics)
  const { manager } = watched({ jobs: { Flow }, encryptionKeys: [Buffer.alloc(32).toString('base64')] })
  await expect(resultOf(manager, new Flow())).rejects.toThrow('differently at each replay')
  expect(charge).toHaveBeenCalledOnce()
})

test('a deploy may change the numbers in names, which costs the run one more replay', async () => {
  let version = 1
  const ran = []
  const handle = vi.fn(async (flow) => {
    for (let turn = 0; turn < 3; turn++) {
      await flow.step(`migrate ${version} ${turn}`, () => void ran.push(`${version}.${turn}`))
      await flow.sleep(`pause ${turn}`, 60)
    }
  })
  const Flow = workflowClass(handle)
  const { manager } = watched({ jobs: { Flow } })
  const { id } = await manager.dispatch(new Flow())
  await drain(manager, { seconds: 1 })
  version = 2
  await drain(manager)
  await manager.result(id)
  expect([ran, handle.mock.calls.length]).toEqual([['1.0', '2.0', '2.1', '2.2'], 5])
})

test('the search for a forgotten await changes neither the result nor the log, and stops short of the end', async () => {
  const atEnd = vi.fn()
  const Flow = workflowClass(async (flow) => {
    flow.data.seen.push('begun')
    log.info('Racing')
    atEnd(await Promise.race([callEach(flow)('a'), step(flow)]))
    return flow.data.seen
  })
  const { manager } = watched({ jobs: { Flow, Child } })
  const { id } = await manager.dispatch(new Flow({ seen: [] }))
  await drain(manager)
  expect([await manager.result(id), (await manager.logs(id)).length]).toEqual([['begun'], 1])
  expect(atEnd.mock.calls).toEqual([['step']])
})

test.for([
  ['dispatch', (Pay) => dispatch(new Pay(), { key: 'once' })],
  ['chain', (Pay) => chain([new Pay()], { key: 'once' })],
  ['send', (Pay) => queue().send(Pay, 'account', 1, { start: {}, messageId: 'once' })],
])('a keyed %s outside a step happens once, although the workflow outlives the key', async ([, effect]) => {
  const pay = vi.fn()
  const Pay = workflowClass((flow) => flow.step('pay', pay))
  const Flow = workflowClass(async (flow) => {
    const [first, again] = [await effect(Pay), await effect(Pay)]
    await flow.sleep('replay', 40 * 86_400)
    return [first.id === again.id, again.status]
  })
  expect(await resultOf(watched({ jobs: { Flow, Pay } }).manager, new Flow())).toEqual([true, 'duplicate'])
  expect(pay).toHaveBeenCalledOnce()
})

test('a child that is faked is recorded, and does not run', async () => {
  const Real = jobClass(() => raise('It ran.'))
  const Flow = workflowClass((flow) => flow.call('real', new Real()))
  const { manager } = watched({ jobs: { Flow, Real } })
  const fake = manager.fake({ only: [Real] })
  const { id } = await manager.dispatch(new Flow())
  await drain(manager)
  fake.restore()
  expect([fake.pushed().length, (await manager.findJob(id)).status]).toEqual([1, 'waiting'])
})

test('the code in a step sees the context that it was written in', async () => {
  const own = new AsyncLocalStorage()
  const look = (flow) => flow.step('look', () => [currentTenant(), own.getStore()])
  expect(await run((flow) => withTenant('acme', () => own.run('mine', () => look(flow))))).toEqual(['acme', 'mine'])
})

test.for([workflowClass, jobClass])('a step that returns an instance is not repeated (%#)', async (classOf) => {
  class Receipt {
    id = 'r-1'
  }
  let charges = 0
  const handle = (job) => job.step('charge', () => ++charges && new Receipt()).catch(() => 'declined')
  const Pays = classOf(handle, { tracked: true, tries: 3 })
  const { manager } = watched({ jobs: { Pays } })
  const { id } = await manager.dispatch(new Pays())
  await drain(manager)
  await expect(manager.result(id)).rejects.toThrow(/instance of Receipt.*plain JSON copy/)
  await manager.failed.retry(id)
  await drain(manager)
  expect([await manager.result(id), charges]).toEqual([{ id: 'r-1' }, 1])
})

test('a run that is too long fails, naming continueAsNew', async () => {
  const handle = (flow) => Promise.all(times(50_001, (n) => flow.step(`${n}`, () => {})))
  await expect(run(handle)).rejects.toThrow('"50000" is one more. Return this.continueAsNew')
})

test('the children of an encrypted workflow are encrypted, and so is the error of an encrypted child', async () => {
  const Tagged = jobClass(({ data }) => data, { tags: (data) => [data] })
  const Sealed = workflowClass((flow) => flow.call('a', new Tagged('SECRET')), { encrypted: true })
  const Fails = jobClass(() => raise('SECRET'), { encrypted: true })
  const Plain = workflowClass(
    (flow) => flow.call('a', new Fails()).catch(({ message }) => raise(`Quoting ${message}`)),
    { tries: 2 },
  )
  const lines = []
  const logger = Object.fromEntries(['info', 'warn', 'error'].map((level) => [level, (...line) => lines.push(line)]))
  const encryptionKeys = [Buffer.alloc(32).toString('base64')]
  const { manager, calls } = watched({ jobs: { Tagged, Sealed, Fails, Plain }, encryptionKeys, logger })
  expect(await resultOf(manager, new Sealed())).toBe('SECRET')
  await expect(resultOf(manager, new Plain())).rejects.toThrow('Quoting SECRET')
  expect(JSON.stringify([calls, lines])).not.toContain('SECRET')
  expect((await manager.listJobs({ tag: 'SECRET' })).items).toHaveLength(1)
})

test('an encrypted workflow that another producer started in the clear stores its steps sealed', async () => {
  let runs = 0
  const handle = async (flow) => [await flow.step('read', () => ++runs && 'SECRET'), await flow.sleep('replay', 60)]
  const Flow = workflowClass(handle)
  const { manager, calls } = watched({ jobs: { Flow }, encryptionKeys: [Buffer.alloc(32).toString('base64')] })
  const { id } = await manager.send(Flow, 'k', 'hello', { start: {} })
  Flow.encrypted = true
  await drain(manager)
  expect([await manager.result(id), runs]).toEqual([['SECRET', undefined], 1])
  expect(JSON.stringify(calls)).not.toContain('SECRET')
})

test('a job shares its limit with the same job called by an encrypted workflow', async () => {
  const Limited = jobClass(() => {})
  Limited.prototype.middleware = () => [new RateLimited(cache(), 'vendor', { max: 1, per: 60 })]
  const Sealed = workflowClass((flow) => flow.call('a', new Limited()), { encrypted: true })
  const { manager } = watched({ jobs: { Limited, Sealed }, encryptionKeys: [Buffer.alloc(32).toString('base64')] })
  await manager.dispatch(new Limited())
  const { id } = await manager.dispatch(new Sealed())
  await drain(manager, { seconds: 30 })
  expect((await manager.findJob(id)).status).toBe('waiting')
  await drain(manager)
  expect((await manager.findJob(id)).status).toBe('completed')
})

test("the replay of an encrypted workflow's child is encrypted too", async () => {
  const Sealed = workflowClass((flow) => flow.call('a', new Child('SECRET')), { encrypted: true })
  const { manager, calls } = watched({ jobs: { Child, Sealed }, encryptionKeys: [Buffer.alloc(32).toString('base64')] })
  await resultOf(manager, new Sealed())
  const { id } = await manager.replay((await manager.listJobs({ job: Child })).items[0].id)
  await drain(manager)
  expect(await manager.result(id)).toBe('SECRET')
  expect(JSON.stringify(calls)).not.toContain('SECRET')
})

test('an event that is published outside a step is not published again by each replay', async () => {
  const Flow = workflowClass(async (flow) => {
    for (const name of ['a', 'b', 'c']) {
      await publish('news', name)
      await flow.sleep(name, 1)
    }
    await flow.step('end', () => publish('news', 'end'))
  })
  const { manager } = watched({ jobs: { Flow } })
  await resultOf(manager, new Flow())
  const events = []
  for await (const { event } of manager.subscribe('news', { from: 'start' }))
    if (events.push(event) && event === 'end') break
  expect(events).toEqual(['a', 'b', 'c', 'end'])
})
