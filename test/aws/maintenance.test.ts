import { DatabaseSync } from 'node:sqlite'
import { BatchWriteItemCommand } from '@aws-sdk/client-dynamodb'
import { cache, log, RateLimited, writeStream } from 'quayside'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { tick } from '../../src/executor/maintenance.ts'
import { engineOf } from '../../src/runtime/engine.ts'
import { chunk } from '../../src/support/collections.ts'
import { maintenanceLag } from '../../src/telemetry/backlog.ts'
import { useBackend } from '../cli/operator.ts'
import { jobClass } from '../features/app.ts'
import { MeteredAws } from '../support/aws/metered.ts'
import { sqliteBackend } from '../support/backends/sqlite.ts'
import { isFullSize } from '../support/size.ts'
import { times } from '../support/times.ts'
import { useCloud } from './cloud.ts'

if (isFullSize) vi.setConfig({ testTimeout: 600_000 })

const HOUR_MS = 3_600_000
const Mail = jobClass(undefined, { queue: 'mail' })

const lagOf = (aws) => maintenanceLag(engineOf(aws.queue))
const connectionOf = (manager) => engineOf(manager).connection('main', undefined)

/** Jobs on `mail` that have just come due. No sandbox reads that queue, so they can be counted there. */
async function parked(count, data) {
  const aws = new MeteredAws({ jobs: { Mail } })
  for (const part of chunk(
    times(count, () => new Mail(data)),
    5000,
  )) {
    await aws.run(() => aws.queue.dispatchMany(part, { delay: 3600 }))
  }
  aws.time.now += HOUR_MS
  return Object.assign(aws, { sent: async () => (await (await connectionOf(aws.queue)).transport.size('mail')).ready })
}

test('ten times the parked jobs that a tick can send are gone within five ticks, and each is sent once', async () => {
  const aws = await parked(20_000)
  await aws.run(async () => {
    await aws.minute(100)
    expect(await aws.sent()).toBeLessThanOrEqual(2000)
    expect(await lagOf(aws)).toMatchObject([{ connection: 'main', task: 'delayed jobs' }])
    // While nothing takes the jobs that catch up, ticks go on alone and send no more of them.
    await aws.minute(100)
    expect(await aws.sent()).toBeGreaterThan(2000)
    expect((await aws.queue.size()).ready).toBe(4)
  })
  await aws.run(() => aws.minute(100), { sandboxes: 4 })
  expect(await aws.run(() => Promise.all([aws.sent(), lagOf(aws), aws.queue.size()]))).toEqual([
    20_000,
    [],
    { ready: 0, delayed: 0, reserved: 0 },
  ])
  expect(aws.errors).toEqual([])
})

test('jobs of 10 KB are sent fast enough for a million to be on time', async () => {
  const count = isFullSize ? 100_000 : 4000
  const aws = await parked(count, 'x'.repeat(10_000))
  const startedAt = aws.time.now
  await aws.run(() => aws.queue.tick())
  const rate = count / ((aws.time.now - startedAt) / 1000)
  expect(await aws.run(aws.sent)).toBe(count)
  // Sending begins 15 minutes before they are due.
  expect(1_000_000 / rate).toBeLessThan(15 * 60)
  expect(rate).toBeGreaterThan(3000)
})

test('a tick holds 2 MB of parked jobs at a time, however many queues have large ones', async () => {
  const queues = ['mail', 'video', 'reports']
  const aws = new MeteredAws({ jobs: Object.fromEntries(queues.map((it) => [it, jobClass(undefined, { queue: it })])) })
  const jobs = Object.values(aws.config.jobs).flatMap((Class) => times(100, () => new Class('x'.repeat(50_000))))
  await aws.run(() => aws.queue.dispatchMany(jobs, { delay: 3600 }))
  aws.time.now += HOUR_MS
  const { store } = await connectionOf(aws.queue)
  const bodiesIn = (items) => items.filter((item) => item?.partition.startsWith('parked/~')).length
  const held = [0]
  const counting = (method, sign) => {
    const pass = store[method].bind(store)
    vi.spyOn(store, method).mockImplementation((keys) => {
      held.push(held.at(-1) + sign * bodiesIn(keys))
      return pass(keys)
    })
  }
  counting('get', 1)
  counting('delete', -1)
  await aws.run(() => aws.queue.tick())
  expect(Math.max(...held)).toSatisfy((count) => count > 0 && count * 50_000 <= 2_000_000)
  const sizes = await aws.run(() => Promise.all(queues.map((queue) => aws.queue.size(queue))))
  expect(sizes).toMatchObject(queues.map(() => ({ ready: 100, delayed: 0 })))
})

test('the records of ten times as many jobs as a tick can purge are gone within five ticks', async () => {
  const Logged = jobClass(() => log.info('Done'), { tracked: true })
  const aws = new MeteredAws({ jobs: { Logged } })
  const jobs = await aws.run(() => aws.queue.dispatchMany(times(1000, () => new Logged())))
  await aws.run(() => aws.time.sleep(10_000), { sandboxes: 10 })
  const { store } = await connectionOf(aws.queue)
  const left = async () =>
    (await Promise.all(jobs.map(({ id }) => store.count(`job/${id}/log`)))).filter(Boolean).length
  aws.time.now += 17 * 24 * HOUR_MS
  await aws.run(() => aws.minute(30))
  expect(await aws.run(left)).toSatisfy((count) => count >= 900 && count < 1000)
  await aws.run(() => aws.minute(30), { sandboxes: 4 })
  expect([await aws.run(left), aws.errors]).toEqual([0, []])
})

test('a purge that is too long for one tick does not overrun it, and goes on in the next', async () => {
  const Long = jobClass(() => writeStream('token'), { tracked: true })
  const aws = new MeteredAws({ jobs: { Long } })
  const { id } = await aws.run(() => aws.queue.dispatch(new Long()))
  await aws.run(() => aws.time.sleep(2000), { sandboxes: 1 })
  const { store } = await connectionOf(aws.queue)
  const partition = `job/${id}/stream`
  await aws.run(() => store.put(times(3000, (n) => ({ partition, sort: `1${n}`, value: '{}', version: '1' }))))
  aws.time.now += 17 * 24 * HOUR_MS
  await aws.run(() => aws.minute(1000))
  expect(await aws.run(() => store.count(partition))).toSatisfy((left) => left > 1000 && left < 3000)
  await aws.run(() => aws.minute())
  expect(await aws.run(() => store.count(partition))).toBe(0)
})

test.for([
  ['workers catch up', 'default', 5],
  ['the ticks are on their own', 'mail', isFullSize ? 48 : 16],
])('with ten times the busy keys that a tick can visit, none starves when %s', async ([, queue, minutes]) => {
  const keys = isFullSize ? 3000 : 1000
  const runs = times(keys, () => 0)
  const middleware = function () {
    return [new RateLimited(cache(), `key ${this.data}`, { max: 1, per: 3600 })]
  }
  const Call = jobClass(({ data }) => void runs[data]++, { queue }, { middleware })
  const aws = new MeteredAws({ jobs: { Call } })
  await aws.run(() => aws.queue.dispatchMany(times(3 * keys, (n) => new Call(n % keys))))
  await aws.run(() => aws.until(async () => (await aws.queue.size(queue)).ready === 0), { sandboxes: 10, queue })
  // Only maintenance takes the second job of a key out of its line. The third keeps the key busy.
  expect(new Set(runs)).toEqual(new Set([1]))
  aws.time.now += HOUR_MS
  await aws.run(
    async () => {
      await aws.minute(30)
      expect(runs.filter((count) => count === 2).length).toBeGreaterThan(0)
      if (queue === 'mail') expect(runs.filter((count) => count === 2).length).toBeLessThanOrEqual(keys / 10)
      for (let minute = 1; minute < minutes; minute++) await aws.minute(30)
    },
    { sandboxes: 10, queue },
  )
  expect([new Set(runs), aws.errors]).toEqual([new Set([2]), []])
})

describe('expired data', () => {
  const deploy = useCloud()
  const { open } = useBackend(sqliteBackend)

  test('a Lambda worker goes on with the S3 values that the tick had no time for', async () => {
    // The shortest tick deletes 500.
    const count = isFullSize ? 5000 : 600
    const cloud = await deploy()
    const listed = times(count, (n) => ({
      PutRequest: {
        Item: { pk: { S: 'quayside:expiring' }, sk: { S: `!000000000000001 ${n}` }, obj: { S: `items/${n}` } },
      },
    }))
    for (const part of chunk(listed, 25)) {
      await cloud.source.clients.dynamodb.send(
        new BatchWriteItemCommand({ RequestItems: { [cloud.space.prefix]: part } }),
      )
    }
    const write = vi.spyOn(process.stdout, 'write').mockImplementation(() => true)
    await cloud.tick(0)
    const metrics = write.mock.calls.map(([line]) => String(line)).filter((line) => line.includes('_aws'))
    write.mockRestore()
    expect(metrics.map((line) => JSON.parse(line))).toMatchObject([
      { Task: 'expired data', MaintenanceBehind: expect.any(Number) },
    ])
    expect(cloud.count('s3', 'DeleteObject')).toBe(500)
    await cloud.drain()
    expect([cloud.count('s3', 'DeleteObject'), await lagOf(cloud), cloud.errors]).toEqual([count, [], []])
  })

  test('queue:status, the metrics and the doctor show ten ticks of expired rows until a worker has deleted them', async () => {
    const operator = await open()
    const { store } = await connectionOf(operator.queue)
    await store.put(times(100_000, (n) => ({ partition: 'old', sort: `${n}`, value: '{}', version: '1', ttlMs: 1 })))
    await vi.waitUntil(async () => (await store.range('old', { limit: 1, descending: true })).items.length === 0)
    const database = new DatabaseSync(operator.space.url.replace('sqlite:', ''))
    onTestFinished(() => database.close())
    const left = () => database.prepare("SELECT COUNT(*) AS n FROM jobs_store WHERE partition_key = 'old'").get().n
    await tick(engineOf(operator.queue), { budgetMs: 0 })
    expect(left()).toBe(90_000)

    const [status, metrics, doctor] = await Promise.all(
      ['queue:status', 'queue:status --format=prometheus', 'queue:doctor'].map((command) => operator.run(command)),
    )
    expect(status.stdout).toMatch(/Maintenance +Behind\nmain +expired data +\d+ s/)
    expect(metrics.stdout).toMatch(
      /^quayside_maintenance_behind_seconds\{connection="main",task="expired data"\} \d+$/m,
    )
    expect(doctor.stdout).toMatch(/warning.*maintenance of expired data.*s behind/)
    await operator.queue.work({ stopWhenEmpty: true })
    expect([await lagOf(operator), left()]).toEqual([[], 0])
  })
})
