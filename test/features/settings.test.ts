import { configureQueue, dispatch, dispatchSync, Job, memory } from 'quayside'
import { drain } from 'quayside/testing'
import { expect, test, vi } from 'vitest'
import { jobClass } from './app.ts'

const configure = (jobs = {}) => configureQueue({ connections: { memory: memory() }, jobs, logger: false })

class Base extends Job {
  handle() {}
}

async function expectRefusal(Work, message) {
  expect(() => configure({ Work })).toThrow(message)
  const manager = configure()
  expect(() => manager.jobs.register(Work)).toThrow(message)
  await expect(dispatch(new Work())).rejects.toThrow(message)
  await expect(dispatchSync(new Work())).rejects.toThrow(message)
  expect(await manager.size()).toEqual({ ready: 0, delayed: 0, reserved: 0 })
}

test.for([
  [{ retries: 3 }, {}, 'static tries'],
  [{ max_attempts: 3 }, {}, 'static tries'],
  [{ encrypt: true }, {}, 'static encrypted'],
  [{ timeOut: 5 }, {}, 'static timeout'],
  [{ queeu: 'mail' }, {}, 'static queue'],
  [{ uniqueId: () => 1 }, {}, 'uniqueId() {'],
  [{ uniqueFor: 60 }, {}, 'static unique'],
  [{ tracked: 'yes' }, {}, 'tracked must be true or false'],
  [{ tags: 'order' }, {}, 'tags must be a list'],
  [{ expiresAfter: '5m' }, {}, 'expiresAfter must be'],
  [{ delay: 60 }, {}, 'the option "delay"'],
  [{ concurrency: 5 }, {}, 'ConcurrencyLimit'],
  [{ rateLimit: { max: 5 } }, {}, 'RateLimited'],
  [{}, { onFailure() {} }, 'failed()'],
  [{}, { undo() {} }, 'the option "undo"'],
  [{}, { retryUntil() {} }, 'static retryFor'],
  [{}, { backoff() {} }, 'static backoff'],
  [{}, { uniqueID() {} }, 'uniqueId()?'],
  [{}, { uniqueId: () => 1 }, 'static unique'],
])('the statics %j and the methods %j are refused at registration and dispatch', ([statics, methods, remedy]) =>
  expectRefusal(jobClass(undefined, statics, methods), remedy),
)

test('a setting without "static" is refused, also in a base class', async () => {
  class Secret extends Base {
    encrypted = true
  }
  await expectRefusal(Secret, 'static encrypted')
  await expectRefusal(class Passport extends Secret {}, 'static encrypted')
})

test('a class with neither handle() nor handleMany is refused', async () => {
  configure()
  await expect(dispatch(new (class Empty extends Job {})())).rejects.toThrow('Empty cannot run')
})

test("members that are plainly the class's own are left alone, and registering does not construct it", async () => {
  const constructed = vi.fn()
  class Report extends Base {
    static query = 'select 1'
    static types = 3
    static TIMEOUT = 5000
    static tries = 2
    static retries = 4
    static concurrency = 3
    static delay = (seconds) => seconds
    static cron = '0 3 * * *'
    client = constructed()
    handle() {
      return [Report.concurrency, this.undo]
    }
    undo() {}
  }
  class Fetch extends Base {
    attempts = 0
    tags = []
    connection = { open: true }
    queue = new Map()
    timeout() {}
  }
  const manager = configure({ Report, Fetch })
  expect(constructed).not.toHaveBeenCalled()
  await manager.dispatchMany([new Report(), new Fetch()])
  expect(await drain(manager)).toBe(2)
  expect((await manager.failed.list()).items).toEqual([])
})
