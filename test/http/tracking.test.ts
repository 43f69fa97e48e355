import { randomBytes } from 'node:crypto'
import { reportProgress, Workflow, withTenant, writeStream } from 'quayside'
import { expect, test } from 'vitest'
import { jobClass, raise } from '../features/app.ts'
import { openSite } from './site.ts'

const Report = jobClass(async ({ data }) => {
  await reportProgress(50)
  return data.isBad ? raise('Card 4242 was declined') : { rows: 2n ** 60n }
})

test('POST /jobs takes a key, and GET /jobs/:id gives its tenant the outcome without data or error text', async () => {
  const site = await openSite({ jobs: { Report } }, { dispatchable: ['Report'] })
  const acme = { as: 'acme' }
  const post = async (key, data) => (await site.post('/jobs', { job: 'Report', key, data }, acme)).json()
  const { id } = await post('first', { card: 'visa-card' })
  expect(await post('first', {})).toEqual({ id, status: 'duplicate' })
  const bad = await post('second', { isBad: true, card: 'visa-card' })
  expect(await site.get(`/jobs/${id}`, acme)).toMatchObject({ status: 'queued' })
  await site.workOff()

  const [completed, failed] = await Promise.all([id, bad.id].map((it) => site.get(`/jobs/${it}`, acme)))
  expect(completed).toMatchObject({ status: 'completed', progress: 50, result: { rows: String(2n ** 60n) } })
  expect(failed).toMatchObject({ status: 'failed' })
  expect(JSON.stringify([completed, failed])).not.toMatch(/visa-card|declined/)
  expect((await site.request(`/jobs/${id}`, { as: 'globex' })).status).toBe(404)
})

test('POST /jobs sends its jobs in order, whether or not they have keys', async () => {
  const ran = []
  const Post = jobClass(({ data }) => void ran.push(data.n))
  const site = await openSite({ jobs: { Post } }, { dispatchable: ['Post'] })
  const entries = ['a', undefined, 'a', 'b', undefined].map((key, n) => ({ job: 'Post', key, data: { n } }))
  const results = await (await site.post('/jobs', entries, { as: 'acme' })).json()
  await site.workOff({ concurrency: 1 })

  expect(results.map(({ status }) => status)).toEqual(['queued', 'queued', 'duplicate', 'queued', 'queued'])
  expect(ran).toEqual([0, 1, 3, 4])
})

test('POST /notifications/:key wakes a workflow, and needs the action notify', async () => {
  class Approve extends Workflow {
    async handle() {
      return (await this.waitFor('approval', 'approved/7', { timeout: 3600 })).data
    }
  }
  const authorize = (request, action) => action === request.headers.get('x-as')
  const site = await openSite({ jobs: { Approve } }, { authorize })
  const { id } = await site.queue.dispatch(new Approve({}))
  await site.workOff()
  const notify = (data, as = 'notify') => site.post('/notifications/approved%2F7', data, { as })

  expect((await notify({ by: 'Eve' }, 'watch')).status).toBe(403)
  expect(await (await notify({ by: 'Ada' })).json()).toEqual({ first: true, waiting: 1 })
  expect(await (await notify(undefined)).json()).toEqual({ first: false, waiting: 0 })
  await site.workOff()
  expect(await site.queue.result(id)).toEqual({ by: 'Ada' })
})

test('a long timeline keeps an early wait, and the page notifies its exact key', async () => {
  class Import extends Workflow {
    async handle() {
      const approval = this.waitFor('approval', ' approved ', { timeout: 3600 })
      await this.sleep('start', 0)
      for (let row = 0; row < 210; row++) await this.step(`row ${row}`, () => row)
      return (await approval).data
    }
  }
  const site = await openSite({ jobs: { Import } })
  const { id } = await site.queue.dispatch(new Import({}))
  await site.workOff()
  const { job } = await site.get(`/dashboard/job?id=${id}`)
  expect(job).toMatchObject({ earlierSteps: 11, attempts: [{ outcome: 'waiting' }] })
  expect([job.steps.length, job.steps[0].keys]).toEqual([201, [' approved ']])

  await site.post('/dashboard/notify?key=%20approved%20', 'yes')
  await site.workOff()
  expect(await site.get(`/jobs/${id}`)).toMatchObject({ status: 'completed', result: 'yes' })
})

test('an encrypted job is found by its tag, and nothing that is sealed is served', async () => {
  const Secret = jobClass(
    async (job) => {
      await reportProgress('secret progress')
      await job.step('charge', () => 'secret step')
      return job.attempt === 1 ? raise('secret error') : 'secret result'
    },
    { encrypted: true, tries: 2, backoff: 0, tags: () => ['order:1'] },
  )
  const site = await openSite({ jobs: { Charge: Secret }, encryptionKeys: [randomBytes(32).toString('base64')] })
  const { id } = await site.queue.dispatch(new Secret({ card: 'secret data' }))
  await site.workOff()
  for (const path of [`/jobs/${id}`, `/dashboard/job?id=${id}`, '/dashboard/jobs?q=order:1']) {
    const body = await (await site.request(path)).text()
    expect(body).toContain('"status":"completed"')
    expect(body).not.toContain('secret')
  }
})

test('a search that matches both a tag and a name pages through each job once', async () => {
  const Mail = jobClass(undefined, { tracked: true })
  const Other = jobClass(undefined, { tags: () => ['mail'] })
  const site = await openSite({ jobs: { Mail, Other } })
  const jobs = Array.from({ length: 90 }, (_, n) => (n % 3 === 0 ? new Other({}) : new Mail({})))
  const ids = (await site.queue.dispatchMany(jobs)).map(({ id }) => id)
  const found = []
  for (let cursor = ''; cursor !== undefined; ) {
    const page = await site.get(`/dashboard/jobs?q=mail&cursor=${cursor}`)
    found.push(...page.items.map(({ id }) => id))
    cursor = page.cursor
  }
  expect(found).toEqual(ids.toReversed())
})

test("GET /jobs/:id/stream sends a job's stream to its tenant, resumes, ends, and keeps an encrypted one to itself", async () => {
  const Answer = jobClass((job) => job.step('answer', () => void ['a\n', 2n].map(writeStream)), { tracked: true })
  const Secret = jobClass(() => writeStream('hush'), { tracked: true, encrypted: true })
  const encryptionKeys = [randomBytes(32).toString('base64')]
  const site = await openSite({ jobs: { Answer, Secret }, encryptionKeys }, { dispatchable: ['Answer', 'Secret'] })
  const acme = { as: 'acme' }
  const start = async (job) => `/jobs/${(await (await site.post('/jobs', { job, data: {} }, acme)).json()).id}/stream`
  const [path, secretPath] = [await start('Answer'), await start('Secret')]
  const live = (await site.request(path, acme)).text()
  await site.workOff()

  const dataIn = (text) => Array.from(text.matchAll(/^data: (.*)$/gm), ([, json]) => JSON.parse(json))
  const [first, second] = dataIn(await live)
  expect([first, second]).toMatchObject([{ step: 'answer', data: 'a\n' }, { data: '2' }])
  expect(await live).toMatch(/event: end\ndata: \{\}\n\n$/)
  expect(dataIn(await (await site.request(`${path}?after=${first.id}`, acme)).text())).toEqual([second, {}])
  expect((await site.request(`${path}?after=soon`, acme)).status).toBe(400)
  expect((await site.request(path, { as: 'globex' })).status).toBe(404)
  expect((await site.request(secretPath, acme)).status).toBe(403)
})

test('a message reaches its workflow once, from its own tenant, and is refused after the end', async () => {
  class Chat extends Workflow {
    async handle() {
      return [await this.receive('first', { timeout: 600 }), await this.receive('second', { timeout: 600 })]
    }
  }
  const site = await openSite({ jobs: { Chat } })
  const { id } = await withTenant('acme', () => site.queue.dispatch(new Chat({})))
  const send = async (data, as, query = '') => {
    const response = await site.post(`/jobs/${id}/messages${query}`, data, { as })
    return [response.status, (await response.json()).status]
  }
  expect(await send('Hello', 'globex')).toEqual([404, undefined])
  expect(await send(undefined, 'acme')).toEqual([400, undefined])
  expect(await send('Hello', 'acme', '?messageId=m1')).toEqual([202, 'sent'])
  expect(await send('Hello', 'acme', '?messageId=m1')).toEqual([202, 'duplicate'])
  expect(await send(false, 'operator')).toEqual([202, 'sent'])
  await site.workOff()
  expect(await site.queue.result(id)).toEqual([{ data: 'Hello' }, { data: false }])
  expect(await send('Late', 'acme')).toEqual([409, undefined])
})
