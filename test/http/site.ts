import { once } from 'node:events'
import { createServer } from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { memory } from 'quayside'
import { createHttpApp } from 'quayside/http'
import { onTestFinished } from 'vitest'
import { QueueManager } from '../../src/manager.ts'
import { systemClock } from '../../src/support/clock.ts'

/** The header `x-as` says who asks: `operator`, or a tenant. Without it, nobody is let in. */
const byHeader = (request) => {
  const who = request.headers.get('x-as')
  return who === 'operator' || (who !== null && { tenant: who })
}

/** Serves a Node request listener on a free port, until the test ends. */
export async function listen(listener, afterTest = onTestFinished) {
  const server = createServer(listener)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  afterTest(() => void server.close().closeAllConnections())
  return { server, url: `http://127.0.0.1:${server.address().port}` }
}

export const listenerOf = (fetch) => getRequestListener(fetch, { overrideGlobalObjects: false })

/** The HTTP app on a real server. By default its queue is in memory. */
export async function openSite(config = {}, options = {}, clock = systemClock) {
  const queue = new QueueManager({ logger: false, connections: { memory: memory() }, ...config }, clock)
  onTestFinished(() => queue.close())
  const app = createHttpApp(queue, { authorize: byHeader, ...options })
  const { url, server } = await listen(listenerOf(app.fetch))
  const request = (path, { as = 'operator', headers = {}, ...init } = {}) =>
    fetch(url + path, { headers: { ...(as && { 'x-as': as }), ...headers }, ...init })
  return {
    queue,
    app,
    server,
    url,
    request,
    get: async (path, init = {}) => (await request(path, init)).json(),
    post: (path, body = undefined, init = {}) => request(path, { method: 'POST', body: JSON.stringify(body), ...init }),
    workOff: (options = {}) => queue.work({ stopWhenEmpty: true, concurrency: 100, ...options }),
  }
}

/** Reads an event stream until it has given this many events, or has ended. */
export async function eventsOf(response, count) {
  let received = ''
  let events = []
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    received += chunk
    events = [...received.matchAll(/^id: (.*)\nevent: (.*)\ndata: (.*)\n\n/gm)]
    if (events.length >= count) break
  }
  return events.map(([, id, event, data]) => ({ id, event, data: JSON.parse(data) }))
}
