import { expect, test } from 'vitest'
import { useBackend } from '../cli/operator.ts'
import { sqliteBackend } from '../support/backends/sqlite.ts'
import { Careless } from './queue.config.ts'
import { workerProcesses } from './workers.ts'

const backend = useBackend(sqliteBackend)

workerProcesses(backend, { restarts: false })

test("a job's unhandled rejection fails it, or is logged once it has ended, and the worker lives", async () => {
  const operator = await backend.open({}, { logger: undefined })
  await operator.queue.dispatchMany([new Careless({ waits: true }), new Careless({})])
  const worker = operator.start('queue:work --concurrency=2 --sleep=0.1', { cwd: import.meta.dirname })
  await Promise.all([worker.prints(/had ended.*No such column/), worker.prints(/job\.failed/)])
  await worker.kill()
  expect(worker.code).toBe(0)
  expect((await operator.queue.failed.list()).items).toMatchObject([
    { data: { waits: true }, error: { message: expect.stringContaining('did not await a promise') } },
  ])
})
