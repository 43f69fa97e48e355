import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import { configureQueue, memory } from 'quayside'
import { drain } from 'quayside/testing'
import { afterAll, afterEach, beforeEach, expect, test, vi } from 'vitest'
import { app } from '../../examples/agent/app.ts'
import queue from '../../examples/agent/queue.config.ts'
import { model, sandboxes } from '../../examples/agent/stand-ins.ts'
import { scratchDirectory } from '../support/scratch.ts'

vi.mock('../../examples/agent/queue.config.ts', async () => {
  const { Conversation } = await import('../../examples/agent/conversation.ts')
  return { default: configureQueue({ connections: { memory: memory() }, jobs: { Conversation }, logger: false }) }
})

let folder = ''
beforeEach(() => {
  folder = scratchDirectory()
  vi.stubEnv('TMPDIR', folder)
  vi.spyOn(sandboxes, 'run')
  vi.spyOn(model, 'answer').mockImplementation(async function* (history) {
    yield history.at(-1).text === 'run' ? { command: 'ls' } : { token: `${history.length} so far` }
  })
})
afterEach(async () => {
  await drain(queue)
  vi.restoreAllMocks()
  vi.unstubAllEnvs()
})
afterAll(() => queue.close())

const question = (text) => ({ text, messageId: randomUUID() })
const settle = () => drain(queue, { seconds: 60 })

function post(user, path, body = {}, headers = {}) {
  const all = { cookie: `session=${user}`, 'content-type': 'application/json', ...headers }
  return app.request(`/conversations${path}`, { method: 'POST', headers: all, body: JSON.stringify(body) })
}

async function begin(user, first) {
  const { id } = await (await post(user, '', first)).json()
  await settle()
  return id
}

const textsOf = async (id) => (await Array.fromAsync(queue.readStream(id))).map(({ data }) => data.text)

test('only its owner can read, write to, approve or stop a conversation', async () => {
  const first = question('run')
  const id = await begin('owner', first)
  const statusesFor = async (user) => {
    const stream = await app.request(`/queue/jobs/${id}/stream`, { headers: { cookie: `session=${user}` } })
    await stream.body.cancel()
    const message = await post(user, `/${id}/messages`, question('hello'))
    const decision = await post(user, `/${id}/decisions`, { turn: 0, approved: true })
    await settle()
    return [stream, message, decision, await post(user, `/${id}/stop`)].map(({ status }) => status)
  }
  expect(await statusesFor('')).toEqual([403, 401, 401, 401])
  expect(await statusesFor('other')).toEqual([403, 404, 404, 404])
  expect(await begin('other', first)).not.toBe(id)
  const fromAnotherSite = { origin: 'https://other.example', 'content-type': 'text/plain' }
  expect(await post('owner', `/${id}/stop`, {}, fromAnotherSite)).toMatchObject({ status: 403 })
  expect(sandboxes.run).not.toHaveBeenCalled()

  expect(await statusesFor('owner')).toEqual([200, 200, 200, 200])
  await settle()
  expect(await textsOf(id)).toEqual(['run', 'Run ls?', '12 tests passed.', 'hello', '4 so far'])
  expect(await post('owner', `/${id}/messages`, question('late'))).toMatchObject({ status: 409 })
})

test('a bad message or id is refused, and a repeated message is received once', async () => {
  const [first, second] = [question('one'), question('two')]
  const id = await begin('owner', first)
  expect(await begin('owner', first)).toBe(id)
  const statuses = []
  for (const body of [second, second, question(' '), { text: 'no id' }, question('x'.repeat(20_000))])
    statuses.push((await post('owner', `/${id}/messages`, body)).status)
  expect(statuses).toEqual([200, 200, 400, 400, 413])
  for (const badId of ['nonsense', '%20', 'x'.repeat(2000)])
    expect(await post('owner', `/${badId}/stop`)).toMatchObject({ status: 404 })
  await drain(queue)
  expect(await textsOf(id)).toEqual(['one', '1 so far', 'two', '3 so far'])
})

test('a long conversation holds one sandbox at a time, and an approval runs one command', async () => {
  const id = await begin('owner', question('run'))
  await post('owner', `/${id}/decisions`, { turn: 0, approved: true })
  for (let turn = 1; turn < 20; turn++) await post('owner', `/${id}/messages`, question('hello'))
  for (let turn = 20; turn < 23; turn++) await post('owner', `/${id}/messages`, question('run'))
  await settle()
  const { runId } = await queue.findJob(id)
  expect(runId).not.toBe(id)
  expect(readdirSync(folder)).toEqual([`sandbox-${runId}`])

  await post('owner', `/${id}/decisions`, { turn: 20, approved: false })
  await post('owner', `/${id}/decisions`, { turn: 21, approved: true })
  await drain(queue)
  const outcomes = (await textsOf(id)).filter((text) => /passed|approved/.test(text))
  expect(outcomes).toEqual(['12 tests passed.', 'Not approved.', '12 tests passed.', 'Not approved.'])
  expect([(await queue.findJob(id)).status, readdirSync(folder)]).toEqual(['completed', []])
})

test('an outage of the model costs one answer, and the conversation goes on', async () => {
  for (let tries = 0; tries < 3; tries++) model.answer.mockThrowOnce(new Error('Overloaded'))
  const id = await begin('owner', question('hello'))
  await post('owner', `/${id}/messages`, question('again'))
  await drain(queue)
  expect(await textsOf(id)).toEqual(['hello', 'Please try again.', 'again', '2 so far'])
})

test('the sandbox is given back if the conversation fails', async () => {
  sandboxes.run.mockRejectedValue(new Error('Out of disk'))
  const id = await begin('owner', question('run'))
  await post('owner', `/${id}/decisions`, { turn: 0, approved: true })
  await drain(queue)
  expect(await queue.findJob(id)).toMatchObject({ status: 'failed', error: { message: 'Out of disk' } })
  expect(readdirSync(folder)).toEqual([])
})

test('a stop in mid-answer aborts the model, which is not asked again', async () => {
  const { id } = await (await post('owner', '', question('hello'))).json()
  model.answer.mockImplementation(async function* (_history, signal) {
    yield { token: 'Well' }
    await Promise.all([once(signal, 'abort'), post('owner', `/${id}/stop`)])
    signal.throwIfAborted()
  })
  await drain(queue)
  expect(await queue.findJob(id)).toMatchObject({ status: 'cancelled' })
  expect([await textsOf(id), readdirSync(folder)]).toEqual([['hello', 'Well'], []])
})
