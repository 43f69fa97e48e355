import { text } from 'node:stream/consumers'
import { cache, log, RateLimited, Workflow, withTenant, writeStream } from 'quayside'
import { createHttpApp } from 'quayside/http'
import { createWorkerHandler } from 'quayside/lambda'
import { expect, onTestFinished, test } from 'vitest'
import { UNDATED } from '../../src/delivery/send.ts'
import { keys } from '../../src/features/failed/records.ts'
import { QueueManager } from '../../src/manager.ts'
import { engineOf } from '../../src/runtime/engine.ts'
import { systemClock } from '../../src/support/clock.ts'
import { take } from '../../src/support/streams.ts'
import { useCloud } from '../aws/cloud.ts'
import { Operator } from '../cli/operator.ts'
import { jobClass, raise } from '../features/app.ts'
import { billedUnits } from '../support/aws/billing.ts'
import { isFullSize } from '../support/size.ts'
import { times } from '../support/times.ts'
import { listen } from './site.ts'

const deploy = useCloud()
const Charge = jobClass(({ data }) => raise(`Timeout on order ${data.n}`))
const Mail = jobClass()
const Tracked = jobClass(undefined, { tracked: true, queue: 'mail' })
const limit = ({ n }) => new RateLimited(cache(), `api-${n % 6}`, { max: 1, per: 86_400 })
const Limited = jobClass(
  undefined,
  {},
  {
    middleware() {
      return [limit(this.data)]
    },
  },
)
const Talk = jobClass(
  () => {
    for (let n = 0; n < 500; n++) {
      log.info('x'.repeat(2000))
      writeStream('x'.repeat(2000))
    }
  },
  { tracked: true },
)
class Long extends Workflow {
  async handle() {
    for (let n = 0; n < JOBS / 100; n++) await this.step(`step ${n}`, () => String(n).padEnd(n < 12 ? 100_000 : 10))
  }
}
/** A refresh stops reading well before this many. `QUAYSIDE_FULL_SIZE=1` shows that with 100,000. */
const JOBS = isFullSize ? 100_000 : 1200
const AS_TERMINAL = '--import=data:text/javascript,process.stdout.isTTY=true'

/** Copies the items of a partition under later sort keys, which is quicker than running so many jobs. */
async function multiply(store, partition, copies) {
  const { items } = await store.range(partition, { limit: 1000, below: UNDATED })
  for (let copy = 1; copy < copies; copy++) {
    const earlier = (sort) => String(Number.parseInt(sort, 10) - copy * 60_000).padStart(16, '0') + sort.slice(16)
    await store.put(items.map((item) => ({ ...item, sort: earlier(item.sort) })))
  }
}

/** The read units of the real `queue:monitor` up to its first screen, counted by a proxy in front of the emulator. */
async function monitorUnits(space, { isTerminal }) {
  const requests = []
  const { url } = await listen(async (request, response) => {
    const body = await text(request)
    const { host: _, connection: __, ...headers } = request.headers
    const reply = await fetch(space.child.env.AWS_ENDPOINT_URL, { method: 'POST', headers, body })
    const output = await reply.text()
    const action = headers['x-amz-target'].split('.')[1]
    requests.push({ service: 'dynamodb', action, input: JSON.parse(body), output: JSON.parse(output) })
    response.writeHead(reply.status, { 'content-type': reply.headers.get('content-type') }).end(output)
  })
  const env = {
    AWS_ENDPOINT_URL_DYNAMODB: url,
    ...(isTerminal && { NODE_OPTIONS: `${process.env.NODE_OPTIONS} ${AS_TERMINAL}` }),
  }
  const monitor = new Operator(space).start('queue:monitor --interval=3600', { env })
  await monitor.prints(isTerminal ? /Timeout on order/ : /default/)
  expect(requests.filter(({ input }) => input.Select === 'COUNT')).toEqual([])
  expect(billedUnits(requests).reads).toBeGreaterThan(0)
  return billedUnits(requests).reads
}

test('however many jobs and tabs there are, a refresh reads under 200 units', { timeout: 1_800_000 }, async () => {
  const config = { logger: false, jobs: { Charge, Mail, Tracked, Limited, Talk, Long } }
  const cloud = await deploy(config)
  const jobs = (Class) => times(100, (n) => new Class({ n, email: 'customer@example.com' }))
  async function dispatchForTwo(Class, options = {}) {
    await cloud.queue.dispatchMany(jobs(Class).slice(30), options)
    await withTenant('acme', () => cloud.queue.dispatchMany(jobs(Class).slice(0, 30), options))
  }
  await dispatchForTwo(Charge)
  await cloud.queue.dispatchMany(jobs(Limited))
  const talk = await cloud.queue.dispatch(new Talk({}))
  const long = await cloud.queue.dispatch(new Long({}))
  await cloud.drain()
  await dispatchForTwo(Mail, { delay: 7 * 86_400 })
  await cloud.queue.dispatchMany(times(300, (n) => new Tracked({ n })))
  const { store } = await engineOf(cloud.queue).connection('sqs', undefined)
  for (const partition of [...keys.failedIn('default'), ...times(4, (shard) => `parked/default/${shard}`)]) {
    await multiply(store, partition, JOBS / 100)
  }

  // The process that ran a workflow has its log in a cache.
  const web = new QueueManager(
    { ...config, connections: { sqs: cloud.space.connect() } },
    { ...systemClock, now: () => cloud.now() },
  )
  onTestFinished(() => web.close())
  const app = createHttpApp(web, { authorize: () => true })
  const get = async (path) => (await app.request(path)).json()
  async function readUnits(...paths) {
    cloud.spend(30)
    cloud.requests.length = 0
    const responses = await Promise.all(times(10, () => paths.map((path) => app.request(path))).flat())
    expect(responses.filter(({ ok }) => !ok)).toEqual([])
    // The emulator's reply to a count does not show what AWS would bill for it.
    expect(cloud.requests.filter(({ input }) => input.Select === 'COUNT')).toEqual([])
    return billedUnits(cloud.requests).reads
  }
  const units = { metrics: await readUnits('/metrics') }
  for (const screen of [
    'overview',
    'failures?groups=yes',
    'failures?groups=yes&q=rare',
    'delayed',
    'jobs',
    'jobs?status=failed',
    'jobs?status=running',
    'jobs?status=waiting',
    'jobs?status=completed',
    'jobs?q=charge',
    'jobs?q=tracked',
    'batches',
    'schedules',
    `job?id=${long.id}`,
    `output?id=${talk.id}`,
    'failures?groups=yes&tenant=acme',
    'delayed?tenant=acme',
    'jobs?tenant=acme',
  ]) {
    units[screen] = await readUnits('/dashboard/session', `/dashboard/${screen}`)
  }
  units['queue:monitor'] = await monitorUnits(cloud.space, { isTerminal: true })
  units['queue:monitor in a pipe'] = await monitorUnits(cloud.space, { isTerminal: false })
  if (JOBS === 100_000) console.log(units)
  expect(Object.entries(units).filter(([, reads]) => reads > 200)).toEqual([])

  const defaultQueue = async () => (await get('/dashboard/overview')).queues.find(({ queue }) => queue === 'default')
  expect(await defaultQueue()).toMatchObject({ atLeast: ['delayed', 'failed'] })
  await cloud.tick()
  cloud.spend(30)
  // Each of the six limits has let one of its jobs through.
  expect(await defaultQueue()).toMatchObject({ delayed: JOBS + 94, failed: JOBS, countedAt: expect.any(Number) })

  let counted = 0
  for (let cursor = ''; cursor !== undefined; ) {
    const part = await get(`/dashboard/failure-groups?cursor=${cursor}`)
    counted += part.matched
    cursor = part.cursor
  }
  expect(counted).toBe(JOBS)
})

test('with liveEvents, 40 concurrent invocations make about one write each, and every event is heard', async () => {
  const config = { logger: false, jobs: { Mail }, liveEvents: true }
  const cloud = await deploy(config)
  const app = createHttpApp(cloud.queue, { authorize: () => true })
  const completed = async () => (await (await app.request('/dashboard/overview')).json()).stats.sum.completed
  await cloud.queue.dispatchMany(times(40, () => new Mail({})))
  const records = await cloud.receive({ max: 40 })
  const heard = take(cloud.queue.subscribe('jobs', { from: 'start' }), 80)
  expect(await completed()).toBe(0)
  const { store } = await engineOf(cloud.queue).connection('sqs', undefined)
  await expect
    .poll(async () => (await store.get([{ partition: 'signals' }]))[0].value, { timeout: 30_000 })
    .toContain('jobs/')

  const sandboxes = times(40, () => new QueueManager({ ...config, connections: { sqs: cloud.space.connect() } }))
  onTestFinished(() => Promise.all(sandboxes.map((it) => it.close())))
  cloud.requests.length = 0
  await Promise.all(
    sandboxes.map((it, index) =>
      cloud.invoke([records[index]], { handler: createWorkerHandler(it, { metrics: false }) }),
    ),
  )
  const { writes } = billedUnits(cloud.requests)
  if (JOBS === 100_000) console.log({ writes })
  expect(writes).toBeGreaterThanOrEqual(40)
  expect(writes).toBeLessThanOrEqual(48)

  const processed = (await heard).filter(({ event }) => event === 'job.processed')
  expect(new Set(processed.map(({ data }) => data.id)).size).toBe(40)
  cloud.spend(30)
  expect(await completed()).toBe(40)
})
