import { once } from 'node:events'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { withTenant } from 'quayside'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/support/clock.ts'
import { times } from '../support/times.ts'
import { eventsOf, openSite } from './site.ts'

test('Last-Event-ID resumes with no gap', async () => {
  const site = await openSite()
  const stream = await site.request('/channels/import')
  await site.queue.publish('import', 'row', 1)
  const [{ id }] = await eventsOf(stream, 1)
  for (const row of [2, 3]) await site.queue.publish('import', 'row', row)
  const resumed = await site.request('/channels/import', { headers: { 'last-event-id': id } })
  expect(await eventsOf(resumed, 2)).toMatchObject([{ data: 2 }, { data: 3 }])
})

test('a line break in a name or in data stays text, and a tenant hears only its own', async () => {
  const site = await openSite()
  const stream = await site.request('/channels/news', { as: 'acme' })
  await withTenant('globex', () => site.queue.publish('news', 'secret'))
  await withTenant('acme', () => site.queue.publish('news', 'a\ndata: forged', 'b\n\nevent: forged'))
  expect(await eventsOf(stream, 1)).toMatchObject([{ event: 'a\\ndata: forged', data: 'b\n\nevent: forged' }])
})

test('a client that reconnects on a spare socket does not keep a closing server open', async () => {
  const { server, queue } = await openSite()
  const spare = connect(server.address().port, '127.0.0.1')
  await once(server, 'connection')
  const closed = once(server.close(), 'close')
  await queue.close()
  spare.write('GET /channels/news HTTP/1.1\r\nhost: localhost\r\nx-as: operator\r\n\r\n')
  expect(await text(spare)).toMatch(/^HTTP\/1.1 200 .*retry: 1000/s)
  await closed
})

test('a queue that is used again after close() still streams', async () => {
  const site = await openSite()
  await site.queue.close()
  const stream = await site.request('/channels/news')
  await site.queue.publish('news', 'item', 1)
  expect(await eventsOf(stream, 1)).toMatchObject([{ data: 1 }])
})

test('1,000 clients each get every event', async () => {
  const site = await openSite()
  const streams = []
  while (streams.length < 1000) streams.push(...(await Promise.all(times(100, () => site.request('/channels/news')))))
  for (const number of [1, 2, 3]) await site.queue.publish('news', 'item', number)
  const heard = await Promise.all(streams.map(async (stream) => (await eventsOf(stream, 3)).map(({ data }) => data)))
  expect(heard).toEqual(times(1000, () => [1, 2, 3]))
})

test('a client that stops reading is dropped', async () => {
  const stall = Promise.withResolvers()
  const clock = {
    ...systemClock,
    after(ms, callback) {
      if (ms === 10_000) stall.resolve(callback)
      return systemClock.after(ms, callback)
    },
  }
  const site = await openSite({}, {}, clock)
  const response = await site.app.request('/channels/news', { headers: { 'x-as': 'operator' } })
  await site.queue.publish('news', 'item', 1)
  const passTenSeconds = await stall.promise
  passTenSeconds()
  await expect(response.text()).rejects.toThrow('too slow')
})

test('?from=start replays a channel, and only an operator who may inspect can name its tenant', async () => {
  const authorize = (request, action) => action === 'watch' || request.headers.get('x-as') === 'operator'
  const site = await openSite({}, { authorize })
  await withTenant('acme', () => site.queue.publish('news', 'item', 1))
  const path = '/channels/news?from=start&tenant=acme'
  expect(await eventsOf(await site.request(path), 1)).toMatchObject([{ data: 1 }])
  expect((await site.request(path, { as: 'public' })).status).toBe(403)
  expect((await site.get('/channels/news?from=end')).error).toContain('must be "start"')
})
