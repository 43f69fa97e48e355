import { createHmac } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { drain, runJob } from 'quayside/testing'
import { expect, onTestFinished, test, vi } from 'vitest'
import { memoryQueue, openPage } from './samples.ts'

const { DeliverWebhook } = await openPage('docs/recipes/webhooks.md').load('deliver-webhook.ts')

const webhook = (customerId) => new DeliverWebhook({ customerId, event: { type: 'order.paid' } })
const webhooks = (count, customerId) => Array.from({ length: count }, () => webhook(customerId))

/** Serves the endpoint of every customer. `answer` gives the status and the headers of each reply. */
async function openEndpoints(answer = (_customerId) => [200]) {
  const requests = []
  const server = createServer(async (request, response) => {
    const customerId = request.url.slice(1)
    requests.push({ customerId, body: await text(request), signature: request.headers['x-signature'] })
    response.writeHead(...(await answer(customerId))).end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const find = async (id) => ({ url: `http://127.0.0.1:${server.address().port}/${id}`, secret: `secret of ${id}` })
  vi.stubGlobal('endpoints', { find })
  const countFor = (id) => requests.filter(({ customerId }) => customerId === id).length
  return { queue: memoryQueue({ DeliverWebhook }), requests, countFor }
}

test('a webhook is signed, and has the same id when it is retried', async () => {
  const { queue, requests } = await openEndpoints(() => [requests.length < 3 ? 503 : 200])
  const { id } = await queue.dispatch(webhook('acme'))
  await drain(queue)
  const body = JSON.stringify({ id, event: { type: 'order.paid' } })
  const signature = createHmac('sha256', 'secret of acme').update(body).digest('hex')
  expect(requests).toEqual(Array(3).fill({ customerId: 'acme', body, signature }))
})

test('a customer gets 60 a minute, and their backlog does not hold up another', async () => {
  const { queue, countFor } = await openEndpoints()
  await queue.dispatchMany([...webhooks(70, 'busy'), webhook('quiet')])
  await drain(queue, { seconds: 0 })
  expect([countFor('busy'), countFor('quiet')]).toEqual([60, 1])
  await drain(queue)
  expect(countFor('busy')).toBe(70)
})

test('a slow customer has five requests open, while another is served', async () => {
  const reply = Promise.withResolvers()
  const { queue, countFor } = await openEndpoints((id) => (id === 'slow' ? reply.promise : [200]))
  let heldBack = 0
  queue.on('job.released', () => heldBack++)
  await queue.dispatchMany([...webhooks(8, 'slow'), webhook('quick')])
  const working = queue.work({ concurrency: 6, stopWhenEmpty: true })
  // A worker first loads the whole engine, which is slow on a busy machine.
  await new Promise((resolve) => queue.on('worker.started', resolve))
  await expect.poll(() => [countFor('slow'), heldBack, countFor('quick')], { timeout: 10_000 }).toEqual([5, 3, 1])

  reply.resolve([200])
  await working
  await drain(queue)
  expect(countFor('slow')).toBe(8)
})

test.for([
  [429, { 'retry-after': '120' }, { kind: 'deferred', delaySeconds: 120 }],
  [429, { 'retry-after': '1e99' }, { kind: 'deferred', delaySeconds: 3600 }],
  [429, { 'retry-after': 'soon' }, { kind: 'deferred', delaySeconds: 60 }],
  [410, {}, { kind: 'failed' }],
  [307, { location: '/elsewhere' }, { kind: 'retry' }],
])('the answer %i %j gives %j', async ([status, headers, outcome]) => {
  const { requests } = await openEndpoints(() => [status, headers])
  expect(await runJob(webhook('acme'))).toMatchObject(outcome)
  expect(requests).toHaveLength(1)
})
