import {
  cache,
  currentTenant,
  NonRetryableError,
  queue,
  RateLimited,
  Skip,
  WithoutOverlapping,
  withTenant,
} from 'quayside'
import { drain, runJob } from 'quayside/testing'
import { describe, expect, test } from 'vitest'
import { engineOf } from '../../src/runtime/engine.ts'
import { times } from '../support/times.ts'
import { jobClass, raise } from './app.ts'
import { workflowClass } from './suites/workflows.ts'
import { resultOf, watched } from './watched.ts'

const DAY = 86_400

function rentals() {
  const effects = []
  const rent = (flow, name, options = {}) =>
    flow.step(name, () => effects.push(name) && { name }, {
      undo: (got) => effects.push(`undo ${got.name}`),
      ...options,
    })
  return { effects, rent }
}

describe('undos', () => {
  let hasRented = false

  test('run newest first when a workflow fails for good, before failed() and before its lock is freed', async () => {
    const { effects, rent } = rentals()
    const handle = async (flow) => {
      ;(await rent(flow, 'a')).name = 'changed'
      await flow.sleep('pause', DAY)
      await rent(flow, 'b')
      await flow.step('ship', () => effects.push('ship') && raise('down'))
    }
    const middleware = () => [new WithoutOverlapping(cache(), 'k')]
    const Order = workflowClass(handle, { tries: 2 }, { middleware, failed: ({ message }) => effects.push(message) })
    const Next = jobClass(() => effects.push('next'), {}, { middleware })
    const { manager } = watched({ jobs: { Order, Next } })
    const { id } = await manager.dispatch(new Order())
    await manager.dispatch(new Next(), { delay: 60 })
    await drain(manager)
    expect(effects).toEqual(['a', 'b', 'ship', 'ship', 'undo b', 'undo a', 'down', 'next'])
    await expect(manager.failed.retry(id, { resume: true })).rejects.toThrow('Use replay')
    const { status, steps } = await manager.findJob(id)
    expect([status, steps.filter(({ kind }) => kind === 'undo').map(({ name }) => name)]).toEqual([
      'failed',
      ['b', 'a'],
    ])
  })

  test.for(['sleep', 'backoff'])(
    'run at once when a workflow is cancelled in a %s, and no catch does',
    async (wait) => {
      const { effects, rent } = rentals()
      let isCancelled = false
      const handle = async (flow) => {
        await withTenant('acme', () => flow.step('as', () => {}, { undo: () => effects.push(currentTenant()) }))
        await rent(flow, 'machine')
        await (wait === 'sleep' ? flow.sleep('month', 30 * DAY).finally(() => effects.push('finally')) : raise('down'))
      }
      const Rents = workflowClass(
        handle,
        { tries: 2, backoff: 30 * DAY },
        { middleware: () => [new Skip(isCancelled)] },
      )
      const { manager } = watched({ jobs: { Rents } })
      const { id } = await manager.dispatch(new Rents())
      await drain(manager, { seconds: 1 })
      isCancelled = await manager.cancel(id)
      expect([isCancelled, await manager.cancel(id), (await manager.findJob(id)).undoing]).toEqual([
        true,
        false,
        'cancelled',
      ])
      await drain(manager, { seconds: 1 })
      expect((await manager.findJob(id)).status).toBe('cancelled')
      await drain(manager)
      expect(effects).toEqual(['machine', 'undo machine', 'acme'])
    },
  )

  test("have their step's tries, and one that fails for good leaves a failed job", async () => {
    const { effects, rent } = rentals()
    const Rents = workflowClass(async (flow) => {
      await rent(flow, 'a')
      await rent(flow, 'b', { tries: 3, undo: () => effects.push('undo b') && raise('stuck') })
      flow.fail('no')
    })
    const { manager } = watched({ jobs: { Rents } })
    await expect(resultOf(manager, new Rents())).rejects.toThrow('no')
    expect(effects).toEqual(['a', 'b', 'undo b', 'undo b', 'undo b', 'undo a'])
    const undo = (await manager.failed.list()).items.find(({ job }) => job === 'Rents (undo)')
    expect(undo.error).toMatchObject({ message: expect.stringContaining('"b"'), cause: { message: 'stuck' } })
    await expect(manager.failed.retry(undo.id)).rejects.toThrow('Undo that step yourself')
  })

  test.for([
    ['its retryFor has passed', { retryFor: 5, tries: 3, backoff: 1 }, {}, () => raise('down')],
    ['its middleware throws', {}, { middleware: () => (hasRented && raise('down')) || [] }, () => {}],
    ['it has caught a refusal', {}, {}, (flow) => flow.fail('down')],
  ])('run although %s', async ([, statics, methods, last]) => {
    const { effects, rent } = rentals()
    hasRented = false
    const handle = async (flow) => {
      await flow.call('bad', new Unstorable(() => {})).catch(() => {})
      hasRented = Boolean(await rent(flow, 'a'))
      await flow.sleep('pause', 60)
      await flow.step('slow', () => engineOf(manager).clock.advance(10_000))
      await last(flow)
    }
    const Unstorable = jobClass()
    const Rents = workflowClass(handle, statics, methods)
    const { manager } = watched({ jobs: { Rents, Unstorable } })
    await expect(resultOf(manager, new Rents())).rejects.toThrow('down')
    expect([effects, (await manager.failed.list()).items.length]).toEqual([['a', 'undo a'], 1])
  })

  test('run under runJob too', async () => {
    const { effects, rent } = rentals()
    const Rents = workflowClass(
      async (flow) => (await rent(flow, 'a')) && raise('down'),
      {},
      { failed: () => effects.push('failed') },
    )
    watched({})
    await runJob(new Rents())
    expect(effects).toEqual(['a', 'undo a', 'failed'])
  })

  test('that a deploy has removed are reported', async () => {
    let hasStep = true
    const { rent } = rentals()
    const Rents = workflowClass(async (flow) => [hasStep && (await rent(flow, 'a')), await flow.sleep('day', DAY)])
    const { manager } = watched({ jobs: { Rents } })
    const { id } = await manager.dispatch(new Rents())
    await drain(manager, { seconds: 1 })
    hasStep = false
    await manager.cancel(id)
    await drain(manager)
    expect((await manager.failed.list()).items).toMatchObject([
      { error: { message: expect.stringContaining('"a" was not undone') } },
    ])
  })

  test('do not run for a step that failed, so that workflow can be retried', async () => {
    let isDown = true
    const undone = []
    const Rents = workflowClass((flow) =>
      flow.step('a', () => isDown && raise('down'), { undo: () => undone.push('a') }),
    )
    const { manager } = watched({ jobs: { Rents } })
    const { id } = await manager.dispatch(new Rents())
    await drain(manager)
    isDown = false
    await manager.failed.retry(id)
    await drain(manager)
    expect([(await manager.findJob(id)).status, undone]).toEqual(['completed', []])
  })

  test('of a child run when its workflow is cancelled', async () => {
    const { effects, rent } = rentals()
    const Child = workflowClass(async (flow) => [await rent(flow, flow.data), await flow.sleep('month', 30 * DAY)])
    const Parent = workflowClass((flow) =>
      Promise.all([flow.call('a', new Child('a')), flow.callMany('b', [new Child('b')])]),
    )
    const { manager } = watched({ jobs: { Parent, Child } })
    const { id } = await manager.dispatch(new Parent())
    await drain(manager, { seconds: 1 })
    await manager.cancel(id)
    await drain(manager, { seconds: 1 })
    expect(effects.sort()).toEqual(['a', 'b', 'undo a', 'undo b'])
  })
})

describe('a workflow that refunds in a catch', () => {
  function order(how, statics = {}) {
    const effects = []
    const ship = () => (effects.includes('refund') ? effects.push('ship') : raise('shipping is down'))
    const Ship = jobClass(ship)
    const chargeAndShip = async (flow) => {
      await flow.step('charge', () => effects.push('charge'))
      try {
        await (how === 'child' ? flow.call('ship', new Ship()) : flow.step('ship', ship))
      } catch (error) {
        await flow.step('refund', () => effects.push('refund'))
        throw error
      }
    }
    const Order = workflowClass(
      (flow) =>
        how === 'inner step' ? flow.step('all', () => chargeAndShip(flow), { tries: 2 }) : chargeAndShip(flow),
      statics,
    )
    const Parent = workflowClass((flow) => flow.call('order', new Order()), { tries: 2 })
    return { effects, Order, Parent, ...watched({ jobs: { Order, Ship, Parent } }) }
  }

  test.for(['step', 'child', 'inner step'])('never ships unpaid by a retry, when shipping is a %s', async (how) => {
    const { manager, effects, Order } = order(how, { tries: 3 })
    await expect(resultOf(manager, new Order())).rejects.toThrow(/shipping is down.*not retried/)
    const { items } = await manager.failed.list()
    expect(items).toHaveLength(how === 'child' ? 2 : 1)
    for (const { id } of items) await expect(manager.failed.retry(id)).rejects.toThrow(/replay.*resume/)
    await drain(manager)
    expect(effects).toEqual(['charge', 'refund'])

    await manager.failed.retry(items.find(({ job }) => job === 'Order').id, { resume: true })
    await drain(manager)
    expect(effects).toEqual(['charge', 'refund', 'ship'])
  })

  test.for([
    ['for an earlier member', (flow, _, n) => flow.step(`refund ${n}`, () => {})],
    ['by a dispatch with a key', (flow, Refund) => queue().dispatch(new Refund(), { key: flow.runId })],
  ])('is not retried if it did so %s', async ([, refund]) => {
    let tries = 0
    const Ship = jobClass(() => ++tries && raise('down'))
    const Refund = jobClass()
    const handle = async (flow) => {
      let n = 0
      for await (const { reason } of await flow.callMany('ship', [new Ship(), new Ship()])) {
        if (n++ > 0) throw reason
        await refund(flow, Refund, n)
      }
    }
    const Order = workflowClass(handle, { tries: 2 })
    await expect(resultOf(watched({ jobs: { Order, Ship, Refund } }).manager, new Order())).rejects.toThrow(
      'not retried',
    )
    expect(tries).toBe(2)
  })

  test('is not resumed by a retry of its parent', async () => {
    const { manager, effects, Parent } = order('step')
    await expect(resultOf(manager, new Parent())).rejects.toThrow('shipping is down')
    expect(effects).toEqual(['charge', 'refund'])
  })
})

describe('a cancel', () => {
  function fanOut(call) {
    const state = { ran: 0, id: undefined }
    const Leaf = jobClass(async () => ++state.ran === 20 && (await watcher.manager.cancel(state.id)))
    const Middle = workflowClass((flow) =>
      flow.callMany(
        'all',
        times(200, () => new Leaf()),
      ),
    )
    const Top = workflowClass((flow) => call(flow, new Middle(), () => new Leaf()))
    const watcher = watched({ jobs: { Top, Middle, Leaf } })
    return { state, Top, manager: watcher.manager }
  }

  test.for([
    ['members', (flow, _, leaf) => flow.callMany('all', times(200, leaf))],
    ['calls', (flow, _, leaf) => Promise.all(times(200, (n) => flow.call(`call ${n}`, leaf())))],
    ["a member's members", (flow, middle) => flow.callMany('middle', [middle])],
  ])('stops the %s that wait in front of its message', async ([, call]) => {
    const { manager, state, Top } = fanOut(call)
    state.id = (await manager.dispatch(new Top())).id
    await drain(manager)
    expect(state.ran).toBe(20)
  })

  test('stops the members of a callMany that has lost a race', async () => {
    let ran = 0
    const Leaf = jobClass(() => ran++, { queue: 'slow' })
    const Races = workflowClass((flow) =>
      Promise.race([
        flow.callMany(
          'all',
          times(50, () => new Leaf()),
        ),
        flow.sleep('deadline', 60),
      ]),
    )
    const { manager } = watched({ jobs: { Races, Leaf } })
    await manager.pause('slow')
    await resultOf(manager, new Races())
    await manager.resume('slow')
    await drain(manager)
    expect(ran).toBe(0)
  })

  test.for([
    ['its own, after other I/O', (Flow) => new Flow()],
    ["its parent's", (Flow, Parent) => new Parent(Flow.name)],
  ])('starts no further step: %s', async ([, make]) => {
    const ran = []
    let id = ''
    const handle = async (job) => {
      await job.step('first', () => ran.push('first'))
      await manager.cancel(id)
      await job.step('second', () => ran.push('second'))
    }
    const classes = { Flow: workflowClass(handle), Plain: jobClass(handle, { tracked: true }) }
    const Parent = workflowClass((flow) => flow.callMany('all', [new classes[flow.data]()]))
    const { manager } = watched({ jobs: { ...classes, Parent } })
    for (const [name, Class] of Object.entries(classes)) {
      Object.defineProperty(Class, 'name', { value: name })
      id = (await manager.dispatch(make(Class, Parent))).id
      await drain(manager)
    }
    expect(ran).toEqual(['first', 'first'])
  })
})

test('past maxFailures the other members are cancelled, and a retry runs all that did not succeed', async () => {
  let isDown = true
  const ran = []
  const Member = jobClass(({ data }) => ran.push(data) && isDown && data >= 5 && raise(`member ${data}`))
  const Many = workflowClass(async (flow) => {
    const outcomes = await flow.callMany(
      'all',
      times(300, (n) => new Member(n)),
      { maxFailures: 2 },
    )
    return (await Array.fromAsync(outcomes)).filter(({ status }) => status === 'fulfilled').length
  })
  const { manager } = watched({ jobs: { Many, Member } })
  const { id } = await manager.dispatch(new Many())
  await drain(manager)
  await expect(manager.result(id)).rejects.toMatchObject({
    name: 'TooManyFailuresError',
    cause: { message: 'member 5' },
  })
  expect(ran.splice(0)).toEqual(times(8, (n) => n))
  isDown = false
  await manager.failed.retry(id)
  await drain(manager)
  expect([await manager.result(id), ran.length]).toEqual([300, 295])
})

describe("a step's timeout", () => {
  const hang = ({ signal }) => new Promise((_, reject) => (signal.onabort = () => reject(new Error('aborted'))))

  test("spends one try, aborts that try's signals, and is thrown into the code after the last", async () => {
    const signals = []
    const Hangs = workflowClass(
      async (flow) => {
        const work = (context) => (signals.push([context.signal, flow.signal]) === 1 ? hang(context) : 'second')
        return [
          await flow.step('once', work, { tries: 3, backoff: 0 }),
          await flow.step('always', hang, { tries: 2, backoff: 0, timeout: 0.01 }).catch(({ name }) => name),
          flow.signal.aborted,
        ]
      },
      { timeout: 0.5 },
    )
    const { manager } = watched({ jobs: { Hangs } })
    const { id } = await manager.dispatch(new Hangs())
    await drain(manager)
    expect(await manager.result(id)).toEqual(['second', 'TimeoutError', false])
    expect(signals.map((pair) => pair.map(({ aborted }) => aborted))).toEqual([
      [true, true],
      [false, false],
    ])
    expect((await manager.findJob(id)).steps).toMatchObject([
      { name: 'once', status: 'completed', tries: [{ error: { name: 'TimeoutError' } }, {}] },
      { name: 'always', status: 'timed out' },
    ])
  })

  test("may be longer than the workflow's", async () => {
    const slowly = () => new Promise((resolve) => setTimeout(resolve, 700, 'done'))
    const Slow = workflowClass((flow) => flow.step('slow', slowly, { timeout: 60 }), { timeout: 0.5 })
    expect(await resultOf(watched({ jobs: { Slow } }).manager, new Slow())).toBe('done')
  })
})

test("an error keeps its class's name and its plain fields, wherever it is seen", async () => {
  class CardDeclined extends NonRetryableError {
    status = 402
    response = { body: 'large' }
  }
  const decline = () => Promise.reject(new CardDeclined('declined'))
  const seen = []
  const Child = jobClass(decline)
  const Pays = workflowClass(async (flow) => {
    await flow.call('child', new Child()).catch((error) => seen.push(error))
    await flow.step('pay', decline)
  })
  const { manager } = watched({ jobs: { Pays, Child } })
  const { id } = await manager.dispatch(new Pays())
  await drain(manager)
  const { error, steps } = await manager.findJob(id)
  seen.push(error, steps[1].error, await manager.result(id).catch((it) => it), (await manager.failed.find(id)).error)
  expect(seen.map(({ name, status, response }) => [name, status, response])).toEqual(
    times(5, () => ['CardDeclined', 402, undefined]),
  )
})

test.for([
  ['is skipped by its middleware', (effects) => new Skip(() => effects.length > 0)],
  ['outlasts its retryFor in a line', () => new RateLimited(cache(), 'hourly', { max: 1, per: 3600 })],
])('a workflow that has begun and %s is undone', async ([, middlewareOf]) => {
  const { effects, rent } = rentals()
  const handle = (flow) => rent(flow, 'a').then(() => flow.sleep('pause', 10))
  const Flow = workflowClass(handle, { retryFor: 60 }, { middleware: () => [middlewareOf(effects)] })
  const { manager } = watched({ jobs: { Flow } })
  await manager.dispatch(new Flow())
  await drain(manager)
  expect(effects).toEqual(['a', 'undo a'])
})

test('the failed undo of an encrypted workflow says that it is encrypted', async () => {
  const handle = (flow) => flow.step('a', () => 1, { undo: () => raise('secret') }).then(() => raise('no luck'))
  const Flow = workflowClass(handle, { encrypted: true })
  const { manager } = watched({ jobs: { Flow }, encryptionKeys: [Buffer.alloc(32).toString('base64')] })
  await manager.dispatch(new Flow())
  await drain(manager)
  expect((await manager.failed.list()).items.map(({ encrypted }) => encrypted)).toEqual([true, true])
})

test.for([
  ['has been undone', (flow, call) => flow.step('charge', () => 1, { undo() {} }).then(call), false],
  [
    'has refunded',
    (flow, call) => call().catch((error) => flow.step('refund', () => 1).then(() => Promise.reject(error))),
    false,
  ],
  ['has only failed', (_flow, call) => call(), true],
])('the retry of a grandchild whose top workflow %s', async ([, handle, isAllowed]) => {
  const Ship = jobClass(() => raise('no stock'))
  const Fulfil = workflowClass((flow) => flow.call('ship', new Ship()))
  const Order = workflowClass((flow) => handle(flow, () => flow.call('fulfil', new Fulfil())))
  const { manager } = watched({ jobs: { Ship, Fulfil, Order } })
  await manager.dispatch(new Order())
  await drain(manager)
  const { id } = (await manager.failed.list()).items.find(({ job }) => job === 'Ship')
  expect(await manager.failed.retry(id).catch(({ message }) => !message.includes('resume'))).toBe(isAllowed)
})

test('no child of a waiting member starts once its batch is cancelled, and the member is undone', async () => {
  const { effects, rent } = rentals()
  const Child = jobClass(() => effects.push('child'), { queue: 'slow' })
  const Member = workflowClass((flow) =>
    rent(flow, 'a').then(() =>
      flow.callMany(
        'all',
        times(3, () => new Child()),
      ),
    ),
  )
  const { manager } = watched({ jobs: { Child, Member } })
  await manager.pause('slow')
  const batch = await manager.batch([new Member()]).dispatch()
  await drain(manager, { seconds: 5 })
  await batch.cancel()
  await manager.resume('slow')
  await drain(manager)
  expect([effects, (await batch.fresh()).finished]).toEqual([['a', 'undo a'], true])
})

test("a child that waits after a retry by hand answers its parent's retry, without being asked each minute", async () => {
  let isInStock = false
  const Ship = workflowClass(async (flow) => {
    await flow.step('pack', () => isInStock || raise('no stock'))
    await flow.sleep('travel', 20 * DAY)
    return 'shipped'
  })
  const Order = workflowClass((flow) => flow.call('ship', new Ship()))
  const { manager, calls } = watched({ jobs: { Ship, Order } })
  const { id } = await manager.dispatch(new Order())
  await drain(manager)
  isInStock = true
  await manager.failed.retry((await manager.failed.list()).items.find(({ job }) => job === 'Ship').id)
  await drain(manager, { seconds: 1 })
  await manager.failed.retry(id)
  calls.length = 0
  await drain(manager)
  expect(await manager.result(id)).toBe('shipped')
  expect(calls.filter(({ name }) => name === 'transport.settle').length).toBeLessThan(10)
})
