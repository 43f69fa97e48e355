import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { chunk } from '../../src/support/collections.ts'
import { importFrom } from '../checkout.ts'
import { CHAIN_LENGTH, STEPS } from '../workload.ts'

export async function connectionTo({ checkout, driver, url, name, synchronous }) {
  if (driver === 'memory') return (await importFrom(checkout, 'quayside')).memory()
  if (driver === 'sqs') return (await importFrom(checkout, 'quayside/sqs')).sqs({ prefix: name })
  if (driver === 'redis')
    return (await importFrom(checkout, 'quayside/redis')).redis({ url, prefix: name, blockFor: 1 })
  return (await importFrom(checkout, 'quayside/database')).database({
    url,
    table: name,
    ...(synchronous && { synchronous }),
  })
}

function jobOfKind(kind, { Job, Workflow, writeStream }, { onJob, onWaiting }) {
  const withSteps = (Base) =>
    class extends Base {
      async handle() {
        for (const name of STEPS) await this.step(name, () => this.data.n)
        return onJob(this.data)
      }
    }
  class Plain extends Job {
    handle() {
      return onJob(this.data)
    }
  }
  const kinds = {
    unique: () =>
      class extends Plain {
        static unique = true
        uniqueId() {
          return `${this.data.n}`
        }
      },
    tracked: () =>
      class extends Plain {
        static tracked = true
      },
    streaming: () =>
      class extends Job {
        static tracked = true
        async handle() {
          for (let token = 0; token < this.data.tokens; token++) await sleep(10, writeStream(Date.now()))
        }
      },
    steps: () => withSteps(Job),
    workflow: () => withSteps(Workflow),
    waiting: () =>
      class extends Workflow {
        async handle() {
          await this.step('before', onWaiting)
          await this.waitFor('approval', `approved:${this.data.n}`, { timeout: 60 })
          await this.step('after', () => onJob(this.data))
        }
      },
    receiving: () =>
      class extends Workflow {
        async handle() {
          await this.step('before', onWaiting)
          await this.receive('approval', { timeout: 60 })
          await this.step('after', () => onJob(this.data))
        }
      },
  }
  return kinds[kind]?.() ?? Plain
}

export async function configure(place, hooks = {}) {
  const quayside = await importFrom(place.checkout, 'quayside')
  const Work = jobOfKind(place.kind, quayside, hooks)
  class End extends quayside.Job {
    handle() {
      hooks.onBatchEnd()
    }
  }
  const connections = { main: await connectionTo(place) }
  const manager = quayside.configureQueue({ connections, jobs: { Work, End }, logger: false })
  manager.on('error', console.error)
  return { manager, Work, End }
}

export async function open(place, hooks) {
  const { manager, Work, End } = await configure(place, hooks)
  await manager.setup()
  // The first worker loads its code, which the peers do at their import. From source, that takes a third of a second.
  await manager.work({ signal: AbortSignal.abort() })
  const toJobs = (payloads) => payloads.map((data) => new Work(data))
  let lastId: string
  return {
    async push(payloads) {
      const jobs = toJobs(payloads)
      if (place.kind === 'chain') await Promise.all(chunk(jobs, CHAIN_LENGTH).map((links) => manager.chain(links)))
      else lastId = (await manager.dispatchMany(jobs)).at(-1).id
    },
    async pushOne(data) {
      lastId = (await manager.dispatch(new Work(data))).id
    },
    pushBatch: (payloads) => manager.batch(toJobs(payloads)).onSuccess(End).dispatch(),
    notify: ({ n }) =>
      place.kind === 'receiving' ? manager.send(lastId, { n }) : manager.notify(`approved:${n}`, { n }),
    async lastResult() {
      assert.equal((await manager.findJob(lastId)).status, 'completed')
      return manager.result(lastId)
    },
    lastStream: () => manager.readStream(lastId),
    async count() {
      const { ready, delayed, reserved } = await manager.size()
      return ready + delayed + reserved
    },
    workOnce: () => manager.work({ once: true }),
    work: (concurrency = 500) => manager.work({ concurrency, sleep: 1 }),
  }
}
