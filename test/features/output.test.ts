import { configureQueue, log, memory, queue, UsageError, writeStream } from 'quayside'
import { drain, runJob } from 'quayside/testing'
import { expect, onTestFinished, test } from 'vitest'
import { MeteredAws } from '../support/aws/metered.ts'
import { times } from '../support/times.ts'
import { jobClass, raise } from './app.ts'
import { workflowClass } from './suites/workflows.ts'

const Answer = jobClass(
  () => {
    log.info('Answering')
    for (const token of ['a', 'b']) writeStream(token)
  },
  { tracked: true },
)
const Plain = jobClass(() => log.warn('Careful', { n: 1 }))

function configure(config = {}) {
  const manager = configureQueue({ connections: { main: memory() }, jobs: { Answer, Plain }, logger: false, ...config })
  onTestFinished(() => manager.close())
  return manager
}

const outputOf = async (id) => [
  (await queue().logs(id)).map(({ message }) => message),
  await Array.fromAsync(queue().readStream(id), ({ data }) => data),
]

test("a test reads a job's log and stream after drain or runJob, and those of a faked job are empty", async () => {
  const manager = configure()
  const { id } = await manager.dispatch(new Answer())
  await drain(manager)
  expect(await outputOf(id)).toEqual([['Answering'], ['a', 'b']])

  const fake = manager.fake()
  const [answer, plain] = [new Answer(), new Plain()]
  await Promise.all([runJob(answer), runJob(plain)])
  expect(await outputOf(answer.id)).toEqual([['Answering'], ['a', 'b']])
  expect(await manager.logs(plain.id)).toMatchObject([{ level: 'warn', fields: { n: 1 } }])
  expect(await outputOf((await manager.dispatch(new Answer())).id)).toEqual([[], []])
  fake.restore()
})

test('a step that outlives its attempt stores its lines before its result', async () => {
  const [mayEnd, ended] = [Promise.withResolvers(), Promise.withResolvers()]
  const Late = jobClass(
    async (job) => {
      const work = async () => {
        log.info('Early')
        await mayEnd.promise
        log.info('Late')
      }
      await job.step('slow', work).catch(() => log.info('Outside'))
      ended.resolve()
    },
    { tracked: true, tries: 1, timeout: 0.05 },
  )
  const manager = configure({ jobs: { Late } })
  const { id } = await manager.dispatch(new Late())
  await drain(manager)
  expect(await manager.findJob(id)).toMatchObject({ status: 'failed', error: { name: 'TimeoutError' } })

  mayEnd.resolve()
  await ended.promise
  expect(await outputOf(id)).toEqual([['Early', 'Late'], []])
})

test('outside a job, log goes to the logger whatever its fields hold, and writeStream throws', () => {
  const lines = []
  const add = (...line) => lines.push(line)
  configure({ logger: { info: add, warn: add, error: add } })
  const loop = { name: 'loop', self: undefined }
  loop.self = loop
  log.error('Odd', { loop, tags: new Set(['a']), level: 3 })
  expect(lines).toEqual([
    ['Odd', { event: 'log', loop: expect.stringContaining('Circular'), tags: ['a'], fields: { level: 3 } }],
  ])
  expect(() => writeStream('a')).toThrow(UsageError)
})

/** A job that writes tokens for a while, in virtual time, and a reader in another process. */
async function streamTokens({ count, everyMs, token = (n) => ` token${n}`, slownessMs = 0 }) {
  const [writtenAt, delays, tokens] = [[], [], []]
  const Model = jobClass(
    (job) =>
      job.step('answer 1', async () => {
        aws.slownessMs = slownessMs
        for (let n = 0; n < count; n++, await aws.time.sleep(everyMs)) {
          writeStream(token(n))
          writtenAt.push(aws.time.now)
        }
      }),
    { tracked: true, timeout: 3600 },
  )
  const aws = new MeteredAws({ jobs: { Model } }, { roundTripMs: 20 })
  const follow = async () => {
    const { id } = await aws.queue.dispatch(new Model())
    for await (const { data } of aws.process().readStream(id))
      delays.push(aws.time.now - writtenAt[tokens.push(data) - 1])
    return aws.queue.findJob(id)
  }
  const record = await aws.run(follow, { sandboxes: 1 })
  return { aws, record, writtenAt, delays, tokens, writes: aws.used.get(`writes job/${record.id}/stream`) }
}

test.for([5, 50])(
  '100 tokens a second for %s s never wait, cost under 10 writes a second, and arrive in 300 ms',
  async (seconds) => {
    const { aws, writtenAt, delays, tokens, writes } = await streamTokens({ count: 100 * seconds, everyMs: 10 })
    expect(tokens).toEqual(times(100 * seconds, (n) => ` token${n}`))
    expect(writtenAt.at(-1) - writtenAt[0]).toBe(1000 * seconds - 10)
    expect(writes / seconds).toBeLessThan(8)
    expect(delays.sort((a, b) => a - b)[delays.length / 2]).toBeLessThan(300)
    expect(aws.errors).toEqual([])
  },
)

test('a job that gets 8 MiB ahead of a slow store is stopped, and what it wrote until then is stored', async () => {
  const { record, writtenAt, tokens } = await streamTokens({
    count: 1000,
    everyMs: 1,
    token: () => 'x'.repeat(100_000),
    slownessMs: 2000,
  })
  expect(record).toMatchObject({
    status: 'failed',
    error: { message: expect.stringContaining('8 MiB ahead of the store') },
  })
  expect(writtenAt.length).toBe(83)
  expect(tokens.length).toBe(83)
})

test('a part of over 256 KiB, or one that cannot be stored, is refused', async () => {
  configure()
  for (const [data, message] of [
    ['x'.repeat(300_000), /256 KiB/],
    [() => {}, /function/],
  ]) {
    const Wrong = jobClass(() => writeStream(data), { tracked: true })
    expect(await runJob(new Wrong())).toMatchObject({
      kind: 'failed',
      error: { message: expect.stringMatching(message) },
    })
  }
})

test("a workflow's retry resets what it wrote outside its steps, and logs only what follows its last operation", async () => {
  const handle = async (flow) => {
    log.info('Before')
    writeStream('before')
    await flow.step('think', () => {})
    log.info('After')
    writeStream(`try ${flow.attempt}`)
    if (flow.attempt === 1) raise('no luck')
    await flow.sleep('replay', 60)
  }
  const Flow = workflowClass(handle, { tries: 2 })
  const manager = configure({ jobs: { Flow } })
  const { id } = await manager.dispatch(new Flow())
  await drain(manager)
  expect(await outputOf(id)).toEqual([
    ['Before', 'After', 'After'],
    ['before', 'try 1', undefined, 'before', 'try 2'],
  ])
})

test("no job of a handleMany gets another's lines or stream", async () => {
  const Logs = jobClass(undefined, { tracked: true, handleMany: (jobs) => jobs.map(({ data }) => log.info(data)) })
  const Streams = jobClass(undefined, { tracked: true, handleMany: () => writeStream('whose') })
  const manager = configure({ jobs: { Logs, Streams } })
  const [first, , streaming] = await manager.dispatchMany([new Logs('ann'), new Logs('bob'), new Streams()])
  await drain(manager)
  expect(await outputOf(first.id)).toEqual([[], []])
  await expect(manager.result(streaming.id)).rejects.toThrow('writeStream() in handleMany()')
})
