// One measurement of one contender: measure.ts '{"contender":…,"task":…,"place":…}'. Every contender runs this code.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { copyFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { appUsing } from './checkout.ts'
import { measureIn } from './child.ts'
import { median } from './figures.ts'
import { payloads } from './workload.ts'

const { contender, task, place, jobs, bulk = 1000, concurrency } = JSON.parse(process.argv[2])
const { open } = await import(`./contenders/${contender}.ts`)
const WARM_UP = Math.min(5000, jobs / 5)

async function pushAll(queue, count, start = 0) {
  for (let from = 0; from < count; from += bulk) await queue.push(payloads(start + from, Math.min(bulk, count - from)))
}

async function rateOf(work) {
  const start = performance.now()
  await work()
  return jobs / ((performance.now() - start) / 1000)
}

/** Notes each job that runs. `all` resolves once every one has, and a second run is an error. */
function rollCall(count, first = 0) {
  const seen = new Uint8Array(count)
  const { promise, resolve, reject } = Promise.withResolvers()
  let left = count
  const onJob = ({ n }) => {
    if (seen[n - first]++ !== 0) reject(new Error(`Job ${n} ran twice.`))
    else if (--left === 0) resolve()
  }
  return { onJob, all: promise }
}

async function medianWait(measureOne) {
  const waits = []
  for (const data of payloads(0, WARM_UP + jobs)) waits.push(await measureOne(data))
  return median(waits.slice(WARM_UP))
}

async function emptied(queue) {
  while ((await queue.count()) > 0) await sleep(1)
}

/** As autovacuum would have by now. Without it, graphile-worker is slowed by a plan for an empty table. */
async function refreshStatistics() {
  const { Client } = await import('pg')
  const client = new Client(place.url)
  await client.connect()
  await client.query('analyze').finally(() => client.end())
}

const tasks = {
  async push() {
    const queue = await open(place)
    await pushAll(queue, WARM_UP)
    const rate = await rateOf(() => pushAll(queue, jobs))
    assert.equal(await queue.count(), WARM_UP + jobs)
    return rate
  },

  /** From the worker's start until the last job has been acknowledged. */
  async drain() {
    const { onJob, all } = rollCall(jobs)
    const queue = await open(place, { onJob })
    await pushAll(queue, jobs)
    if (place.driver === 'postgres') await refreshStatistics()
    return rateOf(async () => {
      queue.work(concurrency)
      await all
      await emptied(queue)
    })
  },

  /** The median time from a push to its start in an idle worker, which has connections of its own. */
  async pickup() {
    let started = Promise.withResolvers()
    const producer = await open(place)
    const consumer = await open(place, { onJob: () => started.resolve(performance.now()) })
    consumer.work(concurrency)
    return medianWait(async (data) => {
      await sleep(5)
      started = Promise.withResolvers()
      const pushedAt = performance.now()
      await producer.pushOne(data)
      return (await started.promise) - pushedAt
    })
  },

  /** The median time of a reserve of ten jobs from a backlog. An urgent job must still pass that backlog. */
  async reserve() {
    const queue = await open(place)
    await pushAll(queue, jobs)
    const times = []
    while (times.length < 250) {
      const start = performance.now()
      const deliveries = await queue.reserve(10)
      times.push(performance.now() - start)
      assert.equal(new Set(deliveries.map(({ group }) => group)).size, 10)
      await queue.acknowledge(deliveries)
    }
    await queue.pushUrgent()
    assert.equal((await queue.reserve(1))[0].priority, 'high')
    return median(times.slice(50))
  },

  /** Batches in turn, each from its dispatch until the job that follows it has run. */
  async batch() {
    const { onJob, all } = rollCall(jobs)
    let ended = Promise.withResolvers()
    const queue = await open(place, { onJob, onBatchEnd: () => ended.resolve() })
    queue.work(concurrency)
    return rateOf(async () => {
      for (let from = 0; from < jobs; from += bulk) {
        ended = Promise.withResolvers()
        await Promise.all([queue.pushBatch(payloads(from, bulk)), ended.promise])
      }
      await all
    })
  },

  /** From the first dispatch until the last job's end has been stored, with the worker already running. */
  async endToEnd() {
    const keepsResults = ['tracked', 'workflow'].includes(place.kind)
    let ran = rollCall(WARM_UP)
    const onJob = (data) => {
      ran.onJob(data)
      return keepsResults ? { n: data.n } : undefined
    }
    const queue = await open(place, { onJob })
    queue.work(concurrency)
    const runAll = async (count, start) => {
      await Promise.all([pushAll(queue, count, start), ran.all])
      await emptied(queue)
    }
    await runAll(WARM_UP, 0)
    if (place.driver === 'postgres') await refreshStatistics()
    ran = rollCall(jobs, WARM_UP)
    const rate = await rateOf(() => runAll(jobs, WARM_UP))
    if (keepsResults) assert.deepEqual(await queue.lastResult(), { n: WARM_UP + jobs - 1 })
    return rate
  },

  /** The median time from a notification or a message until the next step of the run that was waiting for it. */
  async notify() {
    let [waiting, resumed] = [Promise.withResolvers(), Promise.withResolvers()]
    const queue = await open(place, {
      onWaiting: () => waiting.resolve(),
      onJob: () => resumed.resolve(performance.now()),
    })
    queue.work(concurrency)
    return medianWait(async (data) => {
      waiting = Promise.withResolvers()
      resumed = Promise.withResolvers()
      await Promise.all([queue.pushOne(data), waiting.promise])
      // The run has only begun to wait. This leaves it the time to finish doing so.
      await sleep(50)
      const notifiedAt = performance.now()
      await queue.notify(data)
      const waitMs = (await resumed.promise) - notifiedAt
      await sleep(10)
      return waitMs
    })
  },

  /** The median time from `writeStream` in one process to `readStream` in another, at 100 tokens a second. */
  async stream() {
    const queue = await open(place)
    await queue.pushOne({ tokens: jobs })
    const writer = JSON.stringify({ contender, task: 'writeTokens', place, jobs })
    const writing = measureIn(process.execPath, [import.meta.filename, writer])
    const waits = []
    for await (const { data: writtenAt } of queue.lastStream()) waits.push(Date.now() - writtenAt)
    assert.equal(waits.length, await writing)
    return median(waits)
  },

  async writeTokens() {
    await (await open(place)).workOnce()
    return jobs
  },

  /** All the queries of a producer and a worker, for each job, at five jobs a second. */
  async trickle() {
    let started = Promise.withResolvers()
    const queue = await open(place, { onJob: () => started.resolve() })
    queue.work()
    async function runInTurn(count) {
      for (const data of payloads(0, count)) {
        started = Promise.withResolvers()
        await Promise.all([queue.pushOne(data), started.promise, sleep(200)])
      }
    }
    await runInTurn(WARM_UP)
    // A worker does its maintenance as each minute starts. That cost does not depend on the jobs, so it is left out.
    while (new Date().getSeconds() < 3 || new Date().getSeconds() > 48) await sleep(100)
    const before = queue.queries()
    await runInTurn(jobs)
    return (queue.queries() - before) / jobs
  },

  /** The peak megabytes of `quayside queue:work` while it drains what `fill` has left. */
  async memory() {
    const config = join(appUsing(place.checkout), 'memory.config.js')
    copyFileSync(join(import.meta.dirname, 'memory.config.js'), config)
    const args = ['queue:work', `--config=${config}`, '--concurrency=500', '--stop-when-empty']
    const env = { ...process.env, NODE_OPTIONS: '--no-warnings', PLACE: JSON.stringify(place) }
    const output = execFileSync(process.execPath, [join(place.checkout, 'bin/quayside.js'), ...args], { env })
    const [ran, peak] = `${output}`.trim().split('\n').at(-1).split(' ').map(Number)
    assert.equal(ran, jobs)
    return peak
  },

  async fill() {
    await pushAll(await open(place), jobs)
    return jobs
  },
}

console.log(await tasks[task]())
process.exit()
