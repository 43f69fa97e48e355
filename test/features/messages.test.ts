import { configureQueue, queue, sync } from 'quayside'
import { drain, runJob } from 'quayside/testing'
import { expect, test } from 'vitest'
import { times } from '../support/times.ts'
import { jobClass, raise } from './app.ts'
import { chatClass } from './suites/conversations.ts'
import { workflowClass } from './suites/workflows.ts'
import { watched } from './watched.ts'

const DAY = 86_400
const Chat = chatClass()
const START = { start: [] }

test('each receive has its own timeout, and a message after it stays for the next', async () => {
  const Hears = workflowClass(async (flow) => {
    const heard = []
    for (const timeout of [3600, 60, 7200, new Date(Date.now() + DAY * 1000)])
      heard.push((await flow.receive(`turn ${heard.length}`, { timeout }))?.data)
    return heard
  })
  const { manager } = watched({ jobs: { Hears } })
  const { id } = await manager.send(Hears, 'k', 'first', START)
  await drain(manager, { seconds: 61 })
  await manager.pause('default')
  await drain(manager, { seconds: 7300 })
  await manager.send(id, 'late')
  await manager.resume('default')
  await drain(manager, { seconds: 1 })
  expect(await manager.result(id, { timeout: 0 })).toEqual(['first', undefined, undefined, 'late'])
  expect((await manager.findJob(id)).steps.map(({ status }) => status)).toEqual([
    'completed',
    'timed out',
    'timed out',
    'completed',
  ])
})

test('a conversation times out a day after its last message, and leaves no timer', async () => {
  const { manager } = watched({ jobs: { Chat } })
  const { id } = await manager.send(Chat, 'k', 0, START)
  for (const n of [1, 2, 3, 4]) {
    await drain(manager, { seconds: 0.9 * DAY })
    await manager.send(id, n)
  }
  await drain(manager, { seconds: DAY + 1 })
  expect(await manager.result(id, { timeout: 0 })).toEqual([0, 1, 2, 3, 4])
  expect(await manager.size()).toEqual({ ready: 0, delayed: 0, reserved: 0 })
})

test('a continuation keeps the id, key and tags, has a new runId, and ends what was pending', async () => {
  const ran = []
  const Child = jobClass(({ data }) => ran.push(data), { queue: 'slow' })
  const handle = async (flow) => {
    await flow.step('note', () => ran.push(flow.runId), { undo: () => ran.push('undo') })
    if (flow.data.run === 2) return flow.call('child', new Child('last'))
    await Promise.race([flow.call('child', new Child('loser')), flow.sleep('pause', 1)])
    return flow.continueAsNew({ run: flow.data.run + 1, large: 'x'.repeat(2000) })
  }
  const Loop = workflowClass(handle, { tags: ['loop'] })
  const { manager } = watched({ jobs: { Loop, Child } })
  await manager.pause('slow')
  const { id } = await manager.dispatch(new Loop({ run: 0 }), { key: 'k' })
  await drain(manager)
  await manager.resume('slow')
  await drain(manager)
  expect([ran[0], new Set(ran).size, ran.slice(3)]).toEqual([id, 4, ['last']])
  expect(await manager.findJob(Loop, 'k')).toMatchObject({
    id,
    runId: ran[2],
    tags: ['loop'],
    status: 'completed',
    data: { run: 2 },
  })
})

test('a message id is a duplicate across the runs of one key', async () => {
  const { manager } = watched({ jobs: { Chat } })
  const first = await manager.send(Chat, 'k', 'bye', { ...START, messageId: 'm' })
  await drain(manager)
  expect(await manager.send(Chat, 'k', 'bye', { ...START, messageId: 'm' })).toEqual({
    id: first.id,
    status: 'duplicate',
  })
  const second = await manager.send(Chat, 'k', 'hello', START)
  expect(await manager.send(second.id, 'bye', { messageId: 'm' })).toMatchObject({ status: 'duplicate' })
  await drain(manager)
  expect([second.status, await manager.result(first.id), await manager.result(second.id)]).toEqual([
    'started',
    [],
    ['hello'],
  ])
})

test('a failed run takes no message until it is retried, and keeps those that it has', async () => {
  let isDown = true
  const Fails = workflowClass(async (flow) => {
    await flow.step('connect', () => isDown && raise('down'))
    return (await flow.receive('first', { timeout: 5 })).data
  })
  const { manager } = watched({ jobs: { Fails } })
  const { id } = await manager.send(Fails, 'k', 'kept', START)
  await drain(manager)
  await expect(manager.send(Fails, 'k', 'no', START)).rejects.toMatchObject({
    name: 'EndedError',
    message: expect.stringContaining('Retry it'),
  })
  isDown = false
  await manager.failed.retry(id)
  await drain(manager)
  expect(await manager.findJob(id)).toMatchObject({ result: 'kept', unread: [] })
})

test('a cancelled run lists its messages, and one that is sent while it is undone starts the next', async () => {
  const Rents = workflowClass(async (flow) => {
    await flow.step('rent', () => {}, { undo() {} })
    await flow.sleep('boot', 60)
    return (await flow.receive('first', { timeout: 5 })).data
  })
  const { manager } = watched({ jobs: { Rents } })
  const { id } = await manager.send(Rents, 'k', 'before', START)
  await drain(manager, { seconds: 1 })
  await manager.cancel(id)
  await expect(manager.send(id, 'no')).rejects.toMatchObject({ name: 'EndedError' })
  await manager.send(Rents, 'k', 'after', START)
  await drain(manager)
  expect(await manager.findJob(id)).toMatchObject({ status: 'cancelled', unread: [{ data: 'before' }] })
  expect(await manager.findJob(Rents, 'k')).toMatchObject({ result: 'after' })
})

test('a message that a cancel overtakes is listed', async () => {
  const Rents = workflowClass(async (flow) => {
    await flow.step('rent', () => {}, { undo() {} })
    await flow.receive('first', { timeout: DAY })
  })
  const { manager } = watched({ jobs: { Rents } })
  const { id } = await manager.dispatch(new Rents())
  await drain(manager, { seconds: 1 })
  await manager.send(id, 'hello')
  await manager.cancel(id)
  await drain(manager)
  expect(await manager.findJob(id)).toMatchObject({ status: 'cancelled', unread: [{ data: 'hello' }] })
})

test.for([
  ['never receives', () => {}],
  ['receives too late', (flow) => Promise.race([flow.sleep('past', 0), flow.receive('first', { timeout: 5 })])],
])('a run that %s does not start another', async ([, handle]) => {
  const Deaf = workflowClass(handle)
  const { manager } = watched({ jobs: { Deaf } })
  const { id } = await manager.send(Deaf, 'k', 'hello', START)
  await drain(manager)
  expect(await manager.findJob(Deaf, 'k')).toMatchObject({ id, unread: [{ data: 'hello' }] })
})

test('a send waits for the commit, and is dropped by a rollback', async () => {
  const { manager } = watched({ jobs: { Chat } })
  await manager
    .transaction(async () => (await manager.send(Chat, 'k', 'dropped', START)) && raise('rollback'))
    .catch(() => {})
  expect(await manager.transaction(() => manager.send(Chat, 'k', 'kept', START))).toMatchObject({ status: 'held' })
  await drain(manager)
  expect(await manager.findJob(Chat, 'k')).toMatchObject({ result: ['kept'] })
})

test('what cannot be sent is refused', async () => {
  const Plain = jobClass(undefined, { tracked: true })
  const { manager } = watched({ jobs: { Chat, Plain } })
  const { id } = await manager.dispatch(new Plain())
  await expect(manager.send(id, 1)).rejects.toThrow('is not a workflow')
  await expect(manager.send(id, 1, START)).rejects.toThrow('needs a class and a key')
  await expect(manager.send(Chat, 'k', 1)).rejects.toMatchObject({ name: 'EndedError' })
  await expect(manager.send(Chat, 'k', 'é'.repeat(200_000), START)).rejects.toThrow('256 KiB')
})

test('the fake records messages, runJob takes some, and sync runs a started workflow', async () => {
  const { manager } = watched({})
  const seen = []
  const Echo = workflowClass(async (flow) => seen.push((await flow.receive('first', { timeout: DAY })).data))
  const fake = manager.fake()
  await manager.send(Echo, 'k', 'faked', START)
  expect(fake.assertSent(Echo)).toMatchObject({ key: 'k', data: 'faked' })
  expect(() => fake.assertSent(Echo, ({ data }) => data === 'other')).toThrow('Expected a message')
  fake.restore()
  expect((await runJob(new Echo())).kind).toBe('deferred')
  await runJob(new Echo(), { messages: ['given'] })
  configureQueue({ logger: false, connections: { inline: sync() } })
  await queue().send(Echo, 'k', 'inline', START)
  expect(seen).toEqual(['given', 'inline'])
})

test('messages that are sent together keep the order of the calls', async () => {
  const { manager } = watched({ jobs: { Chat } })
  const [{ id }] = await Promise.all(times(50, (n) => manager.send(Chat, 'k', n, START)))
  await drain(manager)
  expect(await manager.result(id)).toEqual(times(50, (n) => n))
})

test('a run whose start was not queued is queued by a dispatch of its key', async () => {
  let isDown = true
  const failingSends = (driver) => {
    const send = (messages) => (isDown ? raise('down') : driver.transport.send(messages))
    return { ...driver, transport: Object.create(driver.transport, { send: { value: async (it) => send(it) } }) }
  }
  const { manager } = watched({ jobs: { Chat } }, failingSends)
  await expect(manager.send(Chat, 'k', 'hello', START)).rejects.toThrow('down')
  isDown = false
  const { id } = await manager.dispatch(new Chat([]), { key: 'k' })
  await drain(manager)
  expect(await manager.result(id, { timeout: 0 })).toEqual(['hello'])
})

test('a run that has begun to wait before its first message is stored is woken for it', async () => {
  const [reached, mayGoOn] = [Promise.withResolvers(), Promise.withResolvers()]
  const slowInbox = (driver) => {
    const swap = async (key, ...rest) => {
      if (key.partition.startsWith('inbox/')) {
        reached.resolve()
        await mayGoOn.promise
      }
      return driver.store.swap(key, ...rest)
    }
    return { ...driver, store: Object.create(driver.store, { swap: { value: swap } }) }
  }
  const Hears = workflowClass(async (flow) => (await flow.receive('first', { timeout: DAY })).data)
  const { manager } = watched({ jobs: { Hears } }, slowInbox)
  const sending = manager.send(Hears, 'k', 'hello', START)
  await reached.promise
  const { id } = await manager.dispatch(new Hears([]), { key: 'k' })
  await drain(manager, { seconds: 1 })
  expect(await manager.findJob(id)).toMatchObject({ status: 'waiting' })

  mayGoOn.resolve()
  expect(await sending).toEqual({ id, status: 'started' })
  await drain(manager, { seconds: 1 })
  expect(await manager.findJob(id)).toMatchObject({ status: 'completed', result: 'hello' })
})

test('a held send is answered with the id of the run that it starts', async () => {
  const Hears = workflowClass(async (flow) => (await flow.receive('only', { timeout: 5 })).data)
  const { manager } = watched({ jobs: { Hears } })
  for (const text of ['to the first run', 'to the next']) {
    const { id } = await manager.transaction(async () => {
      const held = await manager.send(Hears, 'k', text, START)
      await drain(manager, { seconds: 1 })
      return held
    })
    await drain(manager)
    expect(await manager.result(id)).toBe(text)
  }
})

test('the runs of a conversation that are purged together share their reading of its inbox', async () => {
  const Turns = workflowClass(async (flow) =>
    (await flow.receive('turn', { timeout: 60 })) ? flow.continueAsNew({}) : 0,
  )
  const { manager, calls } = watched({ jobs: { Turns } })
  for (let n = 0; n < 20; n++) await manager.send(Turns, 'k', n, { start: {} })
  await drain(manager)
  calls.length = 0
  await manager.dispatch(new Turns({}), { delay: 16 * DAY })
  await drain(manager)
  await manager.tick()
  const reads = calls.filter(({ name, args }) => name === 'store.range' && args[0].startsWith('inbox/'))
  expect(reads.length).toBeLessThan(10)
  const deleted = calls.flatMap(({ name, args }) => (name === 'store.delete' ? args[0] : []))
  expect(deleted.filter(({ partition }) => partition.startsWith('inbox/'))).toHaveLength(20)
})
