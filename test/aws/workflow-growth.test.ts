import { readFileSync } from 'node:fs'
import { reportProgress } from 'quayside'
import { expect, test } from 'vitest'
import { jobClass } from '../features/app.ts'
import { workflowClass } from '../features/suites/workflows.ts'
import { MeteredAws } from '../support/aws/metered.ts'
import { isFullSize } from '../support/size.ts'
import { times } from '../support/times.ts'

const DAY = 86_400
const Child = jobClass(() => 'x'.repeat(5000))

async function inTurn(count, work) {
  for (let n = 0; n < count; n++) await work(n)
}

/** Each has its smaller size, that size in a full run, its code, and perhaps a number of sandboxes. */
const SHAPES = {
  'steps in turn': [30, 1000, (flow) => inTurn(flow.data, (n) => flow.step(`step ${n}`, () => n))],
  'steps at once': [100, 3000, (flow) => Promise.all(times(flow.data, (n) => flow.step(`step ${n}`, () => n)))],
  'calls at once': [10, 100, (flow) => Promise.all(times(flow.data, (n) => flow.call(`call ${n}`, new Child())))],
  'a loop with sleeps': [
    10,
    200,
    (flow) => inTurn(flow.data, (n) => flow.step(`step ${n}`, () => n).then(() => flow.sleep(`sleep ${n}`, 1))),
  ],
  'large results': [
    3,
    8,
    (flow) =>
      inTurn(flow.data, (n) =>
        flow.step(`${n}`, () => `${n}`.repeat(100_000).slice(-100_000)).then(() => flow.sleep(`sleep ${n}`, 1)),
      ),
    // Each sandbox reads a result once, so the two sizes must meet the same number of them.
    1,
  ],
  callMany: [
    10,
    100,
    async (flow) =>
      Array.fromAsync(
        await flow.callMany(
          'all',
          times(flow.data, () => new Child()),
        ),
      ),
  ],
}

/** Runs one job to its end on warm sandboxes, and resolves with the meter. */
async function measure(Class, data, sandboxes = 3) {
  const aws = new MeteredAws({ jobs: { Class, Child } })
  let id = ''
  await aws.run(
    async () => {
      id = (await aws.queue.dispatch(new Class(data))).id
      await aws.until(() => Class.hasEnded)
      await aws.time.sleep(2000)
    },
    { sandboxes },
  )
  const totals = { ...aws.totals }
  expect([(await aws.run(() => aws.queue.findJob(id))).status, aws.errors]).toEqual(['completed', []])
  return totals
}

function ending(classOf, handle, statics = {}) {
  const Class = classOf(async (job) => {
    await handle(job)
    Class.hasEnded = true
  }, statics)
  return Class
}

test.for(Object.keys(SHAPES))(
  'ten times the size costs at most 15 times as much: %s',
  { timeout: 600_000 },
  async (name) => {
    const [small, full, handle, sandboxes] = SHAPES[name]
    const size = isFullSize ? full : small
    const [one, ten] = [
      await measure(ending(workflowClass, handle), size, sandboxes),
      await measure(ending(workflowClass, handle), 10 * size, sandboxes),
    ]
    if (isFullSize) console.log(name, size, JSON.stringify([one, ten]))
    for (const kind of Object.keys(one))
      expect(ten[kind] / Math.max(10, one[kind]), `${kind}: ${one[kind]}, ${ten[kind]}`).toBeLessThan(15)
  },
)

const pause = (job, ms) =>
  new Promise((resolve) => job[Symbol.for('quayside.running')].connection.clock.after(ms, resolve))

test('a long step costs no more after a large result than the result itself', async () => {
  const handle = async (flow) => {
    await flow.step('first', () => 'x'.repeat(flow.data))
    await flow.step('long', () => inTurn(16, (n) => reportProgress(n).then(() => pause(flow, 500))))
  }
  const [small, large] = [
    await measure(ending(workflowClass, handle), 10),
    await measure(ending(workflowClass, handle), 300_000),
  ]
  expect([large.reads - small.reads, large.writes - small.writes < 300]).toEqual([0, true])
})

test('a conversation costs as much on day 16 as on day 1, and its old runs are purged', {
  timeout: 600_000,
}, async () => {
  const [turns, perDay] = [50, isFullSize ? 500 : 25]
  let heard = 0
  const Chat = workflowClass(async (flow) => {
    for (let turn = 0; turn < turns; turn++)
      heard = (await flow.receive(`message ${turn}`, { timeout: 2 * DAY })).data.n
    return flow.continueAsNew({})
  })
  const aws = new MeteredAws({ jobs: { Chat } })
  const days = []
  for (let day = 0; day < 20; day++) {
    const before = { ...aws.totals }
    const send = async (n) => {
      await aws.queue.send(Chat, 'k', { n }, { start: {}, messageId: `m-${n}` })
      await aws.until(() => heard === n)
    }
    await aws.run(() => inTurn(perDay, (n) => send(day * perDay + n + 1)), { sandboxes: 1 })
    await aws.run(() => aws.time.sleep(DAY * 1000).then(() => aws.minute()))
    const after = { ...aws.totals }
    const stored = (await aws.run(() => aws.storedKeys())).filter((key) => /^(workflow|inbox)/.test(key)).length
    days.push({ writes: (after.writes - before.writes) / perDay, reads: (after.reads - before.reads) / perDay, stored })
  }
  if (isFullSize) console.log(JSON.stringify(days))
  expect(aws.errors).toEqual([])
  const mean = (from, kind) => (days[from][kind] + days[from + 1][kind]) / 2
  for (const kind of ['reads', 'writes']) expect(mean(12, kind)).toBeLessThanOrEqual(mean(2, kind) + 0.2)
  expect(days[19].stored).toBeLessThanOrEqual(days[17].stored)
  expect(mean(12, 'writes')).toBeLessThan(7)
  // From day 16 on, the tick also purges the earlier messages.
  expect(mean(18, 'writes') - mean(12, 'writes')).toBeCloseTo(2, 0)
})

test('the manual states what a tracked job costs for each minute that it runs', async () => {
  const runFor = (minutes) =>
    measure(ending(jobClass, (job) => pause(job, minutes * 60_000), { tracked: true, timeout: 600 }))
  const [none, one, two] = [await runFor(0), await runFor(1), await runFor(2)]
  const more = (a, b) => `${a.reads - b.reads} reads and ${a.writes - b.writes} writes`
  const sentence = `its first minute costs ${more(one, none)} more, and each further minute ${more(two, one)}`
  expect(
    readFileSync(new URL('../../docs/reference/costs.md', import.meta.url), 'utf8').match(
      /its first minute costs[^.]*/,
    )?.[0],
  ).toBe(sentence)
})
