import { EventEmitter, once } from 'node:events'
import { Job } from 'quayside'
import { vi } from 'vitest'
import { Deadline } from '../../src/delivery/deadline.ts'
import { consumeOne } from '../../src/executor/consume.ts'
import { QueueManager } from '../../src/manager.ts'
import { engineOf } from '../../src/runtime/engine.ts'
import { systemClock } from '../../src/support/clock.ts'
import { intercepted } from '../support/intercept.ts'

const EVENTS = 'queued processing processed released retrying failed'.split(' ').map((name) => `job.${name}`)
const OTHER_EVENTS = ['batch.finished', 'batch.cancelled', 'worker.started', 'worker.stopped', 'error']
const NEVER = new Promise(() => {})

/** A job class in one expression. `handle` gets the job, and `methods` go on the prototype. */
export function jobClass(handle = (_job) => {}, statics = {}, methods = {}) {
  class Anonymous extends Job {
    handle() {
      return handle(this)
    }
  }
  Object.assign(Anonymous.prototype, methods)
  return Object.assign(Anonymous, statics)
}

export function raise(message) {
  throw new Error(message)
}

/** An application on one backend: any number of processes, each with a manager, and what happened in them. */
export class App {
  events = []
  /** Every request that any of its processes made of the driver. */
  calls = []
  #changes = new EventEmitter().setMaxListeners(0)
  #managers = []
  #skewMs = 0
  #expiring = new Map()
  #reserved = new Map()
  #drivers = []

  constructor(space, config = {}, connectionOptions = {}) {
    this.space = space
    this.config = config
    this.connectionOptions = connectionOptions
    this.queue = this.process()
  }

  /** Another process. If `diesAt(call)` gives `before` or `after`, it does nothing from that point on. */
  process({ intercept = (_call, pass) => pass(), diesAt = (_call) => undefined, config = {} } = {}) {
    const death = Promise.withResolvers()
    let isDead = false
    const underWay = new Set()
    const die = () => {
      isDead = true
      death.resolve(Promise.allSettled(underWay))
      return NEVER
    }
    const watch = async (call, pass) => {
      const fate = diesAt(call)
      if (isDead || fate === 'before') return die()
      this.calls.push(call)
      const request = Promise.resolve(intercept(call, pass)).then((result) => this.#track(call, result))
      underWay.add(request)
      const result = await request.finally(() => underWay.delete(request))
      return isDead || fate === 'after' ? die() : result
    }
    const clock = {
      ...systemClock,
      now: () => Date.now() + this.#skewMs,
      after: (ms, callback) => systemClock.after(ms, () => isDead || callback()),
    }
    const real = this.space.connect(this.connectionOptions)
    const onRealTime = { ...real, open: (context) => real.open({ ...context, clock: systemClock }) }
    const main = intercepted(onRealTime, watch, (driver, bare) => {
      this.#drivers.push(bare)
      return { ...driver, serverTime: undefined }
    })
    const settings = { logger: false, ...this.config, ...config }
    const manager = new QueueManager({ ...settings, connections: { main, ...settings.connections } }, clock)
    for (const name of [...EVENTS, ...OTHER_EVENTS]) {
      manager.on(name, (event) => {
        this.events.push(name === 'error' ? { type: name, error: event } : { ...event, type: name })
        this.#changes.emit('change')
      })
    }
    this.#managers.push({ manager, isDead: () => isDead })
    return Object.assign(manager, { died: death.promise, die })
  }

  seen(type) {
    return this.events.filter((event) => event.type === type)
  }

  async until(condition) {
    while (!condition()) await once(this.#changes, 'change')
  }

  /** Runs a worker until the condition holds. It is checked at each event. */
  async workUntil(condition, options = {}, manager = this.queue) {
    const stopping = new AbortController()
    const working = manager.work({ queue: 'default', sleep: 0.02, ...options, signal: stopping.signal })
    await Promise.race([working, typeof condition === 'function' ? this.until(condition) : condition])
    stopping.abort()
    await working
  }

  /** Runs a worker in another process, until that process dies where `diesAt` says. */
  async workUntilDeath(diesAt) {
    const doomed = this.process({ diesAt })
    doomed.work({ sleep: 0.02 })
    await doomed.died
  }

  /** Runs a worker until nothing is ready, delayed or reserved. */
  async workOff(options = {}, manager = this.queue) {
    const isEmpty = async () => {
      const sizes = await Promise.all([options.queue ?? 'default'].flat().map((queue) => this.queue.size(queue)))
      return sizes.every(({ ready, delayed, reserved }) => ready + delayed + reserved === 0)
    }
    do await this.workUntil(vi.waitUntil(isEmpty, { interval: 25, timeout: 50_000 }), options, manager)
    while (!(await isEmpty()))
  }

  /** One message through the code of a Lambda invocation, whatever the backend. Resolves with the seconds it took. */
  async invoke(timeoutSeconds, manager = this.queue) {
    const connection = await engineOf(manager).connection('main', undefined)
    const { clock, transport } = connection
    const startedAt = clock.now()
    const deadline = new Deadline(clock, () => startedAt + timeoutSeconds * 1000 - clock.now())
    for (const delivery of await transport.reserve('default', 1, 1000)) {
      await consumeOne({ connection, deadline }, delivery)
    }
    return (clock.now() - startedAt) / 1000
  }

  async failures(filter) {
    return (await this.queue.failed.list(filter)).items
  }

  async driver() {
    await engineOf(this.queue).connection('main', undefined)
    return this.#drivers[0]
  }

  /** As another producer would. */
  async sendRaw(...bodies) {
    await (await this.driver()).transport.send(bodies.map((body) => ({ queue: 'default', body, delayMs: 0 })))
  }

  /** Moves every process's clock. A server's cannot be moved, so its items and reservations are aged one by one. */
  async passTime(seconds) {
    const { store, transport } = await this.driver()
    // A job that has just started sets its timer in the next turn, and would count the jump as its own time.
    await new Promise(setImmediate)
    const ms = seconds * 1000
    this.#skewMs += ms
    for (const item of await store.get([...this.#expiring.values()])) {
      if (item?.ttlMs === undefined) continue
      await (item.ttlMs <= ms ? store.delete([item]) : store.put([{ ...item, ttlMs: Math.ceil(item.ttlMs - ms) }]))
    }
    if (ms < transport.reservationMs || this.#reserved.size === 0) return
    await transport.settle([...this.#reserved.values()].map((delivery) => ({ action: 'keep', delivery, delayMs: 0 })))
    this.#reserved.clear()
  }

  async close() {
    await Promise.all(this.#managers.map(({ manager, isDead }) => isDead() || manager.close()))
    await Promise.allSettled(this.#drivers.map((driver) => driver.close()))
  }

  #track({ name, args }, result) {
    const note = ({ partition, sort }) => this.#expiring.set(`${partition} ${sort}`, { partition, sort })
    if (name === 'store.swap') note(args[0])
    if (name === 'store.swapMany') for (const { key } of args[0]) note(key)
    if (name === 'store.put') args[0].filter(({ ttlMs }) => ttlMs).forEach(note)
    if (name === 'transport.reserve') for (const delivery of result) this.#reserved.set(delivery.messageId, delivery)
    if (name === 'transport.settle') for (const { delivery } of args[0]) this.#reserved.delete(delivery.messageId)
    return result
  }
}

/** For `process({ intercept })`: every message is sent twice. */
export const sendingTwice = async (call, pass) => {
  if (call.name === 'transport.send') await pass()
  return pass()
}

export const at = (name, when) => (call) => (call.name === name ? when : undefined)

/** For `diesAt`: just after a job's record has been given this status. */
export const afterStatus = (status) => (call) =>
  call.name === 'store.swap' && call.args[2]?.value.includes(`"status":"${status}"`) && 'after'
