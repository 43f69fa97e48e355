import { dirname } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { writeSource } from '../support/configs.ts'
import { Process } from '../support/process.ts'
import { BIN } from './operator.ts'

const SOURCE = `
  import { fileURLToPath } from 'node:url'
  import { configureQueue, Job, Workflow } from 'quayside'
  import { database } from 'quayside/database'

  export class Charge extends Job {
    static tries = 2
    static backoff = 0
    static tags = ({ order }) => ['order:' + order, 'card payments']
    handle() {
      if (this.data.error) throw new Error(this.data.error)
      return { charged: this.data.order }
    }
  }
  export class Secret extends Charge { static encrypted = true }
  export class Plain extends Job { handle() {} }
  export class Refund extends Workflow {
    async handle() {
      await this.step(this.data.step ?? 'look up', () => 12)
      await this.call('charge', new Charge({ order: 'fee' }))
      await this.callMany('restock', [new Plain({})])
      await this.waitFor('objection', 'objected', { timeout: 0 })
      return (await this.waitFor('approval', this.data.key, { timeout: 86400 })).data
    }
  }
  export class Order extends Workflow {
    async handle() {
      const { data } = await this.receive('address', { timeout: 86400 })
      await this.call('charge', new Charge({ order: data, error: 'Declined' })).catch(async (error) => {
        await this.step('restock', () => {})
        throw error
      })
    }
  }

  const url = 'sqlite:' + fileURLToPath(import.meta.url) + '.sqlite'
  export default configureQueue({
    logger: false,
    encryptionKeys: [Buffer.alloc(32, 1).toString('base64')],
    connections: { main: database({ url }) },
    jobs: { Charge, Secret, Plain, Refund, Order },
  })
`
const TIME = String.raw`\d{4}-\d\d-\d\dT[\d:]{8}Z`

/** An application on an empty database, and a terminal in its folder. */
async function open() {
  const config = writeSource(SOURCE)
  const { default: queue, ...jobs } = await import(config)
  onTestFinished(() => queue.close())
  const env = { ...process.env, NO_COLOR: '1' }
  const quayside = (...args) => new Process(process.execPath, [BIN, ...args], { cwd: dirname(config), env }).ended
  const send = async (job, options = {}) => (await queue.dispatch(job, options)).id
  const work = () => queue.work({ stopWhenEmpty: true })
  return { ...jobs, queue, quayside, send, work }
}

/** The cells of the first line of the output that has this cell. */
const rowOf = ({ stdout }, cell) =>
  stdout
    .split('\n')
    .map((line) => line.trim().split(/ {2,}/))
    .find((cells) => cells.includes(cell))

describe('queue:job', () => {
  test('it shows a failed job with its labels, its attempts and the stack', async () => {
    const { Charge, quayside, send, work } = await open()
    const id = await send(new Charge({ order: 'o-1', error: 'Card declined' }), { key: 'first' })
    await work()

    const shown = await quayside('queue:job', id)
    expect(shown).toMatchObject({ code: 0, stderr: '' })
    expect(['Job', 'Status', 'Queue', 'Key', 'Tags'].map((name) => rowOf(shown, name)[1])).toEqual([
      `Charge ${id}`,
      'failed',
      'default (main)',
      'first',
      'order:o-1, card payments',
    ])
    expect(shown.stdout).toContain('"order": "o-1"')
    for (const attempt of ['1', '2']) expect(rowOf(shown, attempt).slice(-2)).toEqual(['failed', 'Card declined'])
    expect(shown.stdout).toMatch(/^Error: Card declined\n +at Charge\.handle/m)
    expect((await quayside('queue:job', id, '--format=json')).json).toMatchObject({ id, status: 'failed' })
  })

  test("it shows a workflow's timeline, and what the workflow waits for", async () => {
    const { Refund, queue, quayside, send, work } = await open()
    const id = await send(new Refund({ key: 'approved:r-1' }))
    await work()
    const [child] = (await queue.listJobs({ job: 'Charge' })).items

    const shown = await quayside('queue:job', id)
    const waiting = expect.stringMatching(`for approved:r-1, until ${TIME}$`)
    expect(rowOf(shown, 'Status')).toEqual(['Status', waiting])
    expect(rowOf(shown, '1').at(-1)).toBe('unfinished')
    expect(rowOf(shown, 'look up').slice(1)).toEqual([
      expect.stringMatching(/^[\d.]+ s$/),
      'step',
      'look up',
      'completed',
    ])
    expect(rowOf(shown, 'charge').slice(2)).toEqual(['call', 'charge', 'completed', `job ${child.id}`])
    expect(rowOf(shown, 'restock').slice(2)).toEqual(['callMany', 'restock', 'completed', '1 job'])
    expect(rowOf(shown, 'objection').slice(2)).toEqual(['waitFor', 'objection', 'timed out', 'for objected'])
    expect(rowOf(shown, 'approval').slice(1)).toEqual(['waitFor', 'approval', 'waiting', waiting])
  })

  test('it shows what is encrypted only with --decrypt', async () => {
    const { Secret, quayside, send, work } = await open()
    const id = await send(new Secret({ order: 'private' }))
    await work()

    const hidden = await quayside('queue:job', id)
    expect(hidden.stdout).not.toContain('private')
    expect(hidden.stderr).toContain('--decrypt')
    expect((await quayside('queue:jobs', '--format=json')).stdout).not.toContain('private')
    expect((await quayside('queue:job', id, '--decrypt')).stdout).toContain('"charged": "private"')
  })

  test('for a job that is not tracked, it says how to track one', async () => {
    const { Plain, quayside, send } = await open()
    const id = await send(new Plain({}))
    const remedy = expect.stringContaining('static tracked = true')
    expect(await quayside('queue:job', id)).toMatchObject({ code: 1, stdout: '', stderr: remedy })
    expect(await quayside('queue:jobs')).toMatchObject({ code: 0, stdout: remedy })
  })
})

describe('queue:jobs', () => {
  test('each filter selects its jobs', async () => {
    const { Charge, Refund, quayside, send, work } = await open()
    const paid = await send(new Charge({ order: 'o-1' }))
    const declined = await send(new Charge({ order: 'o-2', error: 'Card declined' }))
    await work()
    const refund = await send(new Refund({ key: 'approved' }), { queue: 'slow' })
    const idsFor = async (...flags) =>
      (await quayside('queue:jobs', '--format=json', ...flags)).json.items.map(({ id }) => id).sort()

    expect(await idsFor('--tag', 'order:o-1')).toEqual([paid])
    expect(await idsFor('--job', 'charge')).toEqual([paid, declined].sort())
    expect(await idsFor('--status', 'Failed')).toEqual([declined])
    expect(await idsFor('--queue', 'slow', '--since', '1h')).toEqual([refund])
    expect(await quayside('queue:jobs', '--since', '2100-01-01')).toMatchObject({ stdout: 'No tracked job matches.\n' })
  })

  test('it lists the newest first, and says how to get the next page', async () => {
    const { Charge, quayside, send } = await open()
    const older = await send(new Charge({ order: 'o-1' }))
    await quayside('queue:dispatch', 'Charge', '{"order":"o-2"}')

    const first = await quayside('queue:jobs', '--limit', '1')
    expect(rowOf(first, 'Charge').slice(2)).toEqual(['Charge', 'queued', 'default', 'order:o-2, card payments'])
    const second = await quayside('queue:jobs', '--limit', '1', '--cursor', /--cursor (\S+)/.exec(first.stderr)[1])
    expect(rowOf(second, 'Charge')[0]).toBe(older)
    expect(second.stderr).toBe('')
  })

  test.for([
    ['--status=done', /Choose from: queued, delayed/],
    ['--since=yesterday', /such as 30m/],
    ['--limit=1001', /--limit can be 1000 at most/],
    ['--cursor=2', /cursor/],
  ])('%s is refused with the remedy', async ([flag, remedy]) => {
    const { quayside } = await open()
    expect(await quayside('queue:jobs', flag)).toMatchObject({ code: 2, stderr: expect.stringMatching(remedy) })
  })
})

describe('queue:notify', () => {
  test('it wakes a workflow with the first data, and bad JSON notifies nothing', async () => {
    const { Refund, queue, quayside, send, work } = await open()
    const id = await send(new Refund({ key: 'approved:r-1' }))
    await work()

    const refused = await quayside('queue:notify', 'approved:r-1', '{by: support}')
    expect(refused).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(/not (valid )?JSON/) })
    const notified = await quayside('queue:notify', 'approved:r-1', '{"by":"support"}')
    expect(notified).toMatchObject({ code: 0, stdout: 'Notified 1 waiting run.\n' })
    const repeated = await quayside('queue:notify', 'approved:r-1', '{"by":"sales"}')
    expect(repeated).toMatchObject({ code: 0, stdout: expect.stringMatching(/no run was waiting.*notified before/) })
    await work()

    expect(await queue.findJob(id)).toMatchObject({ status: 'completed', result: { by: 'support' } })
    expect(rowOf(await quayside('queue:job', id), 'approval').at(-1)).toBe('notified of approved:r-1')
  })

  test('the data may be left out', async () => {
    const { Refund, queue, quayside, send, work } = await open()
    const id = await send(new Refund({ key: 'approved' }))
    await work()
    expect((await quayside('queue:notify', 'approved', '--format=json')).json).toEqual({ first: true, waiting: 1 })
    await work()
    expect(await queue.findJob(id)).toMatchObject({ status: 'completed', result: undefined })
  })
})

test('queue:send reaches an inbox, and queue:retry needs --resume for a workflow that has acted on its error', async () => {
  const { Order, queue, quayside, send, work } = await open()
  const id = await send(new Order({}))
  expect(await quayside('queue:send', id, '"Main Street"', '--message-id=m')).toMatchObject({
    code: 0,
    stdout: `Sent to ${id}\n`,
  })
  await work()
  expect(await quayside('queue:send', id, '"late"')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has failed'),
  })
  const refused = await quayside('queue:retry', 'all', '--force')
  expect(refused).toMatchObject({
    code: 1,
    stdout: '0 failed jobs retried.\n',
    stderr: expect.stringContaining('--resume'),
  })
  expect(await quayside('queue:retry', id, '--resume')).toMatchObject({ code: 0 })
  expect(await queue.findJob(id)).toMatchObject({ status: 'queued', steps: [{ result: 'Main Street' }, {}, {}] })
})

test('queue:replay runs a finished job again under a new id, and refuses any other', async () => {
  const { Charge, queue, quayside, send, work } = await open()
  const id = await send(new Charge({ order: 'o-1' }))
  expect(await quayside('queue:replay', id)).toMatchObject({ code: 2, stderr: expect.stringContaining('not finished') })
  expect(await quayside('queue:replay', 'nothing')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"nothing"'),
  })
  await work()

  const [again] = (await quayside('queue:replay', id)).lines('Queued')
  await work()
  expect(again).not.toBe(id)
  expect(await queue.findJob(again)).toMatchObject({ status: 'completed', result: { charged: 'o-1' } })
})

test('queue:dispatch --key queues one job for a key, and tracks it', async () => {
  const { queue, quayside, work } = await open()
  const dispatch = (...args) => quayside('queue:dispatch', 'Plain', '--key', 'o-1', ...args)
  const [id] = (await dispatch('{"n":1}')).lines('Queued')
  await work()

  expect(await dispatch('{"n":2}')).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Not queued.*duplicate/) })
  expect((await dispatch('--format=json')).json).toEqual({ id, status: 'duplicate' })
  expect(await dispatch('--file', 'jobs.jsonl')).toMatchObject({ code: 2, stderr: expect.stringContaining('"key"') })
  expect((await queue.listJobs()).items).toMatchObject([{ id, key: 'o-1', data: { n: 1 }, status: 'completed' }])
})

test('queue:dispatch gives a job its priority and tags', async () => {
  const { queue, quayside, work } = await open()
  const started = []
  queue.on('job.processing', ({ id }) => started.push(id))
  const [normal] = (await quayside('queue:dispatch', 'Plain')).lines('Queued')
  const [urgent] = (
    await quayside('queue:dispatch', 'Plain', '--priority', 'High', '--tag', 'a,b', '--tag', 'c')
  ).lines('Queued')
  await work()
  expect([started, (await queue.findJob(urgent)).tags]).toEqual([
    [urgent, normal],
    ['a,b', 'c'],
  ])
})

test('queue:cancel ends a queued job and a waiting workflow, but not a finished job', async () => {
  const { Charge, Refund, queue, quayside, send, work } = await open()
  const waiting = await send(new Refund({ key: 'approved' }))
  await work()
  const queued = await send(new Charge({ order: 'o-1' }))

  for (const id of [waiting, queued]) {
    expect(await quayside('queue:cancel', id)).toMatchObject({ code: 0, stdout: 'Cancelled.\n' })
  }
  await work()
  expect(await queue.findJob(queued)).toMatchObject({ status: 'cancelled', attempts: [] })
  expect(rowOf(await quayside('queue:job', waiting), 'approval')).toContain('cancelled')
  expect(await quayside('queue:cancel', queued)).toMatchObject({ code: 1, stderr: expect.stringContaining(queued) })
})

test("users' text reaches the terminal with its control codes spelt out", async () => {
  const { Charge, Refund, quayside, send, work } = await open()
  const text = 'a\u001b[2J\u009b31m\r\u202eb'
  const completed = await send(new Charge({ order: text }), { key: text })
  const failed = await send(new Charge({ order: 'o-1', error: text }))
  const waiting = await send(new Refund({ step: text, key: text }))
  await work()

  const commands = [['queue:jobs'], ...[completed, failed, waiting, text].map((id) => ['queue:job', id])]
  for (const command of [...commands, ['queue:replay', text], ['queue:cancel', text]]) {
    const { stdout, stderr } = await quayside(...command)
    expect(stdout + stderr).toContain(String.raw`a\u001b[2J\u009b31m`)
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u)
  }
})
